"""Does for a job what only Python can: sizes frameworks to a slice, tunes them, and moves a port.

`gpuseat run` puts this on PYTHONPATH when it has any of that to do. `batch` and `tune` always do,
to count a trial's steps.

Left alone, TensorFlow keeps up to 1.8 GiB of a slice unused and JAX a quarter of it. The
variables that lift those limits would override a script's own limit, or make JAX fall back to the
CPU, so the choice is made here, once the script has had its say.

Every Python process of the job runs this, whatever its version: it must stay quick, and its
annotations stay in quotes.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any, Callable

TENSORFLOW_RESERVE = "TF_DEVICE_MIN_SYS_MEMORY_IN_MB"
RANK_VARIABLES = os.environ.get("GPUSEAT_RANK_VARIABLES", "").split(",")


def seat_value(name: str) -> "str | None":
    """A process that has left its seat still has the seat's other variables."""
    return os.environ.get("GPUSEAT_SEAT") and os.environ.get(name)


def size_jax(module: "ModuleType") -> None:
    fraction = seat_value("GPUSEAT_JAX_FRACTION")
    generate = getattr(module, "generate_pjrt_gpu_plugin_options", None)
    if fraction and generate:

        def generate_sized(*args: "Any", **kwargs: "Any") -> "Any":
            options = generate(*args, **kwargs)
            options.setdefault("memory_fraction", float(fraction))
            return options

        vars(module)["generate_pjrt_gpu_plugin_options"] = generate_sized


def size_tensorflow(class_name: str) -> "Callable[[ModuleType], None]":
    """Lowers the reserve, until the named class is given a config with a fraction of its own."""

    def prepare(module: "ModuleType") -> None:
        import functools

        reserve = seat_value("GPUSEAT_TENSORFLOW_RESERVE_MIB")
        owner: Any = getattr(module, class_name, None)
        if not reserve or owner is None:
            return
        os.environ.setdefault(TENSORFLOW_RESERVE, reserve)
        initialise = owner.__init__

        @functools.wraps(initialise)
        def initialise_sized(self: "Any", *args: "Any", **kwargs: "Any") -> None:
            for argument in args + tuple(kwargs.values()):
                options = getattr(argument, "gpu_options", None)
                has_fraction = getattr(options, "per_process_gpu_memory_fraction", 0)
                if has_fraction and os.environ.get(TENSORFLOW_RESERVE) == reserve:
                    del os.environ[TENSORFLOW_RESERVE]
            initialise(self, *args, **kwargs)

        owner.__init__ = initialise_sized

    return prepare


def move_rendezvous(module: "ModuleType") -> None:
    """Takes a one-host job off the default port where no variable can: accelerate, and c10d."""
    launch = getattr(module, "launch_agent", None)
    port = seat_value("GPUSEAT_MASTER_PORT")
    if not port or launch is None:
        return

    def launch_on_own_port(config: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        host, _, given = config.rdzv_endpoint.partition(":")
        chosen = " ".join([*sys.argv, os.environ.get("PET_MASTER_PORT", "")])
        default = {"static": "29500", "c10d": ""}.get(config.rdzv_backend)
        if config.max_nodes == 1 and given == default and (not given or given not in chosen):
            config.rdzv_endpoint = f"{host or 'localhost'}:{port}"
        return launch(config, *args, **kwargs)

    vars(module)["launch_agent"] = launch_on_own_port


def take_part_of_cores() -> None:
    """For a rank that was started after gpuseat had gone. No thread pool exists yet."""
    import subprocess

    here = os.path.dirname(os.path.abspath(__file__))
    program = os.path.join(os.path.dirname(here), "gpuseat-rank-cores")
    try:
        printed = os.fsdecode(subprocess.check_output([program], stdin=subprocess.DEVNULL))
        answer = dict(assignment.split("=", 1) for assignment in printed.split("\0")[:-1])
        cpus = answer.pop("cpus", "")
        os.environ.update(answer)
        if cpus:
            os.sched_setaffinity(0, map(int, cpus.split(",")))
    except (OSError, subprocess.CalledProcessError) as error:
        sys.stderr.write(f"gpuseat: cannot give this rank its own part of the cores: {error}\n")


class AfterImport:
    """An import finder that finds nothing itself, but calls a hook once a module has run."""

    def __init__(self, hooks: "dict[str, Callable[[ModuleType], None]]") -> None:
        self.hooks = hooks

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        hook = self.hooks.pop(name, None)
        if hook is None:
            return None
        import copy
        import importlib.util

        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.hooks[name] = hook
        if spec is None or spec.loader is None or not hasattr(spec.loader, "exec_module"):
            return spec
        execute = spec.loader.exec_module

        def execute_then_hook(module: "ModuleType") -> None:
            execute(module)
            hook(module)

        spec.loader = copy.copy(spec.loader)  # some loaders serve many modules
        vars(spec.loader)["exec_module"] = execute_then_hook
        return spec


def hand_over() -> None:
    """Leaves sys.path as it would have been, and runs the sitecustomize that this one hides."""
    # An outer seat may have put another copy of this hook there.
    signs = ("_gpuseat_hook", "_gpuseat_calls.py")  # the second is release 0.1.0's
    sys.path[:] = [
        place for place in sys.path if not any(os.path.exists(f"{place}/{sign}") for sign in signs)
    ]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


sys.meta_path.insert(
    0,
    AfterImport(
        {
            "jaxlib.xla_client": size_jax,
            "tensorflow.python.client.session": size_tensorflow("BaseSession"),
            "tensorflow.python.eager.context": size_tensorflow("Context"),
            "tensorflow.python.training.server_lib": size_tensorflow("Server"),
            "torch.distributed.launcher.api": move_rendezvous,
        }
    ),
)
hook = __import__("_gpuseat_hook")
if any(map(os.environ.get, hook.OPTION_VARIABLES)):
    sys.meta_path.insert(0, AfterImport(dict(hook.AFTER_IMPORT)))
if os.environ.get("GPUSEAT_TRIAL_PLAN") and os.environ.get("GPUSEAT_TRIAL_DIR"):
    # In front, so that a trial's patches go around the options' and see what the script sees.
    sys.meta_path.insert(0, AfterImport(__import__("_gpuseat_hook.trial").trial.start()))
if os.environ.get("GPUSEAT_CORE_SHARE") and any(map(os.environ.get, RANK_VARIABLES)):
    take_part_of_cores()
hand_over()

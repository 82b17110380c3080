"""Real CUDA builds of the frameworks, unmodified, in slices of a simulated card."""

import json
import textwrap

import pytest
from lab import GIB, REPOSITORY, cards, framework_python

pytestmark = pytest.mark.framework
CHECKS = REPOSITORY / "checks"
FRAMEWORKS = ["torch", "tensorflow", "jax"]


def cases(*rows):
    """Each row starts with a framework; CI installs only PyTorch."""
    return [pytest.param(*row, marks=[] if row[0] == "torch" else pytest.mark.full) for row in rows]


@pytest.fixture
def server(make_lab):
    return make_lab(cards(8, 40960, context_mib=600), simulator_options=["--runtime"])


def start_filling(lab, framework, flags, before="", env=None):
    code = f"import os, sys; sys.path.append({str(CHECKS)!r})\n{before}\n"
    command = [framework_python(framework), "-c", code + f"import fill; fill.main({framework!r})"]
    # To a file: TensorFlow's account of an out-of-memory error would fill a pipe.
    log = lab.directory / f"job-{len(lab.jobs)}.log"
    with log.open("w") as stderr:
        job = lab.spawn("gpuseat", "run", *flags.split(), *command, env=env, stderr=stderr)
    job.log = log
    return job


def filled_mib(job):
    report = json.loads(job.line() or pytest.fail(job.log.read_text()[-3000:]))
    assert report["gpus"] == 1
    return report["mib"]


def recover(job):
    job.stdin.close()
    assert job.wait(100) == 0, job.log.read_text()[-3000:]


def peaks(lab):
    return {gpu["index"]: gpu["peak"] for gpu in lab.simulated_use() if gpu["peak"]}


@pytest.mark.parametrize(
    ("framework", "mode", "allocator"),
    cases(
        *[(name, mode, "") for name in FRAMEWORKS for mode in ("growth", "preallocate")],
        ("torch", "growth", "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"),
        ("torch", "growth", "PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync"),
        ("tensorflow", "growth", "TF_GPU_ALLOCATOR=cuda_malloc_async"),
        ("tensorflow", "preallocate", "TF_GPU_ALLOCATOR=cuda_malloc_async"),
        ("jax", "growth", "XLA_PYTHON_CLIENT_ALLOCATOR=platform"),
    ),
)
def test_it_fills_its_seat_runs_out_and_recovers(server, framework, mode, allocator):
    env = dict([allocator.split("=", 1)] if allocator else [])
    large = start_filling(server, framework, f"-d 5 -m 8G --alloc {mode}", env=env)
    small = start_filling(server, framework, f"-d 2 -m 2G --alloc {mode}", env=env)
    shares = filled_mib(large) / 8192, filled_mib(small) / 2048
    print(f"{framework} {mode} {allocator}: {shares[0]:.1%} of 8 GiB, {shares[1]:.1%} of 2 GiB")
    assert shares[0] >= 0.85 and shares[1] >= 0.60
    recover(large)
    recover(small)
    peak = peaks(server)
    assert set(peak) == {2, 5} and peak[5] <= 8 * GIB and peak[2] <= 2 * GIB


@pytest.mark.parametrize(("framework",), cases(*zip(FRAMEWORKS)))
def test_a_script_that_sets_the_mask_to_0_runs_on_its_seat(server, framework):
    overwrite = "os.environ['CUDA_VISIBLE_DEVICES'] = '0'"
    assert filled_mib(start_filling(server, framework, "-d 5 -m 2G", overwrite)) > 0
    assert set(peaks(server)) == {5}


SOLVE_AFTER_A_PEAK = {
    "torch": """
        import torch
        torch.zeros(1 << 29, device="cuda")
        matrix = torch.eye(256, device="cuda")
        matrix @ matrix""",
    "jax": """
        import jax, jax.numpy as jnp
        jnp.zeros(1 << 29).block_until_ready()
        jnp.linalg.solve(jnp.eye(256), jnp.ones((256, 256))).block_until_ready()""",
    "tensorflow": """
        import tensorflow as tf
        tf.zeros([1 << 29])
        tf.eye(256) @ tf.eye(256)
        tf.linalg.lu(tf.eye(256))""",
}


@pytest.mark.parametrize(("framework",), cases(*zip(FRAMEWORKS)))
@pytest.mark.parametrize(("capability", "context"), [("9.0", 700), ("10.0", 768)])
def test_libraries_find_room_beside_a_full_pool(make_lab, framework, capability, context):
    machine = cards(memory_mib=81920, compute_capability=capability, context_mib=context)
    lab = make_lab(machine, simulator_options=["--runtime"])
    command = [framework_python(framework), "-c", textwrap.dedent(SOLVE_AFTER_A_PEAK[framework])]
    result = lab.gpuseat("run", "-m", "4G", "--alloc", "preallocate", *command, timeout=200)
    assert result.returncode == 0 and "not the card" not in result.stderr, result.stderr[-3000:]
    assert 2 * GIB < peaks(lab)[0] <= 4 * GIB


def test_pytorchs_stream_ordered_steps_wait_for_nothing(server):
    log = server.directory / "waits"
    steps = f"""
        import torch
        for step in range(52):
            if step == 2:
                open({str(log)!r}, "w").close()
            held = [torch.empty(700 << 20, dtype=torch.uint8, device="cuda") for _ in range(4)]
            del held"""
    env = {"GPUSIM_WAIT_LOG": log, "PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}
    command = [framework_python("torch"), "-c", textwrap.dedent(steps)]
    result = server.gpuseat("run", "-m", "4G", *command, env=env)
    assert (result.returncode, log.read_text()) == (0, ""), result.stderr


TF = "import tensorflow as tf; gpu = tf.config.list_physical_devices('GPU')[0]; "
TF_1 = "import tensorflow.compat.v1 as v1; "
QUARTER = "v1.ConfigProto(gpu_options={'per_process_gpu_memory_fraction': 0.25})"
OWN_LIMITS = {
    "torch fraction": "import torch; torch.cuda.set_per_process_memory_fraction(0.25)",
    "tensorflow logical device": TF + "tf.config.set_logical_device_configuration("
    "gpu, [tf.config.LogicalDeviceConfiguration(2048)])",
    "tensorflow session": TF_1 + f"v1.Session(config={QUARTER})",
    "tensorflow eager": TF_1
    + f"v1.disable_eager_execution(); v1.enable_eager_execution({QUARTER})",
    "jax fraction": "os.environ['XLA_CLIENT_MEM_FRACTION'] = '.25'",
    "jax older name": "import jax; os.environ['XLA_PYTHON_CLIENT_MEM_FRACTION'] = '.25'",
}


@pytest.mark.parametrize(("framework", "way"), cases(*[(w.split()[0], w) for w in OWN_LIMITS]))
def test_a_scripts_own_smaller_limit_wins(server, framework, way):
    assert 1900 < filled_mib(start_filling(server, framework, "-m 8G", OWN_LIMITS[way])) <= 2048


@pytest.mark.full
def test_a_script_may_call_set_memory_growth(server):
    growth = TF + "tf.config.experimental.set_memory_growth(gpu, True)"
    assert filled_mib(start_filling(server, "tensorflow", "-m 8G", growth)) >= 0.85 * 8192


@pytest.mark.parametrize(("framework",), cases(("tensorflow",), ("jax",)))
@pytest.mark.parametrize("mode", ["growth", "preallocate"])
def test_alloc_decides_when_memory_is_taken(server, framework, mode):
    one_block = f"import fill; fill.load_{framework}().allocate(); sys.exit()"
    recover(start_filling(server, framework, f"-m 8G --alloc {mode}", one_block))
    (peak,) = peaks(server).values()
    assert peak < GIB if mode == "growth" else 7 * GIB < peak <= 8 * GIB


@pytest.mark.parametrize(
    "neighbours", [["torch"] * 3, pytest.param(FRAMEWORKS, marks=pytest.mark.full)], ids=" ".join
)
def test_a_greedy_job_fails_alone(server, neighbours):
    greedy = "import torch; t = [torch.zeros(1 << 28, device='cuda') for _ in range(40)]"
    started = "import fill; fill.LOADERS[{!r}]().allocate(); print('ready', flush=True); input()"
    jobs = [start_filling(server, name, "-d 0 -m 25%", started.format(name)) for name in neighbours]
    assert [job.line() for job in jobs] == ["ready"] * 3
    hog = server.spawn(
        "gpuseat", "run", "-d", "0", "-m", "25%", framework_python("torch"), "-ic", greedy
    )
    assert "not the card" in hog.stderr.readline()
    assert any("OutOfMemoryError" in line for line in hog.stderr)
    for job in jobs:
        print(file=job.stdin, flush=True)
    assert all(filled_mib(job) >= 0.85 * 10240 for job in jobs)
    for job in jobs:
        recover(job)

"""What the tuning options put into a job's environment, and what env --explain says of it."""

import subprocess
import sys

import pytest
from lab import REPOSITORY, assert_refused, cards

EVERYTHING = ["--tune", "--xla", "--precision", "mixed"]


def card(name, capability, **more):
    return cards(name=name, compute_capability=capability, **more)


def job_env(lab, *flags, under=(), **options):
    result = lab.call(*under, "gpuseat", "run", *flags, "--", "env", "-0", **options)
    assert result.returncode == 0, result.stderr
    return dict(pair.split("=", 1) for pair in result.stdout.split("\0") if pair), result.stderr


def remarks(lab, *flags, **variables):
    answer = lab.json("env", "--explain", *flags, env=variables)
    return {(remark["name"], remark["kind"]) for remark in answer["remarks"]}


def test_each_option_sets_only_its_own_variables(single):
    plain = single.json("env")
    assert set(plain["env"]) == {
        *("CUDA_DEVICE_ORDER", "CUDA_VISIBLE_DEVICES", "GPUSEAT_UUIDS"),
        *("TF_FORCE_GPU_ALLOW_GROWTH", "XLA_PYTHON_CLIENT_PREALLOCATE"),
    }
    assert (plain["cpus"], plain["unset"]) == (None, [])
    expected = {
        "--tune": "OMP_NUM_THREADS TF_NUM_INTRAOP_THREADS PJRT_NPROC "
        "TF_GPU_THREAD_MODE CUDA_CACHE_MAXSIZE JAX_COMPILATION_CACHE_DIR GPUSEAT_CORE_SHARE "
        "GPUSEAT_RANK_VARIABLES",
        "--xla": "TF_XLA_FLAGS",
        "--precision=full": "NVIDIA_TF32_OVERRIDE JAX_DEFAULT_MATMUL_PRECISION "
        "GPUSEAT_FLOAT32_MATH",
        "--precision=tf32": "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE JAX_DEFAULT_MATMUL_PRECISION "
        "GPUSEAT_FLOAT32_MATH",
        "--deterministic": "TF_DETERMINISTIC_OPS CUBLAS_WORKSPACE_CONFIG XLA_FLAGS "
        "GPUSEAT_REPEATABLE",
    }
    for flag, names in expected.items():
        printed = single.json("env", flag)["env"]
        added = printed.keys() - plain["env"].keys() - {"PYTHONPATH", "GPUSEAT_OWN_VARIABLES"}
        assert added == set(names.split())
        assert printed.items() <= job_env(single, flag)[0].items()


@pytest.mark.parametrize(
    ("machine", "dtype", "has_tf32"),
    [
        (card("NVIDIA A100", "8.0"), "bfloat16", True),
        (card("Tesla T4", "7.5"), "float16", False),
        (card("NVIDIA GeForce GTX 1660 Ti", "7.5"), None, False),
        (card("NVIDIA A100", "8.0") + card("Tesla V100", "7.0"), "float16", False),
        (card("GTX 1080", "6.1") + card("NVIDIA H100", "9.0"), None, False),
    ],
    ids=["A100", "T4", "GTX 1660", "A100 and V100", "GTX 1080 and H100"],
)
def test_precision_follows_the_weakest_card(make_lab, machine, dtype, has_tf32):
    lab = make_lab(machine)
    env, said = job_env(lab, "-n", "all", "--precision", "mixed")
    assert env.get("GPUSEAT_MIXED_DTYPE") == dtype
    assert "GTX 1" in said and "no tensor cores" in said if dtype is None else said == ""
    env, said = job_env(lab, "-n", "all", "--precision", "tf32")
    assert ("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE" in env, "no TF32" not in said) == (has_tf32,) * 2


def test_on_the_cpu(make_lab):
    lab = make_lab("laptop", "no-driver")
    for flag in ("--cpu", "--or-cpu"):
        env, said = job_env(lab, flag, *EVERYTHING)
        assert "no mixed precision, as the CPU" in said and "GPUSEAT_MIXED_DTYPE" not in env
        assert env["TF_XLA_FLAGS"] == "--tf_xla_auto_jit=2 --tf_xla_cpu_global_jit"
        assert "OMP_NUM_THREADS" in env and "TF_GPU_THREAD_MODE" not in env


def test_bad_and_contradictory_options(single):
    assert_refused(single.gpuseat("run", "--precision", "half", "true"), "half", "tf32")
    assert_refused(single.gpuseat("run", "--xla=maybe", "true"), "--xla", "maybe")
    refused = single.gpuseat("run", "--cpu", "--precision", "tf32", "true")
    assert_refused(refused, "--cpu", "--precision")
    assert "no TF32" in job_env(single, "--cpu", env={"GPUSEAT_PRECISION": "tf32"})[1]
    assert "max pooling" in job_env(single, "--xla", "--deterministic")[1]


def test_the_users_variables_win_and_flags_are_merged(single):
    own = {"OMP_NUM_THREADS": "7", "TF_GPU_THREAD_MODE": "global", "XLA_FLAGS": "--xla_dump_to=x"}
    env, said = job_env(single, "--tune", "--deterministic", env=own)
    assert env.items() >= {**own, "XLA_FLAGS": env["XLA_FLAGS"]}.items() and said == ""
    assert env["XLA_FLAGS"] == "--xla_dump_to=x --xla_gpu_deterministic_ops=true"
    assert "MKL_NUM_THREADS" not in env


@pytest.mark.parametrize(
    ("flag", "name", "value"),
    [
        ("--xla", "TF_XLA_FLAGS", "--tf_xla_min_cluster_size=2\t--tf_xla_auto_jit=-1"),
        ("--deterministic", "XLA_FLAGS", "/a/file/of/flags"),
        ("--deterministic", "TF_DETERMINISTIC_OPS", "0"),
        ("--precision=tf32", "NVIDIA_TF32_OVERRIDE", "0"),
        ("--precision=full", "JAX_DEFAULT_MATMUL_PRECISION", "default"),
    ],
)
def test_a_variable_that_defeats_a_numerical_option_gets_a_notice(single, flag, name, value):
    env, said = job_env(single, flag, env={name: value})
    assert env[name] == value and said.count("\n") == 1
    assert f"keeping your {name}" in said and flag.split("=")[0] in said
    assert (name, "conflict") in remarks(single, flag, **{name: value})


def test_another_spelling_of_the_same_choice_is_no_conflict(single):
    own = {
        "TF_DETERMINISTIC_OPS": "True",
        "CUBLAS_WORKSPACE_CONFIG": ":16:8",
        "XLA_FLAGS": "--xla_gpu_deterministic_ops=1",
    }
    for precision, spelling in (("full", "float32"), ("tf32", "high")):
        own["JAX_DEFAULT_MATMUL_PRECISION"] = spelling
        env, said = job_env(single, "--deterministic", "--precision", precision, env=own)
        assert env.items() >= own.items() and said == ""


def test_a_flag_goes_before_the_word_at_which_xla_stops_reading(single):
    flag, stray = "--xla_gpu_deterministic_ops=true", "intra_op_parallelism_threads=1"
    for read, unread in (("--a=false", stray), ("--a='b c' --d", f"{stray} {flag}")):
        merged = f"{read} {flag} {unread}"
        for given in (f"{read} {unread}", merged):
            env, said = job_env(single, "--deterministic", env={"XLA_FLAGS": given})
            assert (env["XLA_FLAGS"], said) == (merged, "")
    (single.directory / "jax.py").write_text("")
    script = f"os.environ['XLA_FLAGS'] = '--a {stray}'; import jax; print(os.environ['XLA_FLAGS'])"
    command = ["--deterministic", sys.executable, "-c", "import os; " + script]
    result = single.gpuseat("run", *command, env={"PYTHONPATH": single.directory})
    assert result.stdout == f"{flag} --a {stray}\n"


def test_the_users_nproc_still_sizes_jax(single):
    for outer in ((), ("gpuseat", "run", "--tune", "--")):
        assert "PJRT_NPROC" not in job_env(single, "--tune", under=(*outer, "env", "NPROC=3"))[0]
    assert remarks(single, "--tune", NPROC="3") == {("NPROC", "conflict")}


def test_eval_twice_is_eval_once_and_a_later_choice_replaces_an_earlier(single):
    def after(*choices):
        script = "".join(f'eval "$(gpuseat env {choice})"; ' for choice in choices) + "env | sort"
        result = single.call("sh", "-c", script, env={"PYTHONPATH": "/mine", "XLA_FLAGS": "--a"})
        assert result.stderr == ""
        return result.stdout

    choice = "--tune --precision mixed --deterministic"
    assert after(choice, choice) == after(choice) == after(choice + " --explain")
    assert after("--xla", "--xla") == after("--xla")
    assert after("--precision full", "--precision mixed") == after("--precision mixed")
    assert after("--precision mixed", "--precision full") == after("--precision full")


def test_a_nested_job_inherits_the_options_that_it_does_not_give(single):
    outer = ("gpuseat", "run", "--precision", "full", "--deterministic", "--tune", "--")
    env, said = job_env(single, "--precision", "tf32", under=outer)
    assert "NVIDIA_TF32_OVERRIDE" not in env and env["TF_DETERMINISTIC_OPS"] == "1"
    assert said == "" and ":" not in env["PYTHONPATH"]


def test_explain_has_a_reason_for_every_variable(single):
    for flags in (
        [*EVERYTHING, "--deterministic", "--quiet"],
        ["--cpu", "--tune", "--precision=full"],
    ):
        answer = single.json("env", "--explain", *flags)
        assert answer["reasons"].keys() == answer["env"].keys() and answer["remarks"] == []
        text = single.gpuseat("env", "--explain", *flags).stdout
        for name, why in answer["reasons"].items():
            before = text.split(f"export {name}=")[0].split("\n\n")[-1]
            assert why["reason"] in before and why["reader"] in before


def test_explain_names_what_is_wrong_with_the_users_variables(single):
    expected = {
        "TF_ENABLE_AUTO_MIXED_PRECISION": ("1", "obsolete"),
        "TF_ENABLE_XLA": ("1", "obsolete"),
        "CUDA_CACHE_DISABLE": ("0", "redundant"),
        "TF_CPP_MIN_LOG_LEVEL": ("3", "risky"),
        "MKL_NUM_THREADS": ("999", "conflict"),
        "PJRT_NPROC": ("999", "conflict"),
        "TF_FORCE_GPU_ALLOW_GROWTH": ("false", "conflict"),
        "PYTORCH_ALLOC_CONF": ("a", "conflict"),
        "PYTORCH_CUDA_ALLOC_CONF": ("b", None),
        "TF_AUTOTUNE_THRESHOLD": ("2", None),
        "XLA_PYTHON_CLIENT_PREALLOCATE": ("false", None),
    }
    found = remarks(single, "--tune", **{name: value for name, (value, _) in expected.items()})
    assert found == {(name, kind) for name, (_, kind) in expected.items() if kind}
    both = dict.fromkeys(["XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"], ".5")
    assert ("XLA_PYTHON_CLIENT_MEM_FRACTION", "conflict") in remarks(single, **both)


def test_explanations_stay_comments_whatever_a_value_holds(single):
    text = single.gpuseat("env", "--explain", env={"TF_ENABLE_XLA": "1\necho ran\x1b[2J"}).stdout
    assert "obsolete: TF_ENABLE_XLA" in text and "\x1b" not in text
    assert subprocess.check_output(["sh", "-c", text]) == b""


def test_the_hook_runs_the_users_own_and_survives_a_namesake_of_a_framework(single):
    (single.directory / "sitecustomize.py").write_text("print('mine')")
    (single.directory / "torch.py").write_text("")
    command = ["--deterministic", sys.executable, "-c", "import torch; print('imported')"]
    for flags in ([], ["--quiet"]):
        result = single.gpuseat("run", *flags, *command, env={"PYTHONPATH": single.directory})
        assert result.stdout == "mine\nimported\n"
        assert result.stderr == "" if flags else "cannot apply the tuning" in result.stderr


def test_gpu_check_fails_a_missed_target_and_a_run_that_did_not_train(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "checks")
    from speed import speed_rows

    def verdicts(seconds, loss=1.0, on_gpu=True):
        def run(flags, command):
            return {"seconds": seconds if flags else 1, "loss": loss, "on_gpu": on_gpu}

        rows = speed_rows(run, {"tensorflow": "python"}, has_tensor_cores=True, simulated=False)
        results = {(what.split(", ")[-1], row()[0]) for what, row in rows.items()}
        return {option: passed for option, passed in results if passed is not None}

    assert verdicts(0.9) == {"--tune --xla": False, "--precision mixed": False}
    assert verdicts(0.7) == {"--tune --xla": True, "--precision mixed": False}
    assert verdicts(0.5) == {"--tune --xla": True, "--precision mixed": True}
    for fault in ({"loss": float("nan")}, {"on_gpu": False}):
        with pytest.raises(RuntimeError):
            verdicts(0.5, **fault)

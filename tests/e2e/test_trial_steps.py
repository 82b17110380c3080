"""How the start-up hook counts a trial's steps, stops it, and seeds it."""

import sys

import pytest
from lab import framework_python
from trials import Trial

EIGHT = {"steps": 8, "warm_up": 2}


@pytest.fixture
def trial(tmp_path):
    return Trial(tmp_path)


def marking(steps, pause=0):
    return f"""
import atexit, gpuseat, signal, time
atexit.register(print, "saved at exit")
signal.signal(signal.SIGTERM, lambda *_: print("saved on SIGTERM"))
try:
    for step in range({steps}):
        time.sleep({pause})
        gpuseat.step(10 - step)
finally:
    print("saved at last")
"""


def test_a_stopped_script_runs_no_further(trial):
    assert trial.run(sys.executable, "-c", marking(99), plan={"steps": 2}, until_stopped=1) == ""
    (report,) = trial.reports()
    assert (report["steps"], report["losses"], report["stopped"]) == (2, [10, 9], True)
    assert (report["waits"], report["framework"]) == ([], "") and report["host_peak"] > 1 << 20


@pytest.mark.parametrize(("plan", "losses"), [({"steps": 9}, [10, 9, 8]), ({}, [])])
def test_a_script_that_ends_sooner_reports_at_exit(trial, plan, losses):
    assert "saved at exit" in trial.run(sys.executable, "-c", marking(3), plan=plan)
    (report,) = trial.reports()
    assert (report["steps"], report["final"], report["stopped"]) == (3, True, False)
    assert report["losses"] == losses


def test_outside_a_trial_a_step_does_nothing(trial):
    code = marking(3) + "import sys; assert not [n for n in sys.modules if 'trial' in n]"
    assert trial.run(sys.executable, "-c", code, plan=None) == "saved at last\nsaved at exit\n"


def test_the_plans_times(trial):
    command = (sys.executable, "-c", marking(9999, 0.01))
    trial.run(*command, plan={"steps": 3, "warm_up": 2, "least_seconds": 0.3}, until_stopped=1)
    times = trial.reports()[0]["times"]
    assert times[-2] - times[1] < 0.31 and times[-1] - times[1] >= 0.3
    for warm_up, steps in ((2, 8), (9, 12)):
        plan = {"steps": 99, "warm_up": warm_up, "most_seconds": 0}
        trial.run(*command, plan=plan, until_stopped=1)
        assert trial.reports()[0]["steps"] == steps


def test_only_the_first_rank_stops_by_the_clock(trial):
    plan = {"steps": 99, "most_seconds": 0}
    trial.run(sys.executable, "-c", marking(20), plan=plan, env={"LOCAL_RANK": 1})
    assert [(report["rank"], report["steps"]) for report in trial.reports()] == [(1, 20)]


def test_steps_are_counted_where_the_hook_was_not_loaded(trial):
    trial.run(sys.executable, "-S", "-c", marking(9), plan={"steps": 2}, until_stopped=1)
    assert trial.reports()[0]["losses"] == [10, 9]


DRAW = """
import multiprocessing, random, numpy
def draw():
    print(random.random(), numpy.random.default_rng().random(), numpy.random.default_rng().random())
if __name__ == "__main__":
    print(numpy.random.rand())
    draw()
    for method in ("fork", "fork", "spawn", "spawn"):
        child = multiprocessing.get_context(method).Process(target=draw)
        child.start(), child.join()
    random.seed(1), print(random.random())
"""


@pytest.mark.framework
def test_trials_draw_alike_and_their_processes_differently(trial):
    (trial.work / "draw.py").write_text(DRAW)

    def draws(**env):
        command = (framework_python("torch"), "draw.py")
        *drawn, own = trial.run(*command, plan={"seeded": True}, env=env).split()
        assert own == "0.13436424411240122"
        return drawn

    first = draws()
    assert draws() == first and len({*first, *draws(LOCAL_RANK=1)}) == 2 * 16


@pytest.mark.framework
def test_pytorch_loops(trial):
    known = ["plain", "accumulated", "gan", "subclassed", "closure", "scaled", "compiled", "marked"]
    names = [*known, "replaced_optimizer", "diverged", "slow_data"]
    python = framework_python("torch")
    cases = trial.cases(python, "torch_steps.py", *names, plan=EIGHT | {"seeded": True})
    for name in known:
        assert cases[name]["losses"] == pytest.approx(cases[name]["seen"], rel=1e-5), name
    assert {(case["steps"], case["framework"]) for case in cases.values()} == {(8, "torch")}
    assert cases["plain"]["losses"] == cases["subclassed"]["losses"]
    assert cases["diverged"]["losses"][1:] == [None] * 7
    assert (cases["plain"]["traits"], cases["plain"]["waits"]) == (["fusable_optimizer"], [])
    assert "own_precision" in cases["scaled"]["traits"]
    assert "own_compile" in cases["compiled"]["traits"]
    slow = cases["slow_data"]
    assert slow["traits"] == ["convolutions", "loader"]
    for before, after, waited in zip(slow["times"], slow["times"][1:], slow["waits"][1:]):
        assert 0.02 <= waited <= after - before - 0.02


DDP = """
import torch
torch.distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
while True:
    model(torch.randn(8, 4)).square().mean().backward()
    optimizer.step()
"""


@pytest.mark.framework
@pytest.mark.full
def test_each_rank_of_torchrun_reports(trial):
    (trial.work / "ddp.py").write_text(DDP)
    torchrun = ["-m", "torch.distributed.run", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    command = [framework_python("torch"), *torchrun, "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    env = {"GLOO_SOCKET_IFNAME": "lo"}
    trial.run(*command, "ddp.py", plan=EIGHT | {"seeded": True}, env=env, until_stopped=2)
    first, second = trial.reports()
    assert [(each["rank"], each["steps"]) for each in (first, second)] == [(0, 8), (1, 8)]
    assert first["losses"] != second["losses"]


SQUARES = [1, 4, 9, 16, 25, 36, 1, 4]
IN_PAIRS = [2.5, 12.5, 30.5] * 2 + [2.5, 12.5]


def borrowing_keras(directory):
    """Keras is installed beside TensorFlow only. Behind a backend's own packages, it serves all."""
    (packages,) = framework_python("tensorflow").parent.parent.glob("lib/*/site-packages")
    directory.mkdir()
    for name in ("keras", "absl", "h5py", "h5py.libs", "ml_dtypes", "namex", "optree", "rich"):
        (directory / name).symlink_to(packages / name)
    for name in ("packaging", "pygments", "markdown_it", "mdurl", "typing_extensions.py"):
        (directory / name).symlink_to(packages / name)
    return directory


@pytest.mark.framework
@pytest.mark.full
@pytest.mark.parametrize(
    ("package", "backend"),
    [("keras", "tensorflow"), ("tf_keras", "tensorflow"), ("keras", "torch"), ("keras", "jax")],
)
def test_keras_loops(trial, package, backend):
    env = {"KERAS": package, "KERAS_BACKEND": backend}
    expected = {"fit": SQUARES, "on_batch": SQUARES}
    if backend != "torch":
        expected["several_at_once"] = IN_PAIRS
    if backend == "tensorflow":
        expected |= dict.fromkeys(("eager_fit", "own_train_step", "by_hand"), SQUARES)
    else:
        paths = trial.environment(None, None)["PYTHONPATH"]
        env["PYTHONPATH"] = f"{paths}:{borrowing_keras(trial.directory / 'borrowed')}"
    python = framework_python(backend)
    cases = trial.cases(python, "keras_steps.py", *expected, "slow_data", plan=EIGHT, env=env)
    for name, losses in expected.items():
        assert cases[name]["losses"] == pytest.approx(losses, rel=1e-4), name
        assert cases[name]["framework"] == "keras"
    waits = cases["slow_data"]["waits"]
    assert waits == [] if backend == "tensorflow" else len(waits) == 8 and min(waits[2:]) >= 0.02


@pytest.mark.framework
@pytest.mark.full
def test_jax_marks_its_own_steps(trial):
    code = "import gpuseat, jax\nfor n in range(99): gpuseat.step(jax.numpy.array([n, n + 1.0]))"
    trial.run(framework_python("jax"), "-c", code, plan=EIGHT, until_stopped=1)
    (report,) = trial.reports()
    assert (report["framework"], report["losses"]) == ("jax", [n + 0.5 for n in range(8)])

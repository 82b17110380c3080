"""gpuseat tune. Its jobs sleep, so that their speed does not depend on the machine's load."""

import json
import shlex
import signal
import sys

import pytest
from lab import REPOSITORY, assert_refused, eventually, framework_python
from python_jobs import PACKAGE_PATH

# Five times as fast under --tune. Like a C program, it holds its lines back unless on a terminal.
MARKED = """
import os, sys, time
output = open(1, "w", buffering=1 if os.isatty(1) else 1 << 20)
for step in range(10**6):
    time.sleep(0.01 if "OMP_NUM_THREADS" in os.environ else 0.05)
    print("iteration", step, file=output)
"""
SLOW_LOADER = """
import time, torch
class Slow(torch.utils.data.Dataset):
    def __len__(self): return 4000
    def __getitem__(self, index):
        time.sleep(0.04)
        x = torch.randn(8, generator=torch.Generator().manual_seed(index))
        return x, x.sum(0, keepdim=True)
model = torch.nn.Linear(8, 1)
optimizer = torch.optim.RMSprop(model.parameters(), 0.02)
for x, y in torch.utils.data.DataLoader(Slow(), batch_size=2):
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(x), y).backward()
    optimizer.step()
    torch.save(model.state_dict(), "model.pt")
"""


@pytest.fixture
def lab(single):
    single.env |= {"TMPDIR": str(single.directory), "PYTHONPATH": PACKAGE_PATH}
    return single


def script(lab, text, python=sys.executable):
    (lab.directory / "train.py").write_text(text)
    return ["--", str(python), "train.py"]


def verdicts(answer):
    return {" ".join(trial["options"]): trial["verdict"] for trial in answer["trials"]}


def test_any_program_is_tuned_by_its_lines_and_the_answer_is_saved(lab):
    saved = lab.directory / "fast.toml"
    saved.write_text("# Mine\r\nmin_cc = 7.0\r\ncompile = true\r\n")
    command = script(lab, MARKED)
    result = lab.gpuseat(
        "tune", "-m", "2G", "--step-marker", "iteration", "--save", saved, *command
    )
    assert result.returncode == 0, result.stderr
    line = ["gpuseat", "run", "--memory", "2G", "--tune", *command]
    assert shlex.split(result.stdout.splitlines()[-1]) == line
    assert "#" * 20 in result.stdout and "pairs of alternating runs" in result.stdout
    assert "only options that leave the numbers alone" in result.stdout

    settings = lab.json("config", "--config", saved)["settings"]
    assert {name: s["value"] for name, s in settings.items() if s["source"] == "file"} == {
        "min_cc": "7",
        "tune": "true",
    }
    assert saved.read_text().startswith("# Mine")
    assert lab.seats() == [] and not list(lab.directory.glob("gpuseat-tune-*"))


def test_saving_keeps_the_users_own_tuning_settings(lab):
    lab.config.write_text('deterministic = true\nprecision = "tf32"\n')
    flags = ["--step-marker", "iteration", "--save", lab.config]
    assert lab.gpuseat("tune", *flags, *script(lab, MARKED)).returncode == 0
    settings = lab.json("config")["settings"]
    found = [settings[name]["value"] for name in ("deterministic", "precision", "tune")]
    assert found == ["true", "tf32", "true"]


def test_being_killed_is_no_answer_and_a_wrapper_is_warned_of(lab):
    command = ["sh", "-c", shlex.join(script(lab, MARKED)[1:])]
    job = lab.spawn("gpuseat", "tune", "--step-marker", "iteration", "--save", "x.toml", *command)
    assert "whatever sh itself writes or deletes" in job.stderr.readline()
    assert "baseline" in job.stderr.readline()
    job.terminate()
    assert job.wait(30) == -signal.SIGTERM and not (lab.directory / "x.toml").exists()


def test_an_option_that_crashes_is_no_answer(lab):
    crashes = f"import os; assert 'OMP_NUM_THREADS' not in os.environ, 'no threads'\n{MARKED}"
    result = lab.gpuseat(
        "tune", "--json", "--cpu", "--step-marker", "iteration", *script(lab, crashes)
    )
    answer = json.loads(result.stdout)
    assert (result.returncode, answer["options"], answer["speedup"]) == (0, [], 1)
    assert verdicts(answer) == {"": "baseline", "--tune": "failed"}
    assert "no threads" in answer["trials"][1]["reason"] and answer["input_wait"] is None


def test_an_option_that_changes_the_loss_is_rejected(lab):
    job = """
import os, time, gpuseat
assert os.environ["PYTHONHASHSEED"] == "0"
tuned = "OMP_NUM_THREADS" in os.environ
for step in range(10**6):
    time.sleep(0.01 if tuned else 0.05)
    gpuseat.step(2.0 if tuned else 2 * 0.9**step)
"""
    answer = json.loads(lab.gpuseat("tune", "--json", *script(lab, job)).stdout)
    assert verdicts(answer) == {"": "baseline", "--tune": "changes_results"}
    assert answer["options"] == [] and answer["has_loss"]


PREPARING = """
import os, pathlib, time, gpuseat
os.makedirs("data/empty")
if not os.path.exists("data/done"):
    os.makedirs("data/processed")
    pathlib.Path("data/processed/train.pt").touch()
    pathlib.Path("data/done").touch()
open("data/processed/train.pt").close()
if not os.path.exists("cache/whole"):
    os.makedirs("cache/whole")
    pathlib.Path("cache/whole/words").touch()
os.makedirs("cache/empty")
for step in range(10):
    time.sleep(0.01)
    gpuseat.step(1 / (1 + step))
"""


def test_a_cache_outlasts_its_trial_only_if_it_is_whole(lab):
    (lab.directory / "data").mkdir()
    (lab.directory / "data/raw.csv").write_text("mine")
    result = lab.gpuseat("tune", *script(lab, PREPARING))
    assert result.returncode == 0, result.stderr
    left = [*lab.directory.glob("data/**/*"), *lab.directory.glob("cache/**/*")]
    assert [path.name for path in left] == ["raw.csv", "whole", "words"]


def test_ctrl_c_gives_the_best_so_far(lab):
    job = lab.spawn("gpuseat", "tune", "--json", "--step-marker", "iteration", *script(lab, MARKED))
    while "--tune:" not in (line := job.stderr.readline()):
        assert line
    job.send_signal(signal.SIGINT)
    answer = json.loads(job.communicate(timeout=30)[0])
    assert (job.returncode, answer["options"], answer["interrupted"]) == (0, ["--tune"], True)
    assert answer["speedup_range"] is None
    eventually(lambda: lab.seats() == [])


@pytest.mark.parametrize(
    ("flags", "job", "words"),
    [
        ([], "print('hello')", ["no training step was seen", "gpuseat.step(loss)"]),
        ([], "raise KeyError('lr')", ["exit status 1", "KeyError: 'lr'"]),
        (["--step-marker", "x"], "print('x\\n' * 3)", ["only 3 steps", "at least 8"]),
        (["--step-marker", "x"], "print('y')", ["no line of its output had 'x'"]),
        (["--step-marker", "x"], "print('x\\n' * 300)", ["came all at once", "flush"]),
        (["--budget", "1s"], "import time; time.sleep(600)", ["before --budget ran out"]),
    ],
)
def test_a_job_that_cannot_be_measured_exits_1_and_says_why(lab, flags, job, words):
    result = lab.gpuseat("tune", *flags, *script(lab, job))
    assert (result.returncode, result.stdout) == (1, "")
    assert all(word in result.stderr for word in words), result.stderr
    assert list(lab.directory.glob("gpuseat-tune-*/*")) == list(lab.directory.glob("*/1.log")) != []


def test_bad_input_is_refused_before_any_trial(lab):
    command = script(lab, "open('ran', 'w')")
    for flags, words in [
        (["--budget", "5"], "--budget: '5' has no unit"),
        (["--budget", "0"], "need some time"),
        (["--step-marker", ""], "a part of one line"),
        (["--save", "train.py"], "would spoil"),
        (["--save", "missing/fast.toml"], "cannot write"),
        (["--save", ""], "--save needs"),
        (["--config", "missing.toml"], "cannot read missing.toml"),
        (["--loader-workers", "-1"], "not a number of workers"),
    ]:
        assert_refused(lab.gpuseat("tune", *flags, *command), words)
    assert lab.gpuseat("tune", "no-such-program").returncode == 127
    assert not (lab.directory / "ran").exists()


def test_a_config_file_beats_variables_and_gives_way_to_flags(lab):
    (lab.directory / "fast.toml").write_text('precision = "bf16"\nloader_workers = 3\n')
    flags = ["--config", "fast.toml", "--loader-workers", "5"]
    variables = lab.json("env", *flags, env={"GPUSEAT_PRECISION": "fp16"})["env"]
    assert variables["GPUSEAT_MIXED_DTYPE"] == "bfloat16"
    assert variables["GPUSEAT_HOOK_LOADER_WORKERS"] == "5"


@pytest.mark.framework
def test_an_unchanged_pytorch_script_that_waits_for_data_gets_workers(lab):
    checkpoint = lab.directory / "model.pt"
    checkpoint.write_text("last night's")
    command = script(lab, SLOW_LOADER, framework_python("torch"))
    result = lab.gpuseat("tune", "--json", "--cpu", "--budget", "4m", *command, timeout=280)
    assert result.returncode == 0, result.stderr
    answer = json.loads(result.stdout)
    assert answer["input_wait"] > 0.7 and answer["options"][0] == "--loader-workers"
    assert answer["speedup"] > 2 and checkpoint.read_text() == "last night's"


def test_gpu_check_passes_only_a_confirmed_gain_of_twice(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "checks")
    from tune_rows import judge

    def passes(speedup, confirmed):
        answer = {"speedup": speedup, "options": ["--compile"], "speedup_range": confirmed}
        return judge(answer, has_tensor_cores=True, simulated=False)[0]

    assert [passes(2.1, [2, 2.2]), passes(1.9, [1.8, 2]), passes(3, None)] == [True, False, False]

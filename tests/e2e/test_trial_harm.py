"""A harmless trial changes none of the user's files, and still sees what it wrote."""

import sqlite3
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from lab import framework_python
from trials import CASES, Trial

HARMLESS = {"harmless": True}


@pytest.fixture
def trial(tmp_path):
    return Trial(tmp_path)


def write(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def snapshot(directory):
    return {
        str(path.relative_to(directory)): path.is_dir() or (path.read_bytes(), path.lstat()[:4])
        for path in directory.rglob("*")
    }


def test_a_script_sees_just_what_it_would_see_for_real(trial):
    names = ["results.json", "log.txt", "best", "kept", "untouched"]
    names += [f"old-{number}/weights" for number in (1, 2, 3)]
    write(trial.work / "out", {name: f"the first {name}" for name in names})
    (trial.work / "latest").symlink_to("out/old-2")
    with sqlite3.connect(trial.work / "out/runs.db") as database:
        database.executescript("create table runs (id); insert into runs values (1)")
    before = snapshot(trial.work)
    command = ("sh", "-c", '"$0" "$1" 2>&1 | cat', sys.executable, CASES / "plain_saves.py")
    seen = trial.run(*command, plan=HARMLESS)
    assert snapshot(trial.work) == before and snapshot(trial.tmp) == {}
    assert seen == trial.run(*command, plan=None) and "Traceback" not in seen
    assert snapshot(trial.work) != before


FILL = """
import os, pathlib, sys, urllib.request
for name in os.environ["FILES"].split():
    path = pathlib.Path(os.path.expandvars(name))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("new")
    assert path.read_text() == "new"
os.mkdir("anywhere")
urllib.request.urlretrieve(pathlib.Path("data/old.txt").resolve().as_uri(), "anywhere/model.pt")
"""


def test_caches_fill_but_nothing_in_them_is_replaced(trial):
    real = ["data/set/a.npy", ".cache/features.pt", "$HOME/.cache/mine/x", "$TMPDIR/work/x"]
    old = ["data/old.txt", "$HOME/.cache/mine/old", "$TMPDIR/old"]
    results = ["results.json", "data/net.pt", "$HOME/.cache/mine/checkpoints/9", "$TMPDIR/net.pth"]
    results += ["$TMPDIR/given/config.json", "$TMPDIR/board/events.out.tfevents.1"]

    def path(name):
        return trial.work / name.replace("$HOME", "../home").replace("$TMPDIR", "../tmp")

    for name in old:
        write(path(name).parent, {path(name).name: "old"})
    command = (sys.executable, "-c", FILL, f"--output={trial.tmp}/given")
    trial.run(*command, plan=HARMLESS, env={"FILES": " ".join(real + old + results)})
    assert [path(name).read_text() for name in real + old] == ["new"] * 4 + ["old"] * 3
    assert [name for name in results if path(name).exists()] == []
    assert (trial.work / "anywhere/model.pt").exists()


def test_a_projects_own_datasets_package_is_no_downloader(trial):
    write(trial.work, {"datasets.py": "open('results.json', 'w').close()"})
    trial.run(sys.executable, "-B", "-c", "import datasets", plan=HARMLESS)
    assert not (trial.work / "results.json").exists()


def test_a_trackers_own_arguments_do_not_turn_it_on(trial):
    """The trackers are stand-ins, which print the arguments that they get."""
    printing = "def __init__(self, **options): print(options)"
    modules = {
        "wandb.py": "def init(**options): print(options)",
        "neptune.py": f"class Run:\n {printing}",
        "comet_ml.py": f"class Experiment:\n {printing}",
    }
    write(trial.work, modules)
    code = """import comet_ml, neptune, os, wandb
wandb.init(mode="online"), neptune.Run(mode="sync"), comet_ml.Experiment(disabled=False)
print(os.environ["CLEARML_OFFLINE_MODE"], os.environ["MLFLOW_TRACKING_URI"])"""
    printed = trial.run(sys.executable, "-c", code, plan=HARMLESS, env={"MLFLOW_TRACKING_URI": "x"})
    assert printed.splitlines() == [
        "{'mode': 'disabled'}",
        "{'mode': 'debug'}",
        "{'disabled': True}",
        f"1 file://{trial.scratch}/mlruns",
    ]


@pytest.fixture
def hub():
    """A server that has nothing, and lists the requests that would have changed something."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

        def do_POST(self):
            server.changes.append(self.path)
            self.send_error(404)

        do_HEAD, do_PUT, do_DELETE = do_GET, do_POST, do_POST

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.changes = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def save_twice(trial, framework, script, env=None):
    """A real run leaves its checkpoints, and a trial then saves over them."""
    python = framework_python(framework)
    trial.run(python, CASES / script, "1", plan=None, env=env)
    before = snapshot(trial.work)
    trial.run(python, CASES / script, "2", plan=HARMLESS | {"steps": 99}, env=env)
    assert snapshot(trial.work) == before
    return before


@pytest.mark.framework
def test_pytorch_and_trainer(trial, hub):
    env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_DISABLE_TELEMETRY": 1}
    assert "out/checkpoint-3/optimizer.pt" in save_twice(trial, "torch", "torch_saves.py", env)
    assert [path for path in hub.changes if "validate-yaml" not in path] == []
    (report,) = trial.reports()
    assert len(report["losses"]) == len(report["waits"]) == 3


@pytest.mark.framework
@pytest.mark.full
def test_keras_and_tensorflow(trial):
    assert "managed/ckpt-2.index" in save_twice(trial, "tensorflow", "keras_saves.py")

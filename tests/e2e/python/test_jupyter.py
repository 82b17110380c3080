"""Real kernels, reached over Unix sockets."""

import json
import sys

import pytest
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager
from lab import assert_refused, eventually
from python_jobs import PACKAGE_PATH

KERNELS = ".local/share/jupyter/kernels"


class Notebook:
    def __init__(self, lab, kernel):
        self.manager = KernelManager(
            kernel_name=kernel,
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[str(lab.directory / KERNELS)]),
            transport="ipc",
            ip=str(lab.directory / "socket"),
            connection_file=str(lab.directory / "connection.json"),
        )
        self.manager.start_kernel(env={**lab.env, "PYTHONPATH": PACKAGE_PATH}, cwd=lab.directory)
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(60)

    @property
    def pid(self):
        return self.manager.provisioner.pid

    def restart(self):
        self.manager.restart_kernel()
        self.client.wait_for_ready(60)

    def start(self, code):
        self.cell = self.client.execute(code, stop_on_error=False)

    def output(self):
        """The running cell's next output; None once it has ended."""
        while True:
            message = self.client.get_iopub_msg(timeout=60)
            if message["parent_header"].get("msg_id") == self.cell:
                if message["msg_type"] not in ("status", "execute_input"):
                    return message["content"]
                if message["content"].get("execution_state") == "idle":
                    return None

    def run(self, code):
        """The cell's last output."""
        self.start(code)
        return [None, *iter(self.output, None)][-1]

    def interrupt(self):
        self.manager.interrupt_kernel()
        return list(iter(self.output, None))[-1]["ename"]


@pytest.fixture
def open_notebook(single):
    notebooks = []

    def start(kernel="python3"):
        notebooks.append(Notebook(single, kernel))
        return notebooks[-1]

    yield start
    for notebook in notebooks:
        notebook.client.stop_channels()
        notebook.manager.shutdown_kernel(now=True)


def install(lab, *flags, **options):
    return lab.gpuseat("kernel", "install", "--python", sys.executable, *flags, **options)


def test_a_cell_claims_and_a_restart_frees(single, open_notebook):
    holder = single.occupy()
    notebook = open_notebook()
    notebook.start("import gpuseat; gpuseat.claim()")
    assert "waiting for 1 GPU" in notebook.output()["text"]
    assert single.waiting() == [notebook.pid]
    assert notebook.interrupt() == "KeyboardInterrupt" and single.waiting() == []

    holder.finish()
    first, again = (notebook.run("gpuseat.claim().id")["data"] for _ in range(2))
    [seat] = single.seats()
    assert first == again == {"text/plain": repr(seat["id"])}
    assert seat["pids"] == [notebook.pid] and "ipykernel_launcher" in seat["command"]
    assert f">{notebook.pid}</td>" in notebook.run("gpuseat.status()")["data"]["text/html"]

    notebook.start("import time; print(flush=True); time.sleep(60)")
    notebook.output()
    assert notebook.interrupt() == "KeyboardInterrupt"
    assert [kept["id"] for kept in single.seats()] == [seat["id"]]

    notebook.restart()
    eventually(lambda: not single.seats())


def test_an_installed_kernel_says_why_it_has_no_seat_then_starts_capped(single, open_notebook):
    result = install(single, "--memory", "2G")
    assert result.returncode == 0 and "gpuseat-memory-2g" in result.stderr
    holder = single.occupy()
    notebook = open_notebook("gpuseat-memory-2g")
    for cell in ("print('on the CPU')", "%time 1"):
        error = notebook.run(cell)["evalue"]
        assert f"(pid {holder.pid})" in error and "restart the kernel" in error.lower()
    assert single.waiting() == []

    holder.finish()
    notebook.restart()
    [seat] = single.seats()
    assert (seat["pid"], seat["cap"]) == (notebook.pid, "hard")
    cell = "from checks import *; d = start_cuda(True); can_allocate(d, GIB), can_allocate(d, GIB)"
    assert notebook.run(cell)["data"]["text/plain"] == "(True, False)"


def test_a_kernel_can_be_named_and_placed(single):
    place = single.directory / "shared data"
    result = install(single, "--name", "Big", "-n", "2", "--pack", env={"JUPYTER_DATA_DIR": place})
    assert result.returncode == 0, result.stderr
    spec = json.loads((place / "kernels" / "big" / "kernel.json").read_text())
    assert spec["display_name"] == "Python (Big)" and "--gpus=2" in spec["argv"]


def test_bad_input_installs_nothing(single):
    assert_refused(install(single, "--memory", "8"), "--memory")
    assert_refused(install(single, "--cpu", "--gpus", "2"), "--cpu")
    assert_refused(install(single, "--name", "../up"), "--name")
    assert_refused(install(single, "--python", "/nowhere/python"), "/nowhere/python", "--python")
    assert_refused(install(single, "--python", "/bin/false"), "pip install ipykernel")
    assert_refused(install(single, env={"JUPYTER_DATA_DIR": "/dev/null"}), "JUPYTER_DATA_DIR")
    assert_refused(single.gpuseat("kernel"), "kernel install")
    assert_refused(single.gpuseat("kernel", "instal"), "kernel install")
    assert "--python" in single.gpuseat("kernel", "--help").stdout
    assert not (single.directory / KERNELS).exists()

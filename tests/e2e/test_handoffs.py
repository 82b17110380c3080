"""Commands that hand the job to a server, which would run it with no seat."""

import os
import shlex
import shutil
import socket
import sys
from pathlib import Path

import pytest
from lab import USER_A, USER_B, eventually, require_root

# It stays until the lab's directory loses the file.
JOB = """#!/bin/sh
echo "${GPUSEAT_SEAT:-none}" > "$0.new" && mv "$0.new" "$0.seat"
while [ -e "$0.seat" ]; do sleep 0.05; done
"""


@pytest.fixture
def lab(single):
    """With sockets of its own for tmux and screen, and stand-ins for other servers' clients."""
    single.env |= {"TMUX_TMPDIR": str(single.directory), "SCREENDIR": f"{single.directory}/screens"}
    single.env["PATH"] = f"{single.directory}:{single.env['PATH']}"
    clients = dict.fromkeys(["at", "batch", "pueue", "sbatch", "systemd-run"], 'echo "$@"\n')
    for name, text in {"job": JOB, **clients}.items():
        (single.directory / name).write_text(text)
        (single.directory / name).chmod(0o755)
    yield single
    (single.directory / "job.seat").unlink(missing_ok=True)
    single.call("tmux", "kill-server")


def seat_of_job(lab):
    path = lab.directory / "job.seat"
    eventually(path.exists)
    return path.read_text().strip()


def end_job(lab):
    (lab.directory / "job.seat").unlink()
    eventually(lambda: not lab.seats())


def start_tmux_server(lab):
    assert lab.call("tmux", "new", "-d", "-s", "old", "sh").returncode == 0


def assert_remedy_seats_the_job(lab, remedy, **options):
    result = lab.call("bash", "-c", remedy.split(": ", 2)[2], **options)
    assert (result.returncode, result.stderr) == (0, "")
    seat_id = seat_of_job(lab)
    [seat] = lab.seats()
    assert (seat["id"], seat["memory"], seat["cap"]) == (seat_id, 2 << 30, "hard")
    end_job(lab)


@pytest.mark.parametrize(
    "command",
    [
        "tmux new -d job",
        "tmux new-session -d -s 'a b' 'cd / && A=b job'",
        "tmux new -ds two job --flag 'a b'",
        "tmux set -g mouse on \\; neww -d -t old job",
        "tmux set -g mouse on\\; neww -d -t old job\\; has-session",
        "tmux has-session\\; new -d 'exec job'",
        "tmux send-keys -t old job Enter",
        "env A=b timeout 60 nice tmux split-window -d -t old job",
        "sh -c 'tmux new -d job'",
    ],
)
def test_tmux_is_named_with_a_command_that_seats_the_job(lab, command):
    start_tmux_server(lab)
    result = lab.gpuseat("run", "-m", "2G", "--", *shlex.split(command))
    warning, remedy, *_ = result.stderr.splitlines()
    assert result.returncode == 0 and "escapes its seat: tmux hands the job" in warning
    assert seat_of_job(lab) == "none"
    end_job(lab)
    eventually(lambda: lab.call("tmux", "ls", "-F", "#S").stdout == "old\n")
    assert_remedy_seats_the_job(lab, remedy)


@pytest.mark.parametrize(
    "start",
    [
        "subprocess.run(WORDS)",
        "subprocess.run(WORDS, env={k: os.environ[k] for k in ('PATH', 'TMUX_TMPDIR')})",
        "os.waitpid(os.posix_spawnp('tmux', WORDS, os.environ), 0)",
        "os.system(' '.join(WORDS))",
    ],
)
def test_a_program_that_hands_work_over_loses_its_hard_cap_and_is_told_once(lab, start):
    start_tmux_server(lab)
    code = (
        "import os, subprocess; WORDS = ['tmux', 'new', '-d', 'true']; print('before'); input()\n"
    )
    code += f"{start}; {start}; print('after'); input()"
    job = lab.spawn("gpuseat", "run", "-m", "2G", sys.executable, "-uc", code)
    assert job.line() == "before" and lab.seats()[0]["cap"] == "hard"
    print(file=job.stdin, flush=True)
    assert job.line() == "after" and lab.seats()[0]["cap"] == "none"
    assert "started work outside its seat" in lab.gpuseat().stdout
    assert job.communicate("\n")[1].count("escapes its seat") == 1


def test_a_tmux_server_that_starts_in_the_seat_is_capped_and_mentioned(lab):
    stale = lab.directory / "stale"
    with socket.socket(socket.AF_UNIX) as ended:
        ended.bind(str(stale))
    script = 'tmux -S "$0" new -d job && tmux -S "$0" neww -d true'
    result = lab.gpuseat("run", "-m", "2G", "sh", "-c", script, stale)
    notice, _ = result.stderr.splitlines()
    assert "starts its server inside this seat" in notice
    assert [(seat["id"], seat["cap"]) for seat in lab.seats()] == [(seat_of_job(lab), "hard")]
    end_job(lab)


def test_a_screen_that_stays_in_the_seat_is_left_alone(lab):
    assert lab.gpuseat("run", "-m", "2G", "screen", "-dmS", "a", "job").stderr == ""
    assert [(seat["id"], seat["cap"]) for seat in lab.seats()] == [(seat_of_job(lab), "hard")]
    end_job(lab)


def test_a_window_of_a_running_screen_is_named(lab):
    server = lab.spawn("screen", "-DmS", "old", "cat")
    eventually(lambda: "old" in lab.call("screen", "-ls").stdout)
    try:
        result = lab.gpuseat("run", "-m", "2G", "screen", "-S", "old", "-X", "screen", "job")
        warning, remedy, _ = result.stderr.splitlines()
        assert "screen hands the job" in warning and seat_of_job(lab) == "none"
        end_job(lab)
        assert_remedy_seats_the_job(lab, remedy)
    finally:
        server.terminate()


@pytest.mark.parametrize(
    ("name", "mode", "command", "works"),
    [
        ("screen", 0o2755, "screen -dmS a job", "screen -dmS a gpuseat run -- job"),
        ("sudo", 0o4755, "sudo -u b job", "sudo -u b {prefix}/bin/gpuseat run -- job"),
    ],
)
def test_a_program_with_other_privileges_is_named(lab, name, mode, command, works):
    require_root()
    program = Path(shutil.copy("/bin/true", lab.directory / name))
    os.chown(program, USER_B, USER_B)
    program.chmod(mode)
    warning, remedy = lab.gpuseat("run", *command.split(), user=USER_A).stderr.splitlines()
    assert "escapes its seat" in warning and remedy.endswith(works.format(prefix=lab.prefix))
    assert "escapes its seat" in lab.gpuseat("run", "sh", "-c", command, user=USER_A).stderr


@pytest.mark.parametrize(
    ("command", "works"),
    [
        ("systemd-run --user -p A=b job", "-p A=b {prefix}/bin/gpuseat run -n 1 -- job"),
        ("at -f script now", "in the text that at reads write: gpuseat run -n 1 -- COMMAND"),
        ("batch", "gpuseat run -n 1 -- COMMAND"),
        ("pueue add job", "gpuseat run -n 1 -- COMMAND"),
        ("sbatch script", "in the batch script write: gpuseat run -n 1 -- COMMAND"),
    ],
)
def test_other_servers_are_named_and_the_command_still_runs(lab, command, works):
    result = lab.gpuseat("run", "-n", "1", *command.split())
    warning, remedy = result.stderr.splitlines()
    assert result.stdout.split() == command.split()[1:]
    assert "escapes its seat" in warning and remedy.endswith(works.format(prefix=lab.prefix))


@pytest.mark.parametrize("command", ["source-file jobs.conf", "if true 'new -d job'"])
def test_tmux_commands_that_run_further_commands_get_a_warning(lab, command):
    start_tmux_server(lab)
    (lab.directory / "jobs.conf").write_text("new -d job\n")
    result = lab.gpuseat("run", "-m", "2G", "--", "tmux", *shlex.split(command))
    assert seat_of_job(lab) == "none" and "escapes its seat: tmux" in result.stderr


def test_what_hands_nothing_over_is_left_alone(lab):
    start_tmux_server(lab)
    script = (
        "tmux ls; tmux -V; screen -ls; at -l; systemd-run --scope job; sbatch next; echo end; cat"
    )
    job = lab.spawn("gpuseat", "run", "-m", "2G", "sh", "-c", script)
    assert "end\n" in iter(job.stdout.readline, "") and lab.seats()[0]["cap"] == "hard"
    job.finish()
    assert job.stderr.read() == ""


def test_the_check_changes_nothing_for_the_program(lab):
    shutil.copy("/bin/sh", lab.directory / "tsp")
    (lab.directory / "first" / "tsp").mkdir(parents=True)
    code = """if True:
        import errno, os, subprocess
        os.environ["PATH"] = os.path.abspath("first") + ":" + os.environ["PATH"]
        child = subprocess.Popen(["any name", "-c", 'echo "$0" $$; exit 7'], executable="tsp",
                                 stdout=subprocess.PIPE, text=True)
        assert (child.stdout.read(), child.wait()) == (f"any name {child.pid}\\n", 7)
        assert subprocess.call(["env", "tsp", "-c", "exit 8"]) == 8
        try:
            os.execv("./tmux", ["tmux"])
        except OSError as error:
            print(errno.errorcode[error.errno])"""
    result = lab.gpuseat("run", sys.executable, "-c", code)
    assert (result.stdout, result.stderr) == ("ENOENT\n", "")


def test_a_sweep_names_the_line(lab):
    start_tmux_server(lab)
    (lab.directory / "jobs.txt").write_text("true\ntmux new -d true\n")
    result = lab.gpuseat("sweep", "--quiet", "jobs.txt")
    assert "line 2: the job escapes its seat: tmux" in result.stderr

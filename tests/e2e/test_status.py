import fcntl
import json
import os
import pty
import re
import struct
import termios

import pytest
from lab import GIB, USER_A, USER_B, cards, eventually


@pytest.fixture
def busy(make_lab):
    outside = f"[[gpu.process]]\npid = {os.getpid()}\nmemory_mib = 4096\n"
    lab = make_lab(cards(3, name="NVIDIA " + "Very Long Name " * 4) + cards() + outside)
    script = "sleep 300 & echo $!; wait # \x1b[2J 学習\n" + "x" * 200
    lab.job = lab.spawn("gpuseat", "run", "-d", "0", "-m", "8G", "sh", "-c", script, user=USER_A)
    lab.child = int(lab.job.line())
    lab.waiter = lab.enqueue("-d", "0,1", user=USER_B)
    eventually(lambda: lab.child in lab.seats()[0]["pids"])
    return lab


def on_terminal(lab, *arguments, columns=80, env=None):
    ours, theirs = pty.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("HHHH", 40, columns, 0, 0))
    lab.spawn("gpuseat", *arguments, stdout=theirs, env={"LANG": "C.UTF-8", **(env or {})})
    os.close(theirs)
    shown = b""
    while b"Ledger" not in shown:
        shown += os.read(ours, 65536)
    os.close(ours)
    return shown.decode()


def test_text_shows_holders_outsiders_held_cards_and_the_queue(busy):
    text = busy.gpuseat().stdout
    assert re.search(r"^0 .*\[={10}\.{10}\] .* shared$", text, re.M)
    assert re.search(rf"{USER_A} +8 GiB .* \d+s +{busy.job.pid} sh -c", text)
    assert f"kept alive by 2 pids: {' '.join(map(str, sorted([busy.job.pid, busy.child])))}" in text
    assert re.search(
        r"^1 .* held\n2 .* free\n3 .*\[#{5}\.{15}\] +4\.0/16\.0 GiB.* busy$", text, re.M
    )
    assert re.search(rf"outside 4 GiB +{os.getpid()}", text)
    assert re.search(rf"1\. +{USER_B} +2 GPUs .*\n +held back for it: GPU 0,1\n", text)
    assert "\x1b" not in text and max(map(len, text.splitlines())) <= 80


def test_json_has_the_same(busy):
    status = busy.json("status")
    (seat,) = status["gpus"][0]["seats"]
    (waiter,) = status["waiting"]
    assert status["schema"] == 1 and status["ledger"] == str(busy.ledger)
    assert (seat["pid"], seat["user"], seat["memory"]) == (busy.job.pid, str(USER_A), 8 * GIB)
    assert set(seat["pids"]) == {busy.job.pid, busy.child} and "学習" in seat["command"]
    assert (waiter["pid"], waiter["user"], waiter["gpus"]) == (busy.waiter.pid, str(USER_B), 2)
    assert [gpu["held_for"] for gpu in status["gpus"]] == [waiter["id"]] * 2 + [None] * 2
    assert status["gpus"][3]["processes"][0]["pid"] == os.getpid()
    assert status["gpus"][3]["compute_capability"] == "8.0"


@pytest.mark.parametrize("columns", [30, 80, 200])
def test_a_terminal_gets_colour_within_its_width(busy, columns):
    shown = on_terminal(busy, "status", columns=columns)
    plain = re.sub(r"\x1b\[\d+m", "", shown)
    assert plain != shown and "\x1b" not in plain
    assert max(map(len, plain.splitlines())) <= columns


def test_no_color_is_honoured(busy):
    assert "\x1b" not in on_terminal(busy, "status", env={"NO_COLOR": "1"})


def test_watch_follows_changes(single):
    assert on_terminal(single, "--watch").startswith("\x1b[H")
    watch = single.spawn("gpuseat", "status", "--watch=50ms", "--json")
    assert json.loads(watch.line())["gpus"][0]["free"]
    single.occupy()
    eventually(lambda: json.loads(watch.line())["gpus"][0]["seats"])


def test_a_long_queue_is_summed_up(single):
    single.occupy()
    for _ in range(15):
        single.enqueue()
    text = single.gpuseat().stdout
    assert "15 jobs waiting" in text and "3 more" in text

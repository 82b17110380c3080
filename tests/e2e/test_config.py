import re

import pytest
from lab import REPOSITORY, assert_refused, require_root

CLEAN = '# ours\nmemory = "8G"\nprefer = [3, "1-2"]\nmin_cc = 7.5\npack = true\n'


def settings(lab, *flags, **options):
    return lab.json("config", *flags, **options)["settings"]


def test_flags_beat_variables_beat_the_users_file_beat_the_systems(server):
    require_root()
    system = 'gpus = 1\nmodel = "a"\ntimeout = "1s"\nidle_memory = "1G"\n'
    server.config.write_text('gpus = 2\nmodel = "b"\ntimeout = "2s"\n')
    script = 'mount -t tmpfs none /etc && printf %s "$0" >/etc/gpuseat.toml && gpuseat config -n 4'
    env = {"GPUSEAT_GPUS": "3", "GPUSEAT_MODEL": "c"}
    shown = server.call("unshare", "-m", "sh", "-c", script, system, env=env).stdout
    lines = [" ".join(line.split()) for line in shown.splitlines()]
    assert "gpus = 4 (--gpus)" in lines
    assert "model = c (GPUSEAT_MODEL)" in lines
    assert f"timeout = 2s ({server.config}:3)" in lines
    assert "idle_memory = 1G (/etc/gpuseat.toml:4)" in lines
    assert "drain_limit = 30m (default)" in lines


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n").rstrip(),
    ],
    ids=["CRLF", "BOM", "both"],
)
def test_a_file_from_windows_reads_as_a_clean_one(server, saved):
    server.config.write_text(CLEAN)
    clean = settings(server)
    assert clean["prefer"]["value"] == "3,1-2" and clean["min_cc"]["value"] == "7.5"
    server.config.write_bytes(saved.encode())
    assert settings(server) == clean
    assert server.mask() == "3"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b'\n\nmemroy = "8G"', ["config.toml:3", "did you mean 'memory'"]),
        (b'idle-memory = "1G"', ["config.toml:1", "did you mean 'idle_memory'"]),
        (b"\nmemory = 8", ["config.toml:2", "no unit"]),
        (b"\nmemory = 8G", ["config.toml:2", "quotes"]),
        (b"[gpuseat]\ngpus = 1", ["config.toml:1", "[gpuseat]"]),
        (b"gpus = [1, 2]", ["config.toml:1", "single"]),
        ("gpus = 1".encode("utf-16"), ["UTF-8"]),
    ],
)
def test_a_mistake_names_file_and_line_even_if_overridden(server, text, words):
    server.config.write_bytes(text)
    assert_refused(server.gpuseat("run", "-m", "1G", "true"), *words)


def test_a_bad_variable_or_an_unreadable_file_is_named(server):
    assert_refused(server.gpuseat("run", "true", env={"GPUSEAT_GPUS": "two"}), "GPUSEAT_GPUS")
    server.config.mkdir()
    assert_refused(server.gpuseat("run", "true"), "config.toml", "directory")


def test_a_habit_yields_to_the_command_line(server):
    server.config.write_text('gpus = 2\nmemory = "1G"\nexclude = [7, "GPU-ffffffff", 12]\n')
    assert "7" not in server.mask()
    assert server.mask("-d", "3") == "3"
    assert server.mask("--cpu") == "-1"
    assert server.mask("-d", "7", "--exclude", "none") == "7"
    assert server.json("env", "-m", "none")["gpus"][0]["memory"] is None
    assert server.mask("-n", "1", env={"GPUSEAT_CPU": "1"}) == "6"


def test_help_and_manual_cover_every_setting(server):
    help_text = server.gpuseat("run", "--help").stdout
    manual = (REPOSITORY / "docs" / "reference.md").read_text()
    flags = {"--" + name.replace("_", "-") for name in settings(server)}
    assert flags <= set(re.findall(r"--[a-z-]+", help_text))
    assert flags <= set(re.findall(r"--[a-z-]+", manual))
    assert max(map(len, help_text.splitlines())) <= 80


def test_a_mistyped_variable_gets_a_warning(server):
    result = server.gpuseat("run", "true", env={"GPUSEAT_MEMROY": "8G", "GPUSEAT_FUTURE": "1"})
    assert result.stderr == "gpuseat: ignoring GPUSEAT_MEMROY; did you mean GPUSEAT_MEMORY?\n"


def test_a_ledger_in_a_file_is_a_full_path(server):
    unset = {"GPUSEAT_DIR": None}
    server.config.write_text('dir = "~/seats"')
    assert server.json("status", env=unset)["ledger"] == str(server.directory / "seats")
    server.config.write_text('dir = "seats"')
    assert_refused(server.gpuseat("status", env=unset), "config.toml:1", "full path")

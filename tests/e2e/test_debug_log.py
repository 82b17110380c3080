"""GPUSEAT_LOG=debug."""

import re

from lab import cards
from sweeps import Sweep

DEBUG = {"GPUSEAT_LOG": "debug"}


def test_it_shows_what_was_probed_each_cards_fate_and_each_phases_time(make_lab):
    lab = make_lab(cards(3) + cards(used_mib=4096) + cards(compute_capability="7.5") + cards(2))
    lab.occupy("-d", "5")
    flags = ["--min-cc", "8.0", "--exclude", "0"]
    env = {**DEBUG, "CUDA_VISIBLE_DEVICES": "0,1,2,3,4,5"}
    result = lab.gpuseat("run", *flags, "echo", "hello", env=env)
    assert (result.returncode, result.stdout) == (0, "hello\n")
    assert all(line.startswith("gpuseat: debug [") for line in result.stderr.splitlines())
    for wanted in (
        r"found GPU 6: GPU-",
        r"probed GPU 3: 16384 MiB in all, \d+ reserved by the driver, 4096 used",
        r"probed GPU 4: compute capability 7.5",
        r"GPU 0: passed over, as .* excluded",
        r"GPU 1: passed over \(15.8 GiB free\), as GPU 2 has the higher index",
        r"GPU 2: taken \(15.8 GiB free",
        r"GPU 3: passed over \(11.8 GiB free\), as GPU 2 has more free memory",
        r"GPU 4: passed over, as it does not meet .*--min-cc",
        r"GPU 5: passed over, as it is held by ",
        r"GPU 6: passed over, as CUDA_VISIBLE_DEVICES=0,1,2,3,4,5 hides it",
        r"setting CUDA_VISIBLE_DEVICES=2\n",
        *(rf"{phase} took \d+\.\d+ ms" for phase in ("the driver", "claiming", "preparing")),
    ):
        assert re.search(wanted, result.stderr), result.stderr


def test_a_sweep_shows_every_jobs_claim(single):
    result = Sweep(single, "true 1", "true 2").call(env=DEBUG)
    assert result.returncode == 0 and result.stderr.count("GPU 0: taken") == 2


def test_another_value_is_named_and_ignored(single):
    result = single.gpuseat("run", "true", env={"GPUSEAT_LOG": "verbose"})
    assert result.returncode == 0
    assert result.stderr == "gpuseat: ignoring GPUSEAT_LOG=verbose; its one value is debug\n"

import json
import tempfile

import pytest
from engines import RANK_PROGRAMS
from lab import cards, eventually, framework_python

pytestmark = [pytest.mark.framework, pytest.mark.full]
CARD_MIB = 16384


def run_ray(lab, mode, *prefix):
    # Ray's socket paths must be short.
    with tempfile.TemporaryDirectory(prefix="ray") as scratch:
        command = [framework_python("torch"), RANK_PROGRAMS / "ray_job.py", mode, scratch]
        env = {"RAY_USAGE_STATS_ENABLED": 0, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": 0}
        result = lab.call(*prefix, *command, env=env, timeout=280)
    assert result.returncode == 0, result.stderr
    eventually(lambda: not lab.seats())
    return json.loads(result.stdout.splitlines()[-1])


def uuids(lab):
    return [gpu["uuid"][4:] for gpu in lab.json("status")["gpus"]]


def test_fractional_gpus_get_the_cap_that_ray_lacks(make_lab):
    lab = make_lab(cards(2, CARD_MIB))
    results = run_ray(lab, "recipes")
    assert results["uncapped"][1] > 0.7 * CARD_MIB
    for *_, seen, mib in results["tasks"] + results["actors"] + results["commands"]:
        assert len(seen) == 1 and 0.18 * CARD_MIB < mib < 0.25 * CARD_MIB
    for rays_mask, seen, _ in results["commands"]:
        assert seen == [uuids(lab)[int(rays_mask)]]


def test_a_cluster_in_a_seat_stays_on_its_cards(make_lab):
    lab = make_lab(cards(4, CARD_MIB))
    results = run_ray(lab, "plain", "gpuseat", "run", "-d", "2,3", "-m", "4G")
    assert results["gpus"] == 2
    assert sorted(seen for (seen,), _ in results["actors"]) == sorted(uuids(lab)[2:])
    assert all(2048 < mib < 4096 for _, mib in results["actors"])

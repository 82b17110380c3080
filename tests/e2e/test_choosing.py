"""Which devices a job gets, on each kind of machine."""

import pytest
from lab import GIB, MIB, PRINT_MASK, assert_refused, cards


def uuids(lab):
    return [gpu["uuid"] for gpu in lab.json("status")["gpus"]]


@pytest.mark.parametrize(
    ("flags", "mask"),
    [
        ("", "3"),
        ("-n 2", "2,1"),
        ("-n all", "0,1,2,3"),
        ("-n all --model 3090", "2,1"),
        ("-d 2,0", "2,0"),
        ("-d 1-3", "1,2,3"),
        ("-d first", "0"),
        ("-d last,first", "3,0"),
        ("-d 0,1 -n 1", "1"),
        ("--model gtx", "0"),
        ("--min-cc 8.9", "3"),
        ("--pack -m 1G", "0"),
        ("--pack --min-memory 24G --exclude 3,2", "1"),
        ("--prefer 1,0", "1"),
        ("--exclude 3", "2"),
    ],
)
def test_options_choose_devices(make_lab, flags, mask):
    assert make_lab("workstation").mask(*flags.split()) == mask


def test_a_uuid_or_its_start_names_a_card(server):
    uuid = uuids(server)[5]
    for name in (uuid, uuid[:12], uuid[4:12], uuid.upper()):
        assert server.mask("-d", name) == "5"


def test_the_job_is_told_its_seat(server):
    result = server.gpuseat("run", "-d", "2,1", "env")
    env = dict(line.split("=", 1) for line in result.stdout.splitlines())
    assert env["CUDA_DEVICE_ORDER"] == "PCI_BUS_ID"
    assert env["GPUSEAT_UUIDS"].split(",") == [uuids(server)[2], uuids(server)[1]]
    assert env["GPUSEAT_SEAT"]


def test_sets_are_the_best_connected(make_lab):
    lab = make_lab(
        cards(2, nvlink_group=1, pcie_switch=0, numa=0)
        + cards(2, pcie_switch=1, numa=0)
        + cards(1, pcie_switch=2, numa=1)
        + cards(1, pcie_switch=3, numa=1)
        + cards(1, pcie_switch=4, numa=2)
    )
    assert [lab.occupy("-n", "2").mask for _ in range(3)] == ["0,1", "2,3", "4,5"]


def test_four_quarters_fit_and_no_more(make_lab):
    lab = make_lab(cards(reserved_mib=333))
    for _ in range(4):
        lab.occupy("-m", "25%")
    assert lab.is_full("-m", "1M") and lab.is_full()


def test_slices_spread_unless_packed(server):
    assert server.occupy("-m", "8G").mask == "7"
    assert server.mask("-m", "8G") == "6"
    assert server.mask("-m", "8G", "--pack") == "7"


def test_the_less_utilised_of_equals_wins(make_lab):
    quiet, loaded = (cards(utilisation=load, used_mib=300) for load in (5, 80))
    assert make_lab(quiet + loaded).mask() == "0"


def test_outside_use_makes_a_card_busy_except_under_slurm(make_lab):
    lab = make_lab(cards(used_mib=2048))
    assert lab.is_full() and lab.is_full("-m", "15G")
    assert lab.mask("-m", "13G") == lab.mask("--idle-memory", "3G") == "0"
    result = lab.gpuseat("run", *PRINT_MASK, env={"SLURM_JOB_ID": "7"})
    assert result.stdout == "0\n" and "other programs use 2 GiB" in result.stderr


@pytest.mark.parametrize("machine", ["laptop", "wsl", "unified"])
def test_a_desktop_does_not_make_the_only_gpu_busy(make_lab, machine):
    lab = make_lab(machine)
    job = lab.occupy()
    assert lab.is_full()
    job.finish()
    assert lab.mask("-m", "1G") == "0"


def test_a_card_without_memory_of_its_own_has_the_hosts(make_lab):
    with open("/proc/meminfo") as meminfo:
        host = int(meminfo.readline().split()[1]) * 1024
    (gpu,) = make_lab("unified").json("status")["gpus"]
    assert gpu["shares_host_memory"] and gpu["memory_total"] == host


def test_mig_instances_are_seats_named_by_uuid(make_lab):
    lab = make_lab("mig")
    parent, *usable = lab.json("status")["gpus"]
    assert not parent["usable"]
    assert lab.mask("-d", "0:1") == lab.mask("-d", usable[1]["uuid"]) == usable[1]["uuid"]
    assert lab.mask("-d", "0:1,0:2") == f"{usable[1]['uuid']},{usable[2]['uuid']}"
    assert_refused(lab.gpuseat("run", "-d", "0", "true"), "MIG mode", "0:0")
    assert_refused(lab.gpuseat("run", "-n", "2", "true"), "MIG")
    assert {lab.occupy().mask for _ in usable} == {"1", *(gpu["uuid"] for gpu in usable[:3])}
    assert lab.is_full()


def test_compute_modes(make_lab):
    lab = make_lab(cards(compute_mode="exclusive") + cards(compute_mode="prohibited"))
    result = lab.gpuseat("run", "-n", "all", *PRINT_MASK)
    assert result.stdout == "0\n" and "skipping GPU 1" in result.stderr
    lab.occupy("-m", "1G")
    assert lab.is_full("-m", "1G")


@pytest.mark.parametrize("fault", ["lost=7", "no-permission=7"])
def test_a_broken_card_is_skipped(make_lab, fault):
    lab = make_lab("server", fault)
    result = lab.gpuseat("run", *PRINT_MASK)
    assert result.stdout.strip() == "6"
    assert "skipping GPU 7" in result.stderr
    assert [gpu["usable"] for gpu in lab.json("status")["gpus"]] == [True] * 7 + [False]
    assert_refused(lab.gpuseat("run", "-d", "7", "true"), "GPU 7")


@pytest.mark.parametrize(
    ("inherited", "mask"), [("3,4", "3,4"), ("0,2,-1,1", "0,2"), ("5,99,6", "5")]
)
def test_an_inherited_mask_is_never_widened(server, inherited, mask):
    assert server.mask("-n", "all", env={"CUDA_VISIBLE_DEVICES": inherited}) == mask


def test_inherited_numbers_follow_the_inherited_order(make_lab):
    lab = make_lab("workstation")
    assert lab.mask(env={"CUDA_VISIBLE_DEVICES": "0"}) == "3"
    assert lab.mask(env={"CUDA_VISIBLE_DEVICES": "0", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}) == "0"
    assert lab.mask(env={"CUDA_VISIBLE_DEVICES": uuids(lab)[1][:12]}) == "1"


def test_cpu_is_only_ever_used_when_asked(make_lab, single):
    broken = make_lab("server", "driver-mismatch")
    result = broken.gpuseat("run", "--or-cpu", *PRINT_MASK)
    assert result.stdout == "-1\n" and "running on the CPU" in result.stderr
    assert broken.mask("--cpu") == "-1"
    assert single.mask("--or-cpu", env={"CUDA_VISIBLE_DEVICES": ""}) == "-1"
    assert single.occupy("--or-cpu").mask == "0"
    assert single.is_full("--or-cpu")
    assert_refused(single.gpuseat("run", "--or-cpu", "-m", "99G", "true"), "99 GiB")


def test_alloc_sets_the_frameworks_mode(single):
    def modes(*flags, env=None):
        script = 'echo "$TF_FORCE_GPU_ALLOW_GROWTH $XLA_PYTHON_CLIENT_PREALLOCATE"'
        return single.gpuseat("run", *flags, "sh", "-c", script, env=env).stdout.strip()

    own = {"TF_FORCE_GPU_ALLOW_GROWTH": "false"}
    assert modes() == "true false"
    assert modes("--alloc", "preallocate") == "false true"
    assert modes(env=own) == "false false"
    assert modes("--alloc", "growth", env=own) == "true false"


def test_a_launch_asks_the_driver_only_what_it_needs(server):
    log = server.directory / "calls"
    server.mask("-d", "3", env={"GPUSIM_CALL_LOG": log})
    calls = log.read_text().split()
    assert sum("MemoryInfo" in call for call in calls) == 1
    for needless in ("Name", "Capability", "Processes", "Utilization", "P2P", "Topology"):
        assert not any(needless in call for call in calls)


def test_sizes_are_reported_in_bytes(make_lab):
    lab = make_lab(cards(used_mib=100, reserved_mib=200))
    (gpu,) = lab.json("status")["gpus"]
    assert (gpu["memory_total"], gpu["memory_used"]) == (16 * GIB, 100 * MIB)

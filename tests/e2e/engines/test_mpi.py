import pytest
from engines import (
    ISLAND_SETS,
    RankedJob,
    assert_an_early_death_leaks_nothing,
    assert_three_jobs_take_turns,
    assert_two_jobs_train,
)
from lab import eventually

pytestmark = [pytest.mark.framework, pytest.mark.full]
ORDERS = ["{mpirun} -n 4 gpuseat run {flags} --", "gpuseat run -n 4 {flags} -- {mpirun} -n 4"]


@pytest.fixture(
    params=[(m, o) for m in ("mpirun.openmpi", "mpirun.mpich") for o in ORDERS], ids=str
)
def launch(request):
    mpirun, order = request.param
    return lambda flags="": order.format(mpirun=mpirun, flags=flags)


def test_three_jobs_take_turns(islands, launch):
    assert_three_jobs_take_turns(islands, launch())


def test_an_early_death_leaks_nothing(islands, launch):
    assert_an_early_death_leaks_nothing(islands, launch())


def test_per_rank(islands, launch):
    job = RankedJob(islands, launch("--per-rank"))
    assert sorted(card for (card,) in job.cards()) in ISLAND_SETS
    assert [[int(report["mask"])] for report in job.reports()] == job.cards()
    job.finish()


@pytest.mark.parametrize("order", ORDERS)
def test_two_jobs_train(make_islands, order):
    assert_two_jobs_train(make_islands("no-cuda"), order.format(mpirun="mpirun.openmpi", flags=""))


@pytest.mark.parametrize("order", ORDERS)
def test_ranks_that_pick_a_card_as_horovod_does(islands, order):
    mpirun = "mpirun.openmpi -bind-to none -map-by slot -x PATH -mca pml ob1 -mca btl self,vader"
    job = RankedJob(islands, order.format(mpirun=mpirun, flags=""), "report.py", "--pick-by-mpi")
    assert sorted(card for (card,) in job.cards()) in ISLAND_SETS
    job.finish()


def test_ranks_behind_a_wrapper_script_find_each_other(islands):
    wrapper = ["sh", "-c", 'sleep 0.$MPI_LOCALRANKID; gpuseat run -- "$@"; exit $?', "sh"]
    assert_three_jobs_take_turns(islands, ["mpirun.mpich", "-n", "4", *wrapper])


def test_hydras_mask_is_not_widened_and_does_not_leave_the_seat(islands):
    job = RankedJob(islands, "mpirun.mpich -n 2 -gpus-per-proc 1 gpuseat run --", ranks=2)
    assert job.cards() == [[0], [1]]
    job.finish()
    job = RankedJob(islands, "gpuseat run -d 6,7 -- mpirun.mpich -n 2 -gpus-per-proc 1", ranks=2)
    assert [report["mask"] for report in job.reports()] == ["0", "1"]
    assert job.cards() == [[6], [7]]
    job.finish()


def test_more_ranks_than_gpus(islands):
    result = islands.call(*["mpirun.openmpi", "-n", "9", "gpuseat", "run", "true"])
    assert result.returncode == 125 and "started 9 ranks here" in result.stderr


def test_each_host_claims_for_its_own_ranks(make_islands):
    here, there = make_islands(), make_islands()
    there.occupy("-d", "4-7")
    # In place of ssh: the other host has its own cards, ledger and temporary files.
    agent = here.directory / "agent"
    variables = " ".join(f"'{name}={value}'" for name, value in there.env.items())
    agent.write_text(f'#!/bin/sh\nshift\nexec env -i {variables} sh -c "$*"\n')
    agent.chmod(0o755)
    launch = (
        f"mpirun.openmpi --mca plm_rsh_agent {agent} --mca oob_tcp_if_include lo "
        "--host localhost:2,second:2 gpuseat run --timeout 10m --"
    )
    job = RankedJob(here, launch)
    masks = [set(report["mask"].split(",")) for report in job.reports()]
    assert masks[:2] == [{"6", "7"}] * 2 and masks[2:] == [{"2", "3"}] * 2
    assert [report["port"] for report in job.reports()] == [None] * 4
    assert (len(here.seats()), len(there.seats())) == (1, 2)
    job.finish()
    eventually(lambda: not here.seats() and len(there.seats()) == 1)

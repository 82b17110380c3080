import pytest
from engines import (
    RankedJob,
    assert_an_early_death_leaks_nothing,
    assert_three_jobs_take_turns,
    assert_two_jobs_train,
)
from lab import framework_python

pytestmark = pytest.mark.framework
ORDERS = [
    "gpuseat run -n 4 -- {bin}/torchrun --nproc-per-node 4 --no-python",
    pytest.param(
        "{bin}/torchrun --standalone --nproc-per-node 4 --no-python gpuseat run --",
        marks=pytest.mark.full,
    ),
]


def filled(launch):
    return launch.format(bin=framework_python("torch").parent)


@pytest.mark.parametrize("launch", ORDERS)
def test_two_jobs_train(make_islands, launch):
    assert_two_jobs_train(make_islands("no-cuda"), filled(launch))


@pytest.mark.full
@pytest.mark.parametrize("launch", ORDERS)
def test_three_jobs_take_turns_and_a_death_leaks_nothing(islands, launch):
    assert_three_jobs_take_turns(islands, filled(launch))
    assert_an_early_death_leaks_nothing(islands, filled(launch))


@pytest.mark.full
@pytest.mark.parametrize(
    ("launcher", "program"),
    [
        ("{bin}/torchrun --nproc-per-node 2 --rdzv-backend c10d --no-python", "train.py"),
        ("{bin}/accelerate launch --multi_gpu --num_processes 2 --no_python", "train.py"),
        ("", "train_lightning.py"),
    ],
)
def test_other_launchers_do_not_collide(make_islands, launcher, program):
    lab = make_islands("no-cuda")
    assert_two_jobs_train(lab, filled(f"gpuseat run -n 2 -- {launcher}"), program, ranks=2)


@pytest.mark.full
@pytest.mark.parametrize(
    ("launcher", "port"),
    [
        ("torchrun --nproc-per-node 2 --no-python --master-port 29500", "29500"),
        ("accelerate launch --multi_gpu --num_processes 2 --no_python --main_process_port 0", None),
        (
            "accelerate launch --multi_gpu --num_processes 2 --no_python --main_process_port 41",
            "41",
        ),
        ("accelerate launch --multi_gpu --num_processes 2 --no_python", "gpuseat's"),
    ],
)
def test_whose_port_it_is(islands, launcher, port):
    job = RankedJob(islands, filled(f"gpuseat run -n 2 -- {{bin}}/{launcher}"), ranks=2)
    (used,) = {report["port"] for report in job.reports()}
    assert (20000 <= int(used) < 29000) == (port == "gpuseat's")
    assert port in (None, "gpuseat's", used)
    job.finish()


@pytest.mark.full
def test_a_virtual_local_rank_stays_in_the_seat(islands):
    launch = (
        "gpuseat run -d 6,3 -- {bin}/torchrun --nproc-per-node 2 --virtual-local-rank --no-python"
    )
    job = RankedJob(islands, filled(launch), ranks=2)
    assert job.cards() == [[6], [3]]
    job.finish()

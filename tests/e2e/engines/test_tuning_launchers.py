"""--tune divides threads and cores among the ranks of real launchers, in both orders."""

import pytest
from lab import framework_python
from two_cores import FIRST, PYTHON, REPORT, SECOND, TUNE, TWO_NODES, WITHOUT_HOOK, seen

MPIRUN = ("mpirun", "--allow-run-as-root", "--oversubscribe")


@pytest.mark.full
def test_open_mpi_starts_and_its_binding_is_only_narrowed(make_lab):
    lab, job = make_lab(TWO_NODES), (*TUNE, "-d", "1,0")
    unbound, bound = ((*MPIRUN, "-np", "2", "--bind-to", way) for way in ("none", "hwthread"))
    assert seen(lab, *job, *unbound, *PYTHON) == [(1, SECOND), (1, FIRST)]
    assert [row[0] for row in seen(lab, *job, *unbound, *WITHOUT_HOOK)] == [1, 1]
    own_binding = [(1, *row[1:]) for row in seen(lab, *bound, *PYTHON)]
    assert seen(lab, *job, *bound, *PYTHON) == own_binding
    assert seen(lab, *bound, *job, *PYTHON) == own_binding
    assert seen(lab, *unbound, *job, *WITHOUT_HOOK) == [(1, SECOND), (1, FIRST)]
    # Bound to the one core near its card, mpirun still has a slot for each of the host's.
    within_slots = [word for word in unbound if word != "--oversubscribe"]
    assert len(seen(lab, *TUNE, "-q", "-d", "1", *within_slots, *PYTHON)) == 2


@pytest.mark.framework
def test_torchruns_ranks_really_have_their_part(make_lab):
    lab = make_lab(TWO_NODES, "no-cuda")
    script = lab.directory / "rank.py"
    counted = REPORT.replace('int(os.environ.get("OMP_NUM_THREADS", 0))', "torch.get_num_threads()")
    script.write_text("import torch\n" + counted)
    torchrun = (framework_python("torch").with_name("torchrun"), "--standalone")
    local = ("--local-addr", "127.0.0.1", "--nproc-per-node", "2")
    ranks = seen(lab, *TUNE, "-d", "1,0", *torchrun, *local, script, timeout=200)
    assert ranks == [(1, SECOND), (1, FIRST)]

import pytest


@pytest.fixture
def framework_lab(make_lab):
    """Makes a machine on which the frameworks find GPUs. "none" has no driver."""

    def make(machine, *faults):
        if machine == "none":
            machine, faults = "laptop", ["no-driver"]
        return make_lab(machine, *faults, simulator_options=["--runtime"])

    return make

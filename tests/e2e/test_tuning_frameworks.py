"""Each tuning option takes effect in the running framework, and without it nothing changes."""

import json

import pytest
from lab import REPOSITORY, cards, framework_python
from python_jobs import run_script
from two_cores import ON_BOTH

pytestmark = pytest.mark.framework


@pytest.fixture
def lab(make_lab):
    """A seat on it has one of the two cores' worth of threads, but is not bound."""
    return make_lab(cards(2), simulator_options=["--runtime"])


def state(lab, framework, flags="", then="", env=None):
    code = f"import json, tuned; print(json.dumps(tuned.{framework}_state()))\n{then}"
    under = (*ON_BOTH, "gpuseat", "run", *flags.split())
    return json.loads(run_script(lab, code, framework, under=under, env=env))


def compiled_deterministically(dump):
    assert any(dump.iterdir())
    options = (file.read_text() for file in dump.glob("*.debug_options"))
    return any("xla_gpu_deterministic_ops: true" in text for text in options)


@pytest.mark.full
def test_jax(lab):
    plain, tuned = lab.directory / "plain", lab.directory / "tuned"
    seen = state(lab, "jax", env={"XLA_FLAGS": f"--xla_dump_to={plain}"})
    assert seen == {"precision": [], "threads": 2, "cache": None}
    env = {"XLA_FLAGS": f"--xla_dump_to={tuned}", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0}
    seen = state(lab, "jax", "--tune --precision full --deterministic", env=env)
    cache = lab.directory / ".cache" / "gpuseat" / "jax"
    assert seen == {"precision": ["HIGHEST"], "threads": 1, "cache": str(cache)}
    assert any(cache.iterdir())
    assert compiled_deterministically(tuned) and not compiled_deterministically(plain)
    assert state(lab, "jax", "--precision tf32")["precision"] == ["HIGH]"]


@pytest.mark.full
def test_jax_stays_deterministic_when_the_script_assigns_xla_flags(lab):
    dump = lab.directory / "dump"
    script = f"os.environ['XLA_FLAGS'] = '--xla_dump_to={dump}'; import tuned; tuned.jax_state()"
    run_script(lab, script, "jax", under=("gpuseat", "run", "--deterministic"))
    assert compiled_deterministically(dump)


@pytest.mark.full
def test_claim_tunes_a_jax_that_is_already_imported(lab):
    dump = lab.directory / "dump"
    script = """
    import jax, tuned
    with warns(): gpuseat.claim(tune=True, precision="full", deterministic=True)
    seen = tuned.jax_state()
    assert (seen["precision"], seen["threads"]) == (["HIGHEST"], 1) and seen["cache"], seen
    """
    run_script(lab, script, "jax", under=ON_BOTH, env={"XLA_FLAGS": f"--xla_dump_to={dump}"})
    assert compiled_deterministically(dump)


@pytest.mark.full
def test_gpu_check_runs_every_option_on_both_models(lab):
    check = [REPOSITORY / "scripts" / "gpu-check", "--gpuseat", "gpuseat", "--only", "speed"]
    result = lab.call(*check, "--python", framework_python("torch"), timeout=280)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("means nothing") == 10 and " pass " not in result.stdout

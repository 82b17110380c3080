"""pip builds the package as a user's would. The second build finds the first's work in ccache."""

import os
import shutil
import subprocess
import sys

import pytest
from lab import REPOSITORY
from python_jobs import PACKAGE_PATH

# In CI, scripts/release builds the same wheel.
pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]

CAPPED_JOB = """
from checks import *
driver = start_cuda(with_context=True)
print(can_allocate(driver, GIB), can_allocate(driver, GIB))
"""


def call(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("install")


@pytest.fixture(scope="module")
def source(scratch):
    """A repository of the working tree's files, committed or not."""
    listed = call("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=REPOSITORY)
    for name in listed.split("\0"):
        if (REPOSITORY / name).is_file():
            (scratch / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, scratch / "source" / name)
    git = ["git", "-C", scratch / "source", "-c", "user.name=Test", "-c", "user.email=t@localhost"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Snapshot"]):
        call(*git, *step)
    return scratch / "source"


def pip(scratch, python, *arguments):
    assert shutil.which("ccache"), "install ccache"
    # With the build inside the source, and paths made relative, two checkouts compile alike.
    env = {
        **os.environ,
        "TMPDIR": str(scratch),
        "SKBUILD_BUILD_DIR": "build",
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
        "CCACHE_BASEDIR": str(scratch),
    }
    call(sys.executable, "-m", "pip", "--python", python, *arguments, env=env, cwd=scratch)


@pytest.fixture(scope="module")
def wheel(scratch, source):
    pip(scratch, sys.executable, "wheel", "--wheel-dir", "wheels", source)
    [built] = (scratch / "wheels").iterdir()
    assert "-py3-none-linux_" in built.name
    return built


@pytest.mark.parametrize(
    ("origin", "name"), [("wheel", "plain"), ("wheel", "with space"), ("git", "from git")]
)
def test_a_fresh_environment_runs_a_capped_job(request, single, scratch, source, origin, name):
    environment = scratch / name
    python, program = environment / "bin" / "python", environment / "bin" / "gpuseat"
    call(sys.executable, "-m", "venv", "--without-pip", environment)
    wanted = request.getfixturevalue("wheel") if origin == "wheel" else f"git+{source.as_uri()}"
    pip(scratch, python, "install", wanted)

    def support_files(prefix):
        files = (prefix / "lib" / "gpuseat").rglob("*")
        return {file.relative_to(prefix) for file in files if "__pycache__" not in file.parts}

    assert program.read_bytes().startswith(b"\x7fELF")
    assert support_files(environment) == support_files(single.prefix)
    [site] = environment.glob("lib/python*/site-packages")
    assert (site / "gpuseat" / "py.typed").exists() and len(list(site.iterdir())) == 2

    # The environment is not activated, and no other gpuseat is in reach.
    env = {"PATH": "/nowhere", "PYTHONPATH": PACKAGE_PATH.split(":")[1]}
    job = single.call(program, "run", "--memory", "2G", python, "-c", CAPPED_JOB, env=env)
    assert job.stdout == "True False\n", job.stderr
    claim = "import gpuseat; print(gpuseat.claim(memory='2G').cap, gpuseat.__file__)"
    job = single.call(python, "-c", claim, env=env)
    assert job.stdout.startswith(f"framework {site}"), job.stderr

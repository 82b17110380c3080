"""The C++ library, as installed."""

import shutil
import subprocess

from lab import BUILD, REPOSITORY, cards, eventually


def test_the_example_builds_outside_the_tree_and_takes_its_turn(single):
    source = shutil.copytree(REPOSITORY / "examples" / "cpp", single.directory / "example")
    options = [f"-DCMAKE_PREFIX_PATH={single.prefix}"]
    if "GPUSEAT_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text():
        options.append("-DCMAKE_CXX_FLAGS=-fsanitize=address,undefined")
    subprocess.run(["cmake", "-S", source, "-B", source / "build", *options], check=True)
    subprocess.run(["cmake", "--build", source / "build"], check=True)

    holder = single.occupy()
    job = single.spawn(source / "build" / "seated")
    assert "waiting for 1 GPU" in job.stderr.readline() and single.waiting() == [job.pid]
    holder.finish()
    assert job.line() == "CUDA's device 0 is GPU 0, Test Card"
    assert [seat["pid"] for seat in single.seats()] == [job.pid]
    job.kill()
    eventually(lambda: not single.seats())


def test_a_seats_life_and_refusals(make_lab):
    result = make_lab(cards(2)).call("use_library")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_it_exports_only_its_api(prefix):
    printed = subprocess.check_output(
        ["nm", "-DC", "--defined-only", prefix / "lib" / "libgpuseat.so"], text=True
    )
    assert printed and all("gpuseat::v1::" in line for line in printed.splitlines())

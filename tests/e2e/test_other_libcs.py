"""A program that runs without gpuseat runs with it, whatever its C library."""

import platform
import subprocess
from pathlib import Path

import pytest
from lab import BUILD
from libcs import SEATED, build_for_musl, build_for_old_glibc, old_glibc

SHIM = BUILD / "lib/gpuseat/libgpuseat-shim.so"


def symbols(library, kinds):
    listing = subprocess.check_output(["nm", "-D", library], text=True)
    rows = [line.split()[-2:] for line in listing.splitlines()]
    return {name.split("@")[0] for kind, name in rows if kind in kinds}


def assert_runs_in_its_seat(lab, program):
    job = lab.spawn("gpuseat", "run", "-m", "2G", program, env={"LD_BIND_NOW": "1"})
    assert [job.line() for _ in SEATED] == SEATED, job.stderr.read()
    [seat] = lab.seats()
    assert (seat["pids"], seat["cap"]) == ([job.pid], "hard")
    job.finish()
    assert job.stderr.read() == ""


def test_a_musl_program_runs_in_its_seat(single):
    build_for_musl(single.directory / "program")
    assert_runs_in_its_seat(single, single.directory / "program")


@pytest.mark.full
@pytest.mark.parametrize("flags", [[], ["-DWITH_DLSYM", "-ldl"]], ids=["libc alone", "with libdl"])
def test_a_program_of_an_old_glibc_runs_in_its_seat(single, flags):
    build_for_old_glibc(single.directory / "program", *flags)
    assert_runs_in_its_seat(single, single.directory / "program")


@pytest.mark.parametrize("libc", ["musl", pytest.param("glibc 2.17", marks=pytest.mark.full)])
def test_the_shim_asks_only_for_what_that_libc_has(libc):
    if libc == "musl":
        library = Path(f"/lib/ld-musl-{platform.machine()}.so.1")
    else:
        library = old_glibc() / "lib64/libc.so.6"
    # On AArch64 glibc's loader has the last.
    assert symbols(SHIM, "U") - symbols(library, "BDTVWi") - {"__stack_chk_guard"} == set()


def test_the_shim_needs_libc_alone_and_no_version_of_it():
    listing = subprocess.check_output(["readelf", "-d", SHIM], text=True)
    needed = [line.split()[-1] for line in listing.splitlines() if "(NEEDED)" in line]
    assert needed == ["[libc.so.6]"] and "VERNEED" not in listing and "PATH)" not in listing


@pytest.mark.full
@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has gcc -m32")
def test_a_32_bit_program_runs_and_is_told_that_it_has_no_cap(single, compile_c):
    result = single.gpuseat("run", "-m", "2G", compile_c("any_libc.c", "32-bit", "-m32"), "alone")
    assert (result.returncode, result.stdout) == (0, "alone unseated\n")
    assert "not enforced" in result.stderr and "is a 32-bit program" in result.stderr

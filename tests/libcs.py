"""Builds tests/programs/any_libc.c for C libraries other than this machine's."""

import subprocess

from lab import DEV_CACHE, PROGRAMS

SEATED = ["forked seated", "spawned seated", "parent seated"]


def old_glibc():
    """The root of glibc 2.17, which CentOS 7 has."""
    found = list((DEV_CACHE / "old-glibc").glob("*-conda-linux-gnu/sysroot"))
    assert found, "run scripts/test --full"
    return found[0]


def build_for_musl(output):
    command = ["musl-gcc", "-DWITH_DLSYM", PROGRAMS / "any_libc.c", "-o", output]
    subprocess.run(command, check=True)


def build_for_old_glibc(output, *flags, libraries=None):
    """`libraries` is where it will find that glibc when it runs."""
    root = old_glibc()
    libraries = libraries or root / "lib64"
    loader = next((root / "lib64").glob("ld-linux*")).name
    command = ["gcc", f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/lib64"]
    command += [f"-Wl,-rpath,{libraries},--disable-new-dtags,-I,{libraries}/{loader}"]
    subprocess.run([*command, PROGRAMS / "any_libc.c", *flags, "-o", output], check=True)

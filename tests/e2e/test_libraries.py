"""How the build gets its libraries for an ordinary user who has none of them."""

import http.server
import shutil
import tempfile
import threading
from pathlib import Path

import pytest
from bare import BareMachine

LIBRARIES = ["fmt", "json", "toml", "re2", "zlib"]
# Uses the libraries as gpuseat does, and compiles in seconds.
PROJECT = """
cmake_minimum_required(VERSION 3.18)
project(small CXX)
set(CMAKE_CXX_STANDARD 20)
include({source}/cmake/Dependencies.cmake)
add_executable(small small.cpp)
target_link_libraries(small PRIVATE dep_fmt dep_json dep_toml dep_re2 dep_zlib -static-libstdc++)
gpuseat_use_kept_libraries(small .)
install(TARGETS small DESTINATION .)
install(DIRECTORY ${{gpuseat_kept_libraries}} DESTINATION . OPTIONAL)
"""
PROGRAM = """
#include <re2/re2.h>
#include <zlib.h>
#include <cstdio>
#if __has_include(<fmt/format.h>) && __has_include(<nlohmann/json.hpp>) && \\
    __has_include(<toml++/toml.h>)
int main(int, char** words) {
  char text[99] = {};
  std::string word;
  gzread(gzopen(words[1], "r"), text, 98);
  RE2::PartialMatch(text, "project.(\\\\w+)", &word);
  std::puts(word.c_str());
}
#endif
"""


@pytest.fixture(scope="module")
def bare():
    with tempfile.TemporaryDirectory(prefix="gpuseat-bare-") as home:
        yield BareMachine(Path(home))


def build_small_program(bare, name, env=None):
    """Returns what CMake printed. The program must run once its build directory is gone."""
    project, build, installed = (bare.home / f"{name} {part}" for part in ("in", "build", "out"))
    project.mkdir()
    (project / "CMakeLists.txt").write_text(PROJECT.format(source=bare.source))
    (project / "small.cpp").write_text(PROGRAM)
    printed = bare.check("cmake", "-S", project, "-B", build, env=env)
    bare.check("cmake", "--build", build)
    bare.check("cmake", "--install", build, "--prefix", installed)
    shutil.rmtree(build)
    assert bare.check(installed / "small", project / "CMakeLists.txt") == "small\n"
    return printed


def download(bare, name, *libraries, env):
    command = [bare.python, "-m", "libraries", bare.home / name, *libraries]
    return bare.call(*command, env=env, cwd=bare.source / "packaging")


def test_they_come_from_the_distributions_mirror(bare):
    printed = build_small_program(bare, "apt", bare.no_conda_forge())
    assert all(f"Got {name} from apt" in printed for name in LIBRARIES), printed


def test_they_come_from_conda_forge_without_a_conda_program(bare):
    printed = build_small_program(bare, "conda-forge", bare.no_mirror())
    assert all(f"Got {name} from conda-forge" in printed for name in LIBRARIES), printed


# As on Fedora, the libraries are shared ones. They are this machine's, copied before it is bare.
RPMS = {
    "fmt-devel": "include/fmt",
    "json-devel": "include/nlohmann",
    "tomlplusplus-devel": "include/toml++",
    "re2-devel": "include/re2 lib/*/libre2.so",
    "re2": "lib/*/libre2.so.*",
    "zlib-devel": "include/zlib.h include/zconf.h lib/*/libz.so",
    "zlib": "lib/*/libz.so.*",
}


def make_dnf_repository(bare):
    """Returns the variables with which dnf has it, and no other."""
    top = bare.home / "rpm"
    bare.check("mkdir", top)
    spec = "Name: all\nVersion: 1\nRelease: 1\nSummary: -\nLicense: -\n%description\n"
    for name, patterns in RPMS.items():
        spec += f"%package -n {name}\nSummary: -\nAutoReqProv: no\n%description -n {name}\n"
        spec += f"%files -n {name}\n"
        for path in (path for pattern in patterns.split() for path in Path("/usr").glob(pattern)):
            inside = f"/usr/{'lib64' if path.name.startswith('lib') else 'include'}/{path.name}"
            (top / f"root{inside}").parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if path.is_dir() else shutil.copy)(path, top / f"root{inside}")
            spec += f"{inside}\n"
    (top / "all.spec").write_text(spec)
    bare.check(
        "rpmbuild",
        "-bb",
        f"-D_topdir {top}",
        "--noclean",
        f"--buildroot={top}/root",
        top / "all.spec",
    )
    bare.check("createrepo_c", top / "RPMS")
    options = f"--releasever=1 --repofrompath=test,{top}/RPMS --repo=test"
    (top / "dnf").write_text(f'#!/bin/sh\nexec /usr/bin/dnf {options} "$@"\n')
    (top / "dnf").chmod(0o755)
    return {"PATH": f"{top}:/usr/bin:/bin"} | bare.no_mirror() | bare.no_conda_forge()


@pytest.mark.full
def test_they_come_from_dnf_if_they_are_signed(bare):
    env = make_dnf_repository(bare)
    assert "is not signed" in download(bare, "unsigned", "fmt", env=env).stdout
    sign = """
    trap 'gpgconf --kill gpg-agent' EXIT
    gpg --batch --passphrase '' --quick-generate-key test rsa2048
    gpg --armor --export >key && rpmkeys --import key
    rpmsign --addsign -D '_gpg_name test' -D '__gpg /usr/bin/gpg' rpm/RPMS/*/*.rpm
    createrepo_c rpm/RPMS
    """
    bare.check("sh", "-ec", sign)
    printed = build_small_program(bare, "dnf", env)
    assert all(f"Got {name} from dnf" in printed for name in LIBRARIES), printed


@pytest.mark.full
def test_toml_comes_from_pypi_where_the_distribution_lacks_it(bare):
    result = download(bare, "pypi", "toml", env=bare.no_mirror() | bare.no_conda_forge())
    assert result.returncode == 0 and "Got toml from PyPI" in result.stdout, result.stdout


@pytest.mark.full
def test_a_conda_environments_own_are_used_and_outlast_it(bare):
    conda = bare.home / "conda"
    packages = ["fmt", "nlohmann_json", "tomlplusplus", "re2>=2025", "zlib"]
    create = [
        shutil.which("micromamba"),
        "create",
        "-qy",
        "--override-channels",
        "-c",
        "conda-forge",
    ]
    bare.check(*create, "--prefix", conda, *packages)
    assert "Got" not in build_small_program(bare, "own", {"CONDA_PREFIX": conda})
    shutil.rmtree(conda)
    assert bare.check(bare.home / "own out/small", bare.home / "own in/CMakeLists.txt") == "small\n"


def test_the_users_conda_mirror_and_proxy_are_used_and_a_wrong_file_is_refused(bare):
    asked = []

    class Proxy(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"something else")

    with http.server.HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{proxy.server_port}"
        settings = bare.home / "settings.yml"
        settings.write_text(
            f"custom_channels:\n  conda-forge: {address}/mirror\n"
            f"proxy_servers:\n  http: {address}\n"
        )
        result = download(bare, "wrong", "zlib", env=bare.no_mirror() | {"CONDARC": settings})
        proxy.shutdown()
    [path] = asked
    assert path.startswith(f"{address}/mirror/conda-forge/linux-"), (
        "only a proxy is sent a whole URL"
    )
    assert result.returncode == 1 and "SHA-256" in result.stdout
    assert list((bare.home / "wrong").iterdir()) == []


@pytest.mark.full
def test_pip_says_in_five_lines_what_to_install_where_nothing_can_be_reached(bare):
    env = bare.no_mirror() | bare.no_conda_forge()
    result = bare.call(bare.python, "-m", "pip", "install", f"git+{bare.source.as_uri()}", env=env)
    assert result.returncode == 1 and "[5 lines of output]" in result.stdout, result.stdout
    assert "apt install libfmt-dev" in result.stdout and "conda install" in result.stdout


def test_so_does_the_demo(bare):
    env = bare.no_mirror() | {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": ""}
    result = bare.call(bare.source / "scripts" / "demo", env=env)
    building, *advice = result.stdout.splitlines()
    assert result.returncode == 1 and len(advice) == 5, result.stdout
    assert "(fmt, json, toml, re2, zlib)" in advice[0] and "apt install libfmt-dev" in advice[1]

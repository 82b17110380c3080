"""The stand-ins' own declarations against NVIDIA's headers.

One program that prints sizes, offsets and values is compiled against each, and the outputs are
compared. Nothing links to NVIDIA's libraries.
"""

import re
import subprocess
import sysconfig
from pathlib import Path

import pytest
from sim.support import CACHE, ROOT, STAND_INS

SIM = ROOT / "sim"
CUDA_13 = Path(sysconfig.get_path("purelib"), "nvidia/cu13/include")

# A function's shape is its arguments' sizes. *4 points to four bytes, and *0 to who knows what.
SHAPES = """
#include <cstddef>
#include <cstdio>
template <typename T> void describe(T*) { std::printf(" %zu", sizeof(T)); }
template <typename T> void describe(T**) {
  if constexpr (requires { sizeof(T[1]); }) std::printf(" *%zu", sizeof(T));
  else std::printf(" *0");
}
template <typename R, typename... A> void shape(const char* name, R (*)(A...)) {
  std::printf("%s", name);
  (describe(static_cast<A*>(nullptr)), ...);
  std::puts("");
}
"""


@pytest.fixture
def run(tmp_path):
    def compile_and_run(headers, statements, directories, *options):
        includes = "".join(f'#include "{header}"\n' for header in headers)
        source = includes + SHAPES + "int main() {\n" + "\n".join(statements) + "\n}\n"
        flags = [f"-I{directory}" for directory in directories]
        flags += [*options, "-Wl,--unresolved-symbols=ignore-all"]
        command = ["c++", "-std=c++20", "-w", "-no-pie", *flags, "-xc++", "-", "-o", "program"]
        subprocess.run(command, input=source, text=True, check=True, cwd=tmp_path)
        lines = subprocess.check_output(tmp_path / "program", text=True).splitlines()
        return {line.split()[0]: line.split()[1:] for line in lines}

    return compile_and_run


def cuda_12():
    directories = sorted(CACHE.glob("torch/lib/python*/site-packages/nvidia/*/include"))
    assert directories, "run scripts/install-framework torch"
    return [*directories, CUDA_13]  # The older wheels lack crt/.


def show(expression):
    return f'std::printf("{expression} %ld\\n", long({expression}));'


def layout_statements(header):
    text = re.sub(r"union \{|\n  \};", "", (SIM / header).read_text())
    statements = [show(name) for name in re.findall(r"^  (\w+) = \w+,$", text, re.M)]
    for name, body in re.findall(r"^struct (\w+) \{(.*?)^\};", text, re.M | re.S):
        statements.append(show(f"sizeof({name})"))
        for field in re.findall(r"(\w+)(?:\[\d+\])?;", body):
            if not re.fullmatch(r"unused\d*|reserved", field):
                statements += [show(f"offsetof({name},{field})"), show(f"sizeof({name}::{field})")]
    return statements


def exports(library):
    listing = subprocess.check_output(["nm", "-D", "--defined-only", STAND_INS / library])
    return re.findall(r" T ((?:cu|nvml)\w+)", listing.decode())


def shape(name, pointer_type=None):
    return f'shape("{name}", {pointer_type or f"decltype(&{name})"}{{}});'


def sources(directory):
    return sorted((SIM / directory).glob("*.cpp"))


def assert_same_shapes(ours, theirs):
    def agree(one, other):
        return one == other or ("*0" in (one, other) and one[0] == other[0])

    assert ours.keys() == theirs.keys() != set()
    assert {
        name: (shape, theirs[name])
        for name, shape in ours.items()
        if len(shape) != len(theirs[name]) or not all(map(agree, shape, theirs[name]))
    } == {}


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("nvml", "nvml.h"), ("driver", "cuda.h"), ("runtime", "cuda_runtime_api.h")],
)
def test_constants_and_structs(run, ours, theirs):
    statements = layout_statements(f"{ours}/types.hpp")
    directories = cuda_12() if ours == "runtime" else [CUDA_13]
    assert len(statements) > 50
    assert run([f"{ours}/types.hpp"], statements, [SIM]) == run([theirs], statements, directories)


def test_nvml_functions(run):
    statements = [shape(name) for name in exports("libnvidia-ml.so.1")]
    ours = run(sources("nvml"), ["using namespace sim::nvml;", *statements], [SIM])
    theirs = run(["nvml.h"], statements, [CUDA_13], "-DNVML_NO_UNVERSIONED_FUNC_DEFS")
    assert_same_shapes(ours, theirs)


def test_driver_functions_and_the_versions_that_introduced_them(run):
    names = exports("libcuda.so.1")
    statements = [shape(name) for name in names] + [show(f"k_entry_{name}.since") for name in names]
    ours = run(sources("driver"), ["using namespace sim::driver;", *statements], [SIM])

    def typedef(name):
        (since,) = ours.pop(f"k_entry_{name}.since")
        suffix = name[-5:] if name.endswith(("_ptsz", "_ptds")) else ""
        return f"PFN_{name.split('_')[0]}_v{since}{suffix}"

    statements = [shape(name, typedef(name)) for name in names]
    theirs = run(["cudaTypedefs.h"], statements, [CUDA_13], "-D__CUDA_API_VERSION_INTERNAL")
    assert_same_shapes(ours, theirs)


def test_runtime_and_library_functions(run):
    libraries = ["libcudart.so", "libcublas.so", "libcublasLt.so", "libcudnn.so", "libcusolver.so"]
    statements = [shape(name) for library in libraries for name in exports(f"runtime/{library}")]
    files = [*sources("runtime"), *sorted(SIM.glob("libraries/cu*.cpp"))]
    using = "using namespace sim::runtime; using namespace sim::libraries;"
    headers = ["cuda_runtime_api.h", "cublasLt.h", "cudnn.h", "cusolverDn.h"]
    assert_same_shapes(run(files, [using, *statements], [SIM]), run(headers, statements, cuda_12()))

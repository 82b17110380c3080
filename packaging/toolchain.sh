# shellcheck shell=bash
# Sourced by scripts/release. It installs a compiler that needs only glibc 2.28, and points CMake
# at it.

architecture=$(uname -m)
platform=linux-${architecture/x86_64/64}
toolchain=${cache:?}/release-toolchain
pins=packaging/toolchain-$platform.txt

install_toolchain() {
  if ! command -v micromamba >/dev/null; then
    echo "scripts/release gets its compiler from conda-forge; put micromamba on PATH" >&2
    exit 1
  fi
  if [[ ! -f $pins ]]; then
    echo "scripts/release has no compiler for this machine; list its packages in $pins" >&2
    exit 1
  fi
  echo "Installing a compiler for glibc 2.28 into $toolchain" >&2
  rm -rf "$toolchain"
  local packages
  mapfile -t packages < <(grep -v '^#' "$pins")
  micromamba create --quiet --yes --prefix "$toolchain" --override-channels --channel conda-forge \
    --no-deps "${packages[@]}"
  # Otherwise every program would look for its libraries in this directory.
  sed -i 's/%{!static:-rpath [^}]*}//' "$toolchain"/lib/gcc/*/*/specs
  cp "$pins" "$toolchain/installed.txt"
}

cmp -s "$toolchain/installed.txt" "$pins" || install_toolchain

unset CFLAGS CPPFLAGS LDFLAGS CPATH LIBRARY_PATH
# The sysroot's headers are those of Linux 4.18. A kernel that lacks this call just refuses it.
export CXXFLAGS=-DSYS_close_range=436
export CC=$toolchain/bin/$architecture-conda-linux-gnu-gcc
export CXX=$toolchain/bin/$architecture-conda-linux-gnu-g++

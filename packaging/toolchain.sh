# shellcheck shell=bash
# Sourced by scripts/release. It installs a compiler and libraries that need only glibc 2.28, and
# points CMake at them.

architecture=$(uname -m)
platform=linux-${architecture/x86_64/64}
toolchain=${cache:?}/release-toolchain
# conda-forge's later builds of RE2 have no static library.
linked_packages=(fmt=10.2.1 nlohmann_json=3.11.3 re2=2020.06.01 tomlplusplus=3.3.0 zlib=1.3.1)
toolchain_packages=("gxx_impl_$platform=12.4" "sysroot_$platform=2.28" "${linked_packages[@]}")

# The texts are only in micromamba's cache of packages, which may be emptied later.
keep_licences() {
  local package name unpacked
  mkdir "$toolchain/licences"
  for package in "${linked_packages[@]}"; do
    name=${package%=*}
    unpacked=$(sed -n 's/^ *"extracted_package_dir": "\(.*\)",$/\1/p' \
      "$toolchain/conda-meta/${package/=/-}"-*.json)
    cat "$unpacked"/info/licenses/* >"$toolchain/licences/$name.txt"
  done
  cp "$toolchain/share/licenses/gcc/RUNTIME.LIBRARY.EXCEPTION" "$toolchain/licences/gcc-runtime.txt"
}

install_toolchain() {
  if ! command -v micromamba >/dev/null; then
    echo "scripts/release gets its compiler from conda-forge; put micromamba on PATH" >&2
    exit 1
  fi
  echo "Installing a compiler for glibc 2.28 into $toolchain" >&2
  rm -rf "$toolchain"
  micromamba create --quiet --yes --prefix "$toolchain" --override-channels --channel conda-forge \
    "${toolchain_packages[@]}"
  # Otherwise every program would look for its libraries in this directory.
  sed -i 's/%{!static:-rpath [^}]*}//' "$toolchain"/lib/gcc/*/*/specs
  keep_licences
  echo "${toolchain_packages[*]}" >"$toolchain/installed.txt"
}

cmp -s "$toolchain/installed.txt" <<<"${toolchain_packages[*]}" || install_toolchain

unset CFLAGS CPPFLAGS LDFLAGS CPATH LIBRARY_PATH PKG_CONFIG_PATH
# The sysroot's headers are those of Linux 4.18. A kernel that lacks this call just refuses it.
export CXXFLAGS=-DSYS_close_range=436
export CC=$toolchain/bin/$architecture-conda-linux-gnu-gcc
export CXX=$toolchain/bin/$architecture-conda-linux-gnu-g++
export CMAKE_PREFIX_PATH=$toolchain PKG_CONFIG_LIBDIR=$toolchain/lib/pkgconfig

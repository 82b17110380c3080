# shellcheck shell=bash
# Shared by the other scripts, which source it. It leaves them in the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

cache=${GPUSEAT_DEV_CACHE:-$HOME/.cache/gpuseat-dev}
tools=$cache/tools/bin
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

# Installs those of the named Debian packages that are missing.
need_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "Not Debian or Ubuntu: going on as if these were installed: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

need_build_packages() {
  need_packages g++ cmake make git ca-certificates libfmt-dev nlohmann-json3-dev \
    pkg-config libre2-dev zlib1g-dev
  # Ubuntu 22.04 lacks this one; CMake then fetches it.
  need_packages libtomlplusplus-dev || true
}

need_test_tools() {
  need_build_packages
  need_packages libgtest-dev python3-venv golang-go ccache \
    bash-completion bubblewrap fish man-db zsh
  if ! cmp -s requirements/tools.txt "$cache/tools/installed.txt"; then
    [[ -x $tools/pip ]] || python3 -m venv --clear "$cache/tools"
    "$tools/pip" install --quiet --requirement requirements/tools.txt
    cp requirements/tools.txt "$cache/tools/installed.txt"
  fi
}

need_lint_tools() {
  need_test_tools
  need_packages clang-format clang-tidy shellcheck
}

# build DIRECTORY [CMAKE OPTION...]
build() {
  local directory=$1
  shift
  echo "Building in $directory/" >&2
  cmake -S . -B "$directory" --log-level=WARNING -DGPUSEAT_PRECOMPILE=ON "$@" >/dev/null
  cmake --build "$directory" --parallel "$jobs" >/dev/null
}

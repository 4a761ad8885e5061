# shellcheck shell=bash
# Sourced by the other scripts. Each need_* function returns at once when its part is already there.
# Debian packages go into the system; everything else goes into .deps/, where cmake/TestTools.cmake looks.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
mkdir -p .deps
deps=$(realpath .deps)

say() { printf '== %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }
have() { command -v "$1" >/dev/null; }

# Sets `architecture` from a leading `--arch NAME`, and `taken` to the number of arguments that this used.
# shellcheck disable=SC2034  # The caller reads both.
take_architecture() {
  architecture=$(uname -m) taken=0
  [[ ${1:-} == --arch ]] || return 0
  [[ ${2:-} == aarch64 || ${2:-} == "$architecture" ]] || die "--arch takes aarch64 or this machine's $architecture"
  architecture=$2 taken=2
}

need_apt() {
  if ! have apt-get; then
    say "No apt-get here; assuming the equivalents of: $*"
    return
  fi
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    have sudo || die "as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

need_build_packages() {
  local packages
  mapfile -t packages <scripts/requirements/debian-build.txt
  need_apt "${packages[@]}"
}

# A list is copied into .deps/ only once it is installed, so an interrupted or outdated install is done again.
# $2 may name another folder for the copy.
is_installed() { cmp -s "scripts/requirements/$1.txt" "${2:-$deps}/$1.txt"; }
mark_installed() { cp "scripts/requirements/$1.txt" "${2:-$deps}/$1.txt"; }

need_venv() {
  [[ -x $deps/venv/bin/pip ]] && return
  python3 -c 'import ensurepip' 2>/dev/null || need_apt python3-venv ca-certificates
  python3 -m venv "$deps/venv"
}

# Installs scripts/requirements/$1.txt; further arguments go to pip.
need_pip() {
  is_installed "$1" && return
  need_venv
  say "Fetching the pip packages in scripts/requirements/$1.txt"
  "$deps/venv/bin/pip" install --quiet --requirement "scripts/requirements/$1.txt" "${@:2}"
  mark_installed "$1"
}

need_nvidia_pip() { need_pip "$1" --no-deps --no-compile --upgrade --target "$deps/$1"; }

# Makes a toolkit of NVIDIA's pip packages in the folder $1. They lack the names that nvcc and the linker look for.
link_toolkit() {
  ln -sfn lib "$1/lib64"
  local library
  for library in "$1"/lib/*.so.*; do
    ln -sf "${library##*/}" "${library%.so.*}.so"
  done
}

need_pip_toolkit() {
  need_nvidia_pip cuda13
  pip_toolkit=$deps/cuda13/nvidia/cu13
  link_toolkit "$pip_toolkit"
}

has_complete_cuda13() {
  have nvcc && [[ $(nvcc --version) == *'release 13.'* ]] || return 1
  local toolkit file
  toolkit=$(nvcc --dryrun -E -x cu /dev/null 2>&1 | sed -n 's/^#\$ TOP=//p')
  for file in include/{cuda,cuda_runtime,cupti,nvrtc,nvJitLink}.h lib64/lib{cudart,cupti,nvrtc,nvJitLink}.so; do
    [[ -e $toolkit/$file ]] || return 1
  done
}

conda_command() { command -v micromamba || command -v mamba || command -v conda; }

# Creates the environment .deps/$1 anew from conda-forge; further arguments name its packages.
conda_create() {
  say "Fetching $1 from conda-forge"
  rm -rf "${deps:?}/$1"
  "$(conda_command)" create --quiet --yes --prefix "$deps/$1" --override-channels --channel conda-forge "${@:2}" >/dev/null
}

need_pythons() {
  if ! conda_command >/dev/null; then
    say "No micromamba, mamba or conda on PATH: Python stacks are tested only on the versions installed here"
    return
  fi
  local version
  for version in 3.{9..15}; do
    [[ -x $deps/python$version/bin/python$version ]] || conda_create "python$version" "python=$version"
  done
}

# Installs scripts/requirements/$1.txt as the environment .deps/$1.
need_conda() {
  is_installed "$1" && [[ -d $deps/$1 ]] && return
  conda_command >/dev/null || die "the glibc 2.17 toolchain comes from conda-forge: put micromamba, mamba or conda on PATH"
  conda_create "$1" --file "scripts/requirements/$1.txt"
  mark_installed "$1"
}

need_test_tools() {
  need_build_packages
  need_apt fish git groff-base libgtest-dev libgmock-dev libjemalloc2 valgrind zsh
  have go || need_apt golang-go
  have javac || need_apt default-jdk-headless
  have mpirun || need_apt openmpi-bin
  # Ubuntu's package only installs a snap, which containers cannot run.
  if ! have chromium && grep -qsx ID=debian /etc/os-release; then need_apt chromium; fi
  has_complete_cuda13 || need_pip_toolkit
  need_nvidia_pip cudart11
  need_nvidia_pip cudart12
  need_nvidia_pip cuobjdump
  need_nvidia_pip curand
  need_pip onnxruntime --no-deps --no-compile --upgrade --target "$deps/onnxruntime"
  need_pip python-tools --upgrade --target "$deps/python-tools"
  need_pip test
  need_pythons
}

# Configures and builds the folder $1; further arguments go to CMake. $targets may name the only ones to build.
build() {
  local generator=(-G Ninja) wanted
  read -ra wanted <<<"${targets:-all}"
  [[ -e $1/CMakeCache.txt ]] && generator=()
  say "Building in $1/"
  cmake -S . -B "$1" "${generator[@]}" --log-level=NOTICE -DCUDATRACE_UNITY=ON "${@:2}"
  cmake --build "$1" --parallel "$(nproc)" --target "${wanted[@]}"
}

# Builds build-test/ under the sanitizers in $SANITIZE, if any. In CI a missing tool is an error; elsewhere its tests skip.
build_suite() {
  local require_tools=OFF
  [[ ${CI:-} == true ]] && require_tools=ON
  build build-test -DCUDATRACE_TESTS=ON -DCUDATRACE_QUICK_BUILD=ON -DCUDATRACE_SANITIZE="${SANITIZE:-}" \
    -DCUDATRACE_REQUIRE_TOOLS=$require_tools
}

ctest_options=(--parallel "$(nproc)" --output-on-failure --no-tests=error --timeout 600)

run_suite() { ctest --test-dir build-test "${ctest_options[@]}" "$@"; }

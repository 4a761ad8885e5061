#!/usr/bin/env bash
# Installs what the tests need, builds them in build-test/ and runs them. Arguments go to ctest.
#
# With `--arch aarch64` first, it cross-builds the shim into build-aarch64/ and runs its core tests under qemu-user. The
# native command reads the traces, unless `--cross-all` follows: then the command and the tests are emulated too.
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

take_architecture "$@"
shift "$taken"

need_test_tools
if [[ $architecture == "$(uname -m)" ]]; then
  build_suite
  run_suite "$@"
  exit
fi

need_aarch64_sysroot
need_pip cudart13-aarch64 --no-deps --no-compile --upgrade --only-binary :all: --platform manylinux2014_aarch64 \
  --target "$deps/cudart13-aarch64"
native=$PWD/build-test
if [[ ${1:-} == --cross-all ]]; then
  native=
  shift
else
  targets="cudatrace shim_test cupti_test" build_suite
fi
targets=emulated_programs build build-aarch64 --toolchain "$PWD/cmake/arch/cross_aarch64.cmake" -DCUDATRACE_TESTS=ON \
  -DCUDATRACE_QUICK_BUILD=ON -DCUDATRACE_NATIVE_BUILD="$native" -DCUDATRACE_CUDART11=OFF -DCUDATRACE_CUDART12=OFF \
  -DCUDATRACE_CUDA_LIB="$deps/cudart13-aarch64/nvidia/cu13/lib"
suite=build-aarch64 run_suite --tests-regex '^emulated\.' "$@"

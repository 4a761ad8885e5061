#!/usr/bin/env bash
# Installs what the tests need, builds them in build-test/ and runs them. Arguments go to ctest.
#
# `--arch aarch64` first, on another processor, builds them in build-aarch64/ and runs them in an emulated machine.
# With `--core` after it, only the shim's core runs, under qemu-user, and this machine's build reads its traces.
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"
# shellcheck source=scripts/aarch64.sh
source scripts/aarch64.sh

take_architecture "$@"
shift "$taken"

need_test_tools
if [[ $architecture == "$(uname -m)" ]]; then
  build_suite
  run_suite "$@"
elif [[ ${1:-} == --core ]]; then
  targets="cudatrace shim_test cupti_test" build_suite
  cross_build_core
  ctest --test-dir build-aarch64-core "${ctest_options[@]}" --tests-regex '^emulated\.' "${@:2}"
else
  need_aarch64_machine
  cross_build_suite build-aarch64 -C tests/arch/machine_tools.cmake
  run_in_aarch64_machine ctest --test-dir build-aarch64 "${ctest_options[@]}" --timeout 3600 "$@"
fi

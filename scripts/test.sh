#!/usr/bin/env bash
# Installs what the tests need, builds them in build-test/ and runs them. Arguments go to ctest.
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

need_test_tools
build_suite
run_suite "$@"

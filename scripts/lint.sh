#!/usr/bin/env bash
# Runs every formatter check and linter, and reports all that fail. clang-tidy reads the build in build-test/, and
# the code for aarch64 from build-aarch64-core/.
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"
# shellcheck source=scripts/aarch64.sh
source scripts/aarch64.sh

need_test_tools
need_apt shellcheck
need_pip lint
# clang-tidy needs the generated headers.
build_suite
export PATH=$deps/venv/bin:$PATH

failed=()

# Runs the command $1 on the files that match the further arguments.
lint() {
  local command
  read -ra command <<<"$1"
  say "$1"
  git ls-files -z --cached --others --exclude-standard -- "${@:2}" | xargs -0 --no-run-if-empty "${command[@]}" ||
    failed+=("$1")
}

# A unit is a whole folder of the analyzer or of the tests, so the headers that they share are parsed once.
# fmt before 11 checks format strings in a way that this clang refuses; g++ has already checked them.
# The flags that only g++ knows are taken out, and the shim's ThreadSanitizer build repeats its sources.
# It takes the units of the build folder $1 that match $2.
tidy() {
  say "clang-tidy in $1"
  mkdir -p "$1/tidy"
  sed 's/ -fno-tree-loop-distribute-patterns//; s/ -fsanitize=[a-z,]*//' "$1/compile_commands.json" >"$1/tidy/compile_commands.json"
  python -c 'import json, sys; print(*{unit["file"] for unit in json.load(sys.stdin)}, sep="\n")' \
    <"$1/compile_commands.json" | grep -E "$2" | grep -v shim_tsan | sort |
    xargs -d '\n' -n 1 -P "$(nproc)" clang-tidy -p "$1/tidy" --quiet --config-file=.clang-tidy \
      --extra-arg=-DFMT_CONSTEVAL= --extra-arg=-Wno-unknown-warning-option || failed+=("clang-tidy in $1")
}

lint "clang-format --dry-run --Werror" '*.c' '*.cpp' '*.cu' '*.cuh' '*.h'
lint "ruff check" '*.py'
lint "ruff format --check" '*.py'
lint "mypy --strict" '*.py' ':!tests/'
lint "shellcheck --external-sources" '*.sh' .ci/run
tidy build-test '\.(c|cpp|cxx)$'
if [[ $(uname -m) != aarch64 ]]; then
  cross_build_core
  tidy build-aarch64-core 'unity_attach_arch|shim\.dir/Unity'
fi

((${#failed[@]} == 0)) || die "failed: $(printf '[%s] ' "${failed[@]}")"

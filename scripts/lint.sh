#!/usr/bin/env bash
# Runs every formatter check and linter, and reports all that fail. clang-tidy reads the build in build-test/.
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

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
tidy() {
  say clang-tidy
  mkdir -p build-test/tidy
  sed 's/ -fno-tree-loop-distribute-patterns//; s/ -fsanitize=[a-z,]*//' build-test/compile_commands.json \
    >build-test/tidy/compile_commands.json
  python -c 'import json, sys; print(*{unit["file"] for unit in json.load(sys.stdin)}, sep="\n")' \
    <build-test/compile_commands.json | grep -E '\.(c|cpp|cxx)$' | grep -v shim_tsan | sort |
    xargs -d '\n' -n 1 -P "$(nproc)" clang-tidy -p build-test/tidy --quiet --config-file=.clang-tidy \
      --extra-arg=-DFMT_CONSTEVAL= --extra-arg=-Wno-unknown-warning-option || failed+=(clang-tidy)
}

lint "clang-format --dry-run --Werror" '*.c' '*.cpp' '*.cu' '*.cuh' '*.h'
lint "ruff check" '*.py'
lint "ruff format --check" '*.py'
lint "mypy --strict" '*.py' ':!tests/'
lint "shellcheck --external-sources" '*.sh' .ci/run
tidy

((${#failed[@]} == 0)) || die "failed: $(printf '[%s] ' "${failed[@]}")"

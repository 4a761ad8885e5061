#!/usr/bin/env bash
# Installs what the build needs, builds cudatrace in build/ and shows a diagnosis.
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

# Prints the first target of nvcc $1 that no GPU among the capabilities $2 can run: a cubin never crosses a major version.
foreign_architecture() {
  local architecture number
  for architecture in $("$1" --list-gpu-code); do
    number=${architecture//[!0-9]/}
    if ! grep -q "^$((number / 10))\." <<<"$2"; then
      echo "$number"
      return
    fi
  done
  die "every architecture that $1 knows runs on a GPU of this machine"
}

# Status 1 is the expected end: the program fails, and the report finds an error.
diagnose() {
  local status=0
  say "build/bin/cudatrace $*"
  build/bin/cudatrace "$@" || status=$?
  ((status == 1)) || die "cudatrace ended with status $status, not with a diagnosis"
}

show_live() {
  local nvcc=nvcc number
  if ! have nvcc; then
    need_pip_toolkit
    nvcc=$pip_toolkit/bin/nvcc
  fi
  number=$(foreign_architecture "$nvcc" "$1")
  "$nvcc" -g -Wno-deprecated-gpu-targets -gencode "arch=compute_$number,code=sm_$number" \
    examples/wrong_gpu.cu -o build/wrong_gpu
  say "Live, on this machine's GPU: examples/wrong_gpu.cu, built for sm_$number alone"
  CUDATRACE_OUTPUT=build/demo-trace diagnose run -- build/wrong_gpu
}

show_recorded() {
  say "No GPU was found, so this is a trace of examples/wrong_gpu.cu that was recorded on one"
  diagnose report examples/wrong_gpu.zip
}

need_build_packages
build build

if capabilities=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null) && [[ $capabilities ]]; then
  show_live "$capabilities"
else
  show_recorded
fi

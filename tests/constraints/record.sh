#!/bin/bash
# Runs the pairs on a GPU, and replaces pairs.zip and pairs.tsv beside this script with what it recorded.
# usage: record.sh PREFIX, which holds cudatrace's bin/ and lib/. It needs CUDA 13 with its libraries, and cuDNN 9.
# CXXFLAGS can name further folders of headers and libraries.
set -euo pipefail
prefix=$(realpath "${1:?usage: record.sh PREFIX}")
here=$(dirname "$(realpath "$0")")
toolkit=${CUDA_HOME:-/usr/local/cuda}
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

# shellcheck disable=SC2086 # The flags are several words.
g++ -std=c++20 -s -I "$here/../.." -isystem "$toolkit/include" -Wno-deprecated-declarations -Wno-int-to-pointer-cast ${CXXFLAGS:-} \
  "$here/main.cpp" "$here/pairs.cpp" -o pairs -L "$toolkit/lib64" -L "$toolkit/lib64/stubs" \
  -lcuda -lcudart -lcublas -lcusolver -lcusparse -lcufft -lcurand -l:libcudnn.so.9
CUDATRACE_QUIET=1 CUDATRACE_OUTPUT=trace LD_PRELOAD=$prefix/lib/libcudatrace.so ./pairs pairs.tsv >/dev/null
"$prefix/bin/cudatrace" bundle trace -o "$here/pairs.zip"
sort -n -k3 -k4 pairs.tsv >"$here/pairs.tsv"

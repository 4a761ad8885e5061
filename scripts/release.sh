#!/usr/bin/env bash
# Builds the tarball and the wheel for glibc 2.17 and later into dist/. Needs micromamba, mamba or conda, and no root.
# With `--arch aarch64` first, or on an Arm machine, it builds those for aarch64, which also needs apt-get.
# Other arguments go to CMake.
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"
# shellcheck source=scripts/aarch64.sh
source scripts/aarch64.sh

take_architecture "$@"
shift "$taken"

# These would let the host's headers and libraries in.
unset CFLAGS CXXFLAGS LDFLAGS CPATH LIBRARY_PATH
if [[ $architecture == aarch64 ]]; then
  need_aarch64_toolchain
  folder=build-release-aarch64 environments=("$deps"/{toolchain,release-libraries}-aarch64)
else
  need_conda toolchain
  export PATH=$deps/toolchain/bin:$PATH
  folder=build-release environments=("$deps/toolchain")
fi

build $folder --toolchain "$PWD/scripts/packaging/toolchain.cmake" -DCUDATRACE_ARCHITECTURE="$architecture" \
  -DCUDATRACE_QUICK_BUILD=OFF "$@"
rm -rf $folder/prefix dist/*"$architecture".*
cmake --install $folder --prefix $folder/prefix --strip >/dev/null
python scripts/packaging/release.py "$architecture" $folder/prefix dist "${environments[@]}"
du -h dist/*

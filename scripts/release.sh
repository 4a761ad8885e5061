#!/usr/bin/env bash
# Builds the tarball and the wheel for glibc 2.17 and later into dist/. Needs micromamba, mamba or conda, and no root.
# With `--arch aarch64` first, or on an Arm machine, it builds those for aarch64 and glibc 2.35, on Debian 12.
# Other arguments go to CMake.
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

take_architecture "$@"
shift "$taken"

if [[ $architecture == aarch64 ]]; then
  need_build_packages
  need_aarch64_sysroot
  need_pip wheel
  export PATH=$deps/venv/bin:$PATH
  folder=build-release-aarch64 libraries=$deps/aarch64 toolchain=toolchain_aarch64.cmake
else
  need_toolchain
  export PATH=$deps/toolchain/bin:$PATH
  folder=build-release libraries=$deps/toolchain toolchain=toolchain.cmake
fi
# These would let the host's headers and libraries in.
unset CFLAGS CXXFLAGS LDFLAGS CPATH LIBRARY_PATH

build $folder --toolchain "$PWD/scripts/packaging/$toolchain" -DCUDATRACE_QUICK_BUILD=OFF "$@"
rm -rf $folder/prefix dist/*"$architecture".*
cmake --install $folder --prefix $folder/prefix --strip >/dev/null
python scripts/packaging/release.py "$architecture" "$libraries" $folder/prefix dist
du -h dist/*

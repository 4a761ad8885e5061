# shellcheck shell=bash
# Sourced after setup.sh, to build for aarch64, and to run the result under qemu on another processor.

arm=${deps:?}/aarch64

# Sets `apt` to an apt-get for arm64 that keeps its lists and downloads in the new folder `state`, which leaves the
# system's own packages and architectures alone. The arguments are more of its options.
open_private_apt() {
  have apt-get || die "a build for aarch64 takes some of its parts from Debian's packages, and needs apt-get"
  state=$(mktemp -d)
  mkdir -p "$state/lists/partial" "$state/archives/partial"
  touch "$state/status"
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
    -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state" "$@")
  "${apt[@]}" update
}

# Unpacks Debian's arm64 packages into .deps/aarch64/$1. The arguments name their lists in scripts/requirements/.
need_debian_arm64() {
  local root=$arm/$1 list packages package link state apt
  mapfile -t packages < <(for list; do cat "scripts/requirements/$list.txt"; done)
  [[ $(cat "$root/packages" 2>/dev/null) == "${packages[*]}" ]] && return
  say "Fetching the arm64 packages in scripts/requirements/$1.txt"
  open_private_apt
  "${apt[@]}" install --download-only --no-install-recommends "${packages[@]}" >/dev/null
  rm -rf "$root"
  mkdir -p "$root"
  for package in "$state"/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
  rm -rf "$state"
  while read -r link; do
    ln -sfn "$(realpath --canonicalize-missing --no-symlinks --relative-to "${link%/*}" "$root$(readlink "$link")")" "$link"
  done < <(find "$root" -type l -lname '/*')
  # An emulated Python would compile its library anew in every process.
  /usr/bin/python3 -m compileall -qq -j 0 "$root"/usr/lib/python3.*/ || true
  echo "${packages[*]}" >"$root/packages"
}

need_aarch64_libraries() {
  need_apt g++-aarch64-linux-gnu qemu-user-static
  need_debian_arm64 arm64-libraries
}

# Unpacks the system's source package $1 into the folder $2, without its patches.
fetch_debian_source() {
  local state apt sources
  sources=$(mktemp --suffix=.list)
  # shellcheck disable=SC2016  # apt-get fills these in.
  apt-get indextargets --no-release-info --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' 'Component: main' \
    "Release: $(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" | sort -u >"$sources"
  open_private_apt -o Dir::Etc::SourceList="$sources" -o Dir::Etc::SourceParts=-
  (cd "$state" && "${apt[@]}" source --download-only "$1" >/dev/null)
  tar xf "$state/$1"_*.orig.tar.*[^c] --strip-components=1 -C "$2"
  rm -rf "$state" "$sources"
}

# Debian's build of elfutils needs glibc 2.34, so the release has its own.
need_aarch64_toolchain() {
  [[ $(uname -m) == aarch64 ]] || need_apt qemu-user-static
  need_conda toolchain-aarch64
  export PATH=$deps/toolchain-aarch64/bin:$PATH
  CONDA_SUBDIR=linux-aarch64 CONDA_OVERRIDE_GLIBC=2.17 need_conda release-libraries-aarch64
  local libraries=$deps/release-libraries-aarch64 triple=aarch64-conda-linux-gnu source part
  local record=$libraries/conda-meta/elfutils.json
  [[ -e $record ]] && return
  need_apt m4 make
  say "Building elfutils for aarch64"
  source=$(mktemp -d)
  fetch_debian_source elfutils "$source"
  (
    cd "$source" || exit
    ./configure --quiet --host=$triple --prefix="$libraries" --disable-{debuginfod,libdebuginfod,nls} \
      CFLAGS="-O2 -w -I$libraries/include" LDFLAGS="-L$libraries/lib -Wl,-rpath-link,$libraries/lib"
    for part in lib libelf libcpu backends libebl libdwelf libdwfl libdw config; do
      make -s -C $part -j "$(nproc)" install
    done
    make -s install-pkgincludeHEADERS
  ) >/dev/null
  install -D -t "$libraries/elfutils/info/licenses" "$source"/COPYING*
  # release.py takes each library's licence from its conda record.
  cat >"$record" <<END
{"name": "elfutils", "version": "$(sed -n 's/^VERSION = //p' "$source/Makefile")", "license": "LGPL-3.0-or-later",
 "files": ["lib/libdw.so.1"], "extracted_package_dir": "$libraries/elfutils"}
END
  rm -rf "$source"
}

# Installs the aarch64 wheels of scripts/requirements/$1.txt into .deps/aarch64/$1; further arguments go to pip.
need_aarch64_pip() {
  is_installed "$1" "$arm" && return
  need_venv
  say "Fetching the aarch64 wheels in scripts/requirements/$1.txt"
  "$deps/venv/bin/pip" install --quiet --requirement "scripts/requirements/$1.txt" --upgrade --target "$arm/$1" \
    --only-binary :all: --platform=manylinux{2014,_2_25,_2_27,_2_28}_aarch64 "${@:2}"
  mark_installed "$1" "$arm"
}

# Debian's own kernels have pages of 4 KiB, and need modules to reach the host's files.
need_aarch64_kernel() {
  cmp -s tests/arch/kernel.config "$arm/kernel.config" && return
  need_apt bc bison flex linux-source make
  say "Building a kernel for the emulated machine"
  local source sources=(/usr/src/linux-source-*.tar.xz)
  source=$(mktemp -d)
  tar xf "${sources[-1]}" --strip-components=1 -C "$source"
  make -s -C "$source" -j "$(nproc)" ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu- \
    KCONFIG_ALLCONFIG="$PWD/tests/arch/kernel.config" allnoconfig Image
  cp "$source/arch/arm64/boot/Image" "$arm/kernel"
  rm -rf "$source"
  cp tests/arch/kernel.config "$arm"
}

need_aarch64_machine() {
  need_aarch64_libraries
  need_apt qemu-system-arm
  need_debian_arm64 arm64-programs arm64-libraries
  need_aarch64_kernel
  local list
  for list in cuda13 cudart11 cudart12 cuobjdump curand onnxruntime; do need_aarch64_pip $list --no-deps; done
  link_toolkit "$arm/cuda13/nvidia/cu13"
  need_aarch64_pip python-tools
  need_aarch64_pip test
}

# Runs a command in an emulated Arm machine that has no network. It sees the checkout and .deps/ at their own paths.
run_in_aarch64_machine() {
  local root=$arm/arm64-programs job status
  mkdir -p "$root"/{dev,proc,sys,tmp,job} "$root$PWD" "$root$deps"
  job=$(mktemp -d)
  declare -p PWD deps >"$job/places"
  printf '%q ' "$@" >"$job/command"
  cp tests/arch/machine_init.sh "$root/init"
  ln -sf mawk "$root/usr/bin/awk"
  local share shares=()
  for share in "root:$root" "checkout:$PWD" "deps:$deps" "job:$job"; do
    shares+=(-fsdev "local,id=${share%%:*},path=${share#*:},security_model=none,multidevs=remap"
      -device "virtio-9p-device,fsdev=${share%%:*},mount_tag=${share%%:*}")
  done
  # The signatures of qemu's own algorithm are several times cheaper than the architecture's.
  qemu-system-aarch64 -machine virt -cpu max,pauth-impdef=on,sve-max-vq=1,sme=off -smp "$(nproc)" -m 6G -nic none -no-reboot \
    -display none -monitor none -serial stdio "${shares[@]}" -kernel "$arm/kernel" </dev/null \
    -append "root=root rootfstype=9p rootflags=trans=virtio,cache=loose,msize=512000 init=/init quiet panic=-1"
  status=$(cat "$job/status") || die "the emulated machine stopped before its command ended"
  rm -rf "$job"
  return "$status"
}

# Configures and builds the folder $1 for aarch64; further arguments go to CMake.
cross_build_suite() {
  GOARCH=arm64 build "$1" --toolchain "$PWD/cmake/arch/cross_aarch64.cmake" -DCUDATRACE_TESTS=ON "${@:2}"
}

cross_build_core() {
  need_aarch64_libraries
  need_aarch64_pip cudart13 --no-deps
  targets=emulated_programs cross_build_suite build-aarch64-core -C tests/arch/core_tools.cmake
}

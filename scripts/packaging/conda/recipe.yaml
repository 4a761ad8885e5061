# rattler-build build --recipe scripts/packaging/conda --channel conda-forge
package:
  name: cudatrace
  version: 0.1.0

source:
  path: ../../..

build:
  script:
    # The <elf.h> of glibc 2.17 predates these.
    - export CXXFLAGS="$CXXFLAGS -DEM_CUDA=190 -DEM_AMDGPU=224"
    - export CMAKE_BUILD_PARALLEL_LEVEL=$CPU_COUNT
    - $PYTHON -m pip install --no-deps --no-build-isolation --verbose .
    - patchelf --force-rpath --set-rpath '$ORIGIN/../lib' "$PREFIX/bin/cudatrace"
    # These are loaded into programs from outside the environment, and must not bring its libraries along.
    - for library in "$PREFIX"/lib/libcudatrace.so "$PREFIX"/lib/cudatrace/*.so; do patchelf --remove-rpath "$library"; done
  python:
    version_independent: true
  dynamic_linking:
    binary_relocation: false

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ compiler('cxx') }}
    - ${{ stdlib('c') }}
    - cmake >=3.22
    - ninja
    - patchelf
    - pkg-config
  host:
    - cli11 2.*
    - elfutils
    - fmt 9.1.*
    - libarchive
    - liblzma-devel
    - if: x86_64
      then: libunwind 1.8.*
    - lz4-c
    - nlohmann_json 3.*
    - pip
    - python 3.12.*
    - wheel >=0.40
    - xxhash
    - zlib
    - zstd
  run:
    - python >=3.9
  ignore_run_exports:
    # The package has its own copy of the first, under another name, and compiles the second in.
    from_package:
      - libunwind
      - xxhash
    by_name:
      - python_abi

tests:
  - script:
      - cudatrace explain driver-missing
      - cudatrace run -- true
      - python -c "import cudatrace"

about:
  summary: Records what a program asks of CUDA and explains why it failed
  license: Apache-2.0
  license_file: LICENSE

#!/usr/bin/env python3
"""Rewrites the tables in shim/api/ from the headers of CUDA toolkits and NVIDIA's libraries.

Each folder holds the pip packages of one major version of CUDA, oldest first. docs/contributing.md says how to fill
them, and what a row holds.
"""

import argparse
import contextlib
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from clang import cindex  # type: ignore[import-not-found]
from clang.cindex import Cursor, CursorKind, Type, TypeKind  # type: ignore[import-not-found]

DRIVER_HEADERS = ["cuda.h", "cudaProfiler.h", "cudaGL.h", "cudaEGL.h", "cudaVDPAU.h"]
RUNTIME_HEADERS = ["cuda_runtime_api.h", "cuda_profiler_api.h", "cuda_gl_interop.h", "cuda_vdpau_interop.h"]

# Of the compilers, only what gives them input, runs them and ends them. The shim asks for their logs itself.
COMPILERS = {"nvrtc": "nvrtc", "nvjitlink": "nvJitLink"}
COMPILER_CALLS = re.compile(r"nvrtc(Create|Compile|Destroy)Program|nvJitLink(Create|AddData|AddFile|Complete|Destroy)")
ALIAS = re.compile(r"^__|_\d+_\d+$")  # nvJitLink has __NAME_MAJOR_MINOR for each release up to its own

# The name of each library's file, and its headers.
LIBRARIES = {
    "nccl": ("nccl", ["nccl.h"]),
    "cublas": ("cublas", ["cublas_v2.h", "cublasXt.h"]),
    "cublaslt": ("cublasLt", ["cublasLt.h"]),
    "cudnn": ("cudnn", ["cudnn.h"]),
    "cufft": ("cufft", ["cufft.h", "cufftXt.h"]),
    "cusolver": ("cusolver", ["cusolverDn.h", "cusolverSp.h"]),
    "cusparse": ("cusparse", ["cusparse.h"]),
    "curand": ("curand", ["curand.h"]),
}
# A program that only asks for a library's version has not asked for CUDA, and should leave no trace.
LEFT_ALONE = re.compile(r"\w+Get(Version|Property)(_v2)?")
# These return no status, but the shim must see the program call them.
WITHOUT_STATUS = ("cudnnGetLastErrorString",)

# The graphics headers are only needed for these names.
PRELUDE = """
typedef unsigned GLuint, GLenum, VdpDevice, VdpVideoSurface, VdpOutputSurface;
typedef int EGLint, VdpGetProcAddress(VdpDevice, unsigned, void**);
typedef void *EGLImageKHR, *EGLStreamKHR, *EGLSyncKHR;
"""
EMPTY_HEADERS = ["GL/gl.h", "EGL/egl.h", "EGL/eglext.h", "vdpau/vdpau.h"]

# What nvcc's generated code calls. No header that a host compiler can read declares these.
GENERATED_CALLS = """
extern "C" {
void** __cudaRegisterFatBinary(void* fatCubin);
void __cudaUnregisterFatBinary(void** fatCubinHandle);
void __cudaRegisterFunction(void** fatCubinHandle, const void* func, void* deviceFun, const char* deviceName,
                            int thread_limit, void* tid, void* bid, void* bDim, void* gDim, void* wSize);
cudaError_t __cudaGetKernel(struct CUkern_st** kernel, const void* func);
#define LAUNCH (struct CUkern_st* kernel, dim3 gridDim, dim3 blockDim, void** args, size_t sharedMem, \
                cudaStream_t stream)
cudaError_t __cudaLaunchKernel LAUNCH;
cudaError_t __cudaLaunchKernel_ptsz LAUNCH;
}
"""

# A pointer to one of these is known to point to exactly one, so the shim may read it when the call has succeeded.
READ_STRUCTS = re.compile(
    r"CUlaunchConfig|cudaLaunchConfig|CUDA_MEMCPY|cudaMemcpy3D(Peer)?Parms|CUDA_KERNEL_NODE_PARAMS|cudaKernelNodeParams"
    r"|CUDA_MEMSET_NODE_PARAMS|CUDA_ARRAY(3D)?_DESCRIPTOR|CUmemAllocationProp|CUDA_EXTERNAL_MEMORY_BUFFER_DESC"
)
INPUT_ARRAYS = re.compile(r"kernelParams|extra|args|.*[oO]ptionValues|.*[oO]ptionsValues|fatCubinHandle")
COUNTERS = ("_MAX", "_NUM_OPTIONS", "ncclNumResults")  # These end an enumeration, and are none of its values.
SIGNED = {TypeKind.INT, TypeKind.LONG, TypeKind.LONGLONG, TypeKind.SHORT, TypeKind.CHAR_S, TypeKind.SCHAR}
UNSIGNED = {TypeKind.UINT, TypeKind.ULONG, TypeKind.ULONGLONG, TypeKind.USHORT, TypeKind.UCHAR, TypeKind.BOOL}
ARRAYS = {TypeKind.CONSTANTARRAY, TypeKind.INCOMPLETEARRAY}

Enums = dict[str, dict[int, str]]


def plain_name(kind: Type) -> str:
    return re.sub(r"\b(const|enum|struct) ", "", kind.spelling).replace(" *", "*")


def form_of(kind: Type) -> str | None:
    """The letter of format::Function for a scalar type."""
    real = kind.get_canonical()
    if real.kind == TypeKind.POINTER:
        target = real.get_pointee()
        if target.kind == TypeKind.CHAR_S and target.is_const_qualified():
            return "s"
        return "h" if target.kind == TypeKind.RECORD and target.get_size() < 0 else "p"
    if plain_name(kind).startswith("CUdeviceptr"):
        return "p"
    if real.kind in SIGNED | UNSIGNED:
        return "i" if real.kind in SIGNED else "u"
    return {TypeKind.ENUM: "e", TypeKind.FLOAT: "f", TypeKind.DOUBLE: "d"}.get(real.kind)


def note_enum(real: Type, enums: Enums) -> str:
    name = plain_name(real).replace("cudaError_enum", "CUresult").removesuffix("_enum")
    name = "cudaError_t" if name == "cudaError" else name
    values = enums.setdefault(name, {})
    for constant in real.get_declaration().get_children():
        if constant.kind == CursorKind.ENUM_CONSTANT_DECL and not constant.spelling.endswith(COUNTERS):
            values.setdefault(constant.enum_value, constant.spelling)
    return name


class IndescribableError(Exception):
    pass


def scalar(name: str, kind: Type, enums: Enums) -> str:
    real = kind.get_canonical()
    type_name = note_enum(real, enums) if form_of(kind) == "e" else plain_name(kind)
    return f"{type_name} {name} {form_of(kind)}{real.get_size()}"


def fields(prefix: str, kind: Type, offset: int, enums: Enums) -> Iterator[str]:
    """The scalars in a value, each with its offset."""
    real = kind.get_canonical()
    if form_of(kind):
        yield f"{scalar(prefix, kind, enums)} {offset}"
    elif plain_name(kind) == "ncclUniqueId":
        # Its first word is random, and tells communicators apart. The rest holds a network address.
        yield f"uint64_t {prefix} u8 {offset}"
    elif real.kind == TypeKind.RECORD and real.get_declaration().kind == CursorKind.STRUCT_DECL:
        for member in real.get_fields():
            # An anonymous union stands for its first member, as in CUmemLocation.
            value = member if member.spelling.isidentifier() else next(member.type.get_fields())
            part = value.spelling
            if not re.match("reserved|allocFlags|win32", part):
                joined = prefix + part[0].upper() + part[1:] if prefix else part
                yield from fields(joined, value.type, offset + member.get_field_offsetof() // 8, enums)


def by_value(name: str, kind: Type, enums: Enums) -> str:
    if form_of(kind):
        return scalar(name, kind, enums)
    inside = ", ".join(fields(name, kind, 0, enums))
    if re.search(r" [fd]\d+ \d+", inside):
        raise IndescribableError(f"{kind.spelling} may be passed in floating-point registers")
    return f"{plain_name(kind)} {name} {{{inside}}}{kind.get_size()}"


def cuda_argument(name: str, kind: Type, enums: Enums) -> str:
    target = kind.get_pointee()
    if form_of(target) == "e":
        note_enum(target.get_canonical(), enums)
    if kind.kind != TypeKind.POINTER:
        return by_value(name, kind, enums)
    is_writable = not target.is_const_qualified() and not INPUT_ARRAYS.fullmatch(name)
    if is_writable and form_of(target) in ("p", "h", "i", "u", "f") and target.get_size() >= 4:
        return scalar(f"*{name}", target, enums)
    if READ_STRUCTS.match(plain_name(target)):
        return f"{plain_name(target)} *{name} {{{', '.join(fields('', target, 0, enums))}}}{target.get_size()}"
    return scalar(name, kind, enums)


def library_argument(name: str, kind: Type, enums: Enums) -> str:
    """A library's pointers may be to the GPU's memory, so the shim reads through none but those that receive a handle.

    Leaving out what the others point to lets a routine share its row with those for the other types of number.
    """
    target = kind.get_pointee()
    if plain_name(target) == "cufftHandle" or (form_of(target) == "h" and not target.is_const_qualified()):
        return scalar(f"*{name}", target, enums)
    if plain_name(kind).endswith("Descriptor_t"):
        return f"{plain_name(kind)} {name} h8"
    if form_of(kind) in ("p", "s") or kind.get_canonical().kind in ARRAYS:
        return f"void* {name} p8"
    return by_value(name, kind, enums)


def nccl_argument(name: str, kind: Type, enums: Enums) -> str:
    """NCCL's buffers have no type, so a pointer to a number is one for an answer."""
    target = kind.get_pointee()
    is_answer = form_of(target) in ("i", "u", "e") and not target.is_const_qualified() and not name.endswith("List")
    return scalar(f"*{name}", target, enums) if is_answer else library_argument(name, kind, enums)


def describe(function: Cursor, enums: Enums, argument: Callable[[str, Type, Enums], str] = cuda_argument) -> str:
    result = function.result_type.get_canonical()
    if result.kind == TypeKind.ENUM:
        returns = note_enum(result, enums)
    elif result.kind == TypeKind.VOID or form_of(result) not in (None, "f", "d") or result.get_size() > 16:
        returns = str(max(result.get_size(), 0))
    else:
        raise IndescribableError(f"{function.spelling} returns in registers that the wrappers do not keep")
    arguments = (argument(a.spelling or f"arg{i}", a.type, enums) for i, a in enumerate(function.get_arguments()))
    return f"{returns}\t{'; '.join(arguments)}"


def top_level(scope: Cursor) -> Iterator[Cursor]:
    for node in scope.get_children():
        yield from top_level(node) if node.kind in (CursorKind.LINKAGE_SPEC, CursorKind.UNEXPOSED_DECL) else [node]


def declarations(toolkit: Path, headers: list[str], epilogue: str = "") -> Iterator[Cursor]:
    """Every function, under each name that the headers can give it."""
    builtin = subprocess.run(["gcc", "-print-file-name=include"], capture_output=True, text=True, check=True).stdout
    folders = [*toolkit.glob("*/*/include"), builtin.strip(), "/absent"]
    present = [name for name in headers if any(toolkit.glob(f"*/*/include/{name}"))]
    source = PRELUDE + "".join(f"#include <{name}>\n" for name in present) + epilogue
    files = [("api.cpp", source), *((f"/absent/{name}", "") for name in EMPTY_HEADERS)]
    for macro in ("CUDA_ENABLE_DEPRECATED", "CUDA_API_PER_THREAD_DEFAULT_STREAM", "__CUDA_API_VERSION_INTERNAL"):
        options = [f"-D{macro}", *(f"-I{folder}" for folder in folders)]
        unit = cindex.Index.create().parse("api.cpp", options, files)
        if errors := [str(d) for d in unit.diagnostics if d.severity >= cindex.Diagnostic.Error]:
            sys.exit("\n".join(errors))
        for node in top_level(unit.cursor):
            is_api = node.kind == CursorKind.FUNCTION_DECL and node.spelling.lstrip("_").startswith(
                ("cu", "nv", "nccl")
            )
            if is_api and node.linkage == cindex.LinkageKind.EXTERNAL and not node.mangled_name.startswith("_Z"):
                yield node


def exported_versions(toolkit: Path, name: str) -> dict[str, str]:
    library = next(toolkit.glob(f"**/lib{name}.so.*"))
    listing = subprocess.run(["nm", "-D", "--defined-only", library], capture_output=True, text=True, check=True).stdout
    return dict(re.findall(r" T (\w+)@@(\S+)", listing))


def compiler_rows(toolkit: Path, library: str, enums: Enums) -> Iterator[tuple[str, str, str]]:
    """The name, the description and the symbol version of each wrapped function, if the toolkit has that library."""
    if not any(toolkit.glob(f"**/lib{library}.so.*")):
        return
    declared = {ALIAS.sub("", f.spelling): f for f in declarations(toolkit, [f"{library}.h"])}
    for name, version in exported_versions(toolkit, library).items():
        if COMPILER_CALLS.fullmatch(base := ALIAS.sub("", name)):
            # As a string column the source would be plain text in the trace, and bundles would keep it.
            row = describe(declared[base], enums).replace(" src s8", " src p8")
            yield name, row.replace("char*const*", "char**"), version


def library_rows(toolkit: Path, api: str, enums: Enums) -> Iterator[tuple[str, str, str]]:
    """The same for a library, with its soname. A function that cannot be described is left unwrapped."""
    library, headers = LIBRARIES[api]
    file = next(toolkit.glob(f"**/lib{library}.so.*"), None)
    argument = nccl_argument if api == "nccl" else library_argument
    for name, function in {f.spelling: f for f in declarations(toolkit, headers if file else [])}.items():
        is_own = re.match(f"{library}(?!Lt)[A-Z]", name) and not LEFT_ALONE.fullmatch(name)
        has_status = re.search("Status|Result", function.result_type.spelling) or name in WITHOUT_STATUS
        if file and is_own and has_status and not function.is_definition():
            with contextlib.suppress(IndescribableError):
                yield name, describe(function, enums, argument), file.name


def shape_of(row: str) -> list[list[str]]:
    """What decides where the arguments are passed."""
    return [re.findall(r" [fd]\d$|\}\d+$", argument) for argument in row.split("\t")[1].split("; ") if argument]


def table(versions: dict[tuple[str, str], str]) -> list[str]:
    """Functions with the same description and versions share a row."""
    by_description: dict[tuple[str, str], list[str]] = {}
    for (name, version), row in sorted(versions.items()):
        by_description.setdefault((name, row), []).append(version)
    shared: dict[str, list[str]] = {}
    for (name, row), nodes in by_description.items():
        shared.setdefault(f"{','.join(nodes)}\t{row}", []).append(name)
    return [f"{' '.join(names)}\t{row}" for row, names in shared.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("toolkits", nargs="+", type=Path)
    enums: Enums = {}
    found: dict[str, dict[tuple[str, str], str]] = {api: {} for api in ("driver", "runtime", *COMPILERS, *LIBRARIES)}
    ambiguous = set()
    for toolkit in parser.parse_args().toolkits:
        found["driver"] |= {(f.spelling, "-"): describe(f, enums) for f in declarations(toolkit, DRIVER_HEADERS)}
        versions = exported_versions(toolkit, "cudart")
        for function in declarations(toolkit, RUNTIME_HEADERS, GENERATED_CALLS):
            if function.spelling in versions:
                found["runtime"][function.spelling, versions[function.spelling]] = describe(function, enums)
        for api, library in COMPILERS.items():
            found[api] |= {(name, version): row for name, row, version in compiler_rows(toolkit, library, enums)}
        for api in LIBRARIES:
            for name, row, soname in library_rows(toolkit, api, enums):
                # Nothing tells the shim which of two signatures under one soname a caller has in mind.
                if shape_of(found[api].get((name, soname), row)) != shape_of(row):
                    ambiguous.add((name, soname))
                found[api][name, soname] = row
    tables = {
        api: table({key: row for key, row in rows.items() if key not in ambiguous}) for api, rows in found.items()
    }
    tables["enums"] = [
        f"{name}\t{';'.join(f'{v} {n}' for v, n in sorted(values.items()))}" for name, values in enums.items()
    ]
    for name, rows in tables.items():
        path = Path(__file__).resolve().parent.parent / "shim/api" / f"{name}.tsv"
        path.write_text("# Written by scripts/describe_api.py.\n" + "".join(row + "\n" for row in sorted(rows)))


if __name__ == "__main__":
    main()

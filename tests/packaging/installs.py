import os
import platform
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
GIT_URL = f"git+{REPOSITORY.as_uri()}"
PROCESSOR = platform.machine()
TRIPLE = f"{PROCESSOR}-conda-linux-gnu"
TOOLCHAIN = (REPOSITORY / ".deps" / {"x86_64": "toolchain", "aarch64": "toolchain-aarch64"}[PROCESSOR]).resolve()


def run(*command, status=0, **variables):
    result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def install_in_new_venv(folder, *arguments, **variables):
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "--no-cache-dir", *arguments, **variables)
    return folder


def compile_for_old_glibc(source, output, *options):
    compiler = TOOLCHAIN / f"bin/{TRIPLE}-gcc"
    run(compiler, "-g", "-fPIC", Path(__file__).parent / source, "-o", output, *options)
    return output


def trace_failure(command, program, **variables):
    """Records and diagnoses failing_program.c, and returns what it printed."""
    result = run(command, "run", "--", program, status=3, CUDATRACE_OUTPUT="trace", **variables)
    # The frame's name shows that the shim found its libunwind, and the analyzer its libdw.
    assert "start_cuda" in run(command, "report", "trace", status=1, **variables).stdout
    return result.stdout

"""Libraries that will not load and GPUs that are never used, with the real loader and the real shim."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from sandbox import BUILD, CUDATRACE, FAKE_GPU, PRELOAD, SHIM, unwrapped

HOST = BUILD / "bin/loading_host"
CC = os.environ.get("CC", "cc")
ONNXRUNTIME = os.environ.get("ONNXRUNTIME")


@pytest.fixture(autouse=True)
def bare_environment(box):
    """This machine's own search paths and toolkits must not reach the loader or the report."""
    path = os.environ["PATH"]
    os.environ.clear()
    os.environ.update(PATH=path, CUDATRACE_QUIET="1", CUDATRACE_OUTPUT=os.path.abspath("trace"))


def library(path, *needs, source="", versioned=False):
    file = Path(path).absolute()
    file.parent.mkdir(parents=True, exist_ok=True)
    flags = [f"-Wl,-soname,{file.name},--no-as-needed", *(["-Wl,--default-symver"] if versioned else [])]
    command = [CC, "-shared", "-fPIC", "-xc", "-", "-xnone", *flags, *needs, "-o", file]
    subprocess.run(command, input=source, text=True, check=True)
    return file


def plugin(path, *sonames):
    """Its libraries are out of the loader's reach, in the folder `away`."""
    return library(path, *(library(f"away/{soname}") for soname in sonames))


def torch(cuda):
    needs = [library("site-packages/torch/lib/libcudart.so.99"), "-Wl,-rpath,$ORIGIN"] if cuda else []
    if cuda:
        library("site-packages/torch/lib/libtorch_cuda.so")
    return ["open", library("site-packages/torch/lib/libtorch_cpu.so", *needs), "find", "start"]


def preload(box, *command):
    assert box.run(command, LD_PRELOAD=str(SHIM)) == box.run(command)


def expect(box, verdicts, *phrases, source="trace"):
    """The verdicts are those of all the findings, notes included."""
    findings = box.report(source)["findings"]
    text = unwrapped(box.output("report", source))
    assert " ".join(f"{it['severity']}:{it['cause']}:{it['confidence']}" for it in findings) == verdicts, text
    for phrase in phrases:
        assert phrase in text


def test_a_plugin_that_lacks_its_library_is_a_warning(box):
    plugin("libplugin.so", "libcufft.so.10", "libnvrtc.so.11.2")
    preload(box, HOST, "open", "./libplugin.so", "error", "error")
    parts = [
        "libplugin.so did not load",
        "libcufft.so.10: cannot open",
        "nvidia-cufft-cu11",
        "nvidia-cuda-nvrtc-cu11",
    ]
    expect(box, "warning:library-not-loaded:proven", *parts)
    box.cudatrace("bundle", "trace", "-o", "bundle.zip")
    expect(box, "warning:library-not-loaded:proven", *parts, source="bundle.zip")


def test_a_message_that_is_never_read_is_still_recorded(box):
    plugin("libone.so", "libcufft.so.10")
    plugin("libtwo.so", "libcublas.so.9")
    preload(box, HOST, "open", "./libone.so", "open", "libm.so.6", "error", "open", "./libtwo.so")
    expect(box, "warning:library-not-loaded:proven", "libcufft.so.10", "libcublas.so.9")


def test_a_copy_in_the_python_environment_is_named(box):
    copy = library("site-packages/nvidia/cufft/lib/libcufft.so.10")
    preload(box, HOST, "open", library("site-packages/app/libplugin.so", copy), "error")
    expect(box, "warning:library-not-loaded:proven", f"export LD_LIBRARY_PATH={copy.parent}")


def test_a_plugin_for_another_release_is_told_which_build_to_install(box):
    os.environ["LD_LIBRARY_PATH"] = str(library("toolkit/libcufft.so.12").parent)
    first = plugin("libOpenMMCUDA.so", "libcufft.so.10")
    preload(box, HOST, "open", first, "error", "open", library("libOpenMMDrudeCUDA.so", first), "error")
    expect(
        box, "warning:library-not-loaded:proven", "built for CUDA 11, and this machine has CUDA 13", "openmm[cuda13]"
    )


def test_an_old_library_on_the_search_path_is_named_with_its_entry(box):
    new = library("new/libnvJitLink.so.99", source="void __nvJitLinkCreate_99_1(void) {}", versioned=True)
    old = library("old/libnvJitLink.so.99", source="void nvJitLinkVersion(void) {}", versioned=True)
    uses = "void __nvJitLinkCreate_99_1(void); void create(void) { __nvJitLinkCreate_99_1(); }"
    sparse = library("new/libcusparse.so.98", new, "-Wl,--enable-new-dtags,-rpath,$ORIGIN", source=uses)
    os.environ["LD_LIBRARY_PATH"] = f"{old.parent}:/opt/other"
    preload(box, HOST, "open", sparse, "error", "fail")
    expect(box, "error:libraries-mixed:likely", str(old), "export LD_LIBRARY_PATH=/opt/other")


def test_an_import_that_ends_on_it_is_proven(box):
    plugin("libplugin.so", "libcudart.so.9.0")
    preload(box, sys.executable, "-S", "-c", "import ctypes; ctypes.CDLL('./libplugin.so')")
    expect(box, "error:library-not-loaded:proven", "libcudart.so.9.0 was not found")


def test_another_exception_is_not_blamed_on_it(box):
    plugin("libplugin.so", "libcudart.so.9.0")
    script = "import ctypes\ntry: ctypes.CDLL('./libplugin.so')\nexcept OSError: pass\n{}['rate']"
    preload(box, sys.executable, "-S", "-c", script)
    expect(box, "note:library-not-loaded:likely", "KeyError")


def test_another_version_does_not_excuse_a_library_that_the_exception_names(box):
    script = f"import ctypes; ctypes.CDLL('{library('libcublas.so.99')}'); ctypes.CDLL('libcublas.so.98')"
    preload(box, sys.executable, "-S", "-c", script)
    expect(box, "error:library-not-loaded:proven", "libcublas.so.98 was not found")


def test_a_search_path_that_the_program_sets_comes_too_late(box):
    folder = library("late/libcublas.so.99").parent
    script = f"import ctypes, os; os.environ['LD_LIBRARY_PATH'] = '{folder}'; ctypes.CDLL('libcublas.so.99')"
    preload(box, sys.executable, "-S", "-c", script)
    expect(box, "error:library-not-loaded:proven", "only as a process starts")


def test_an_extension_for_another_framework_release_is_told_to_rebuild(box):
    runtime = library("libcudart.so.99")
    uses = "void removed_from_framework(void); void start(void) { removed_from_framework(); }"
    library("libextension.so", runtime, "-Wl,-rpath,$ORIGIN", source=uses)
    preload(box, HOST, "open", "./libextension.so", "error")
    expect(box, "warning:library-not-loaded:proven", "removed_from_framework", "rebuild it")


def test_a_search_through_names_that_ends_well_is_no_finding(box):
    preload(box, HOST, "open", "libcufft.so.98", "error", "open", library("libcufft.so.99"), "error")
    expect(box, "")


def test_a_plugin_that_loads_once_its_library_has_is_no_finding(box):
    needy = plugin("libplugin.so", "libcufft.so.10")
    preload(box, HOST, "open", needy, "error", "open", "away/libcufft.so.10", "open", needy, "error")
    expect(box, "")


def test_other_failures_leave_no_file(box):
    plugin("libplugin.so", "libcodec.so.1")
    cuda = library("libcufft.so.99")
    steps = ["open", "./libplugin.so", "error", "open", "libnvidia-absent.so.1", "error", "open", "absent", "error"]
    preload(box, HOST, "error", *steps, "open", cuda, "find", "cufftAbsent", "error", "error")
    assert not Path("trace").exists()


@pytest.mark.skipif(not ONNXRUNTIME, reason="needs ONNX Runtime's wheel")
def test_the_real_cpu_wheel_of_onnx_runtime(box):
    site = Path("site-packages").absolute()
    site.symlink_to(ONNXRUNTIME)
    os.environ["PYTHONPATH"] = str(site)
    script = """if True:
        import numpy, onnxruntime, onnxruntime.datasets
        model = onnxruntime.datasets.get_example("mul_1.onnx")
        session = onnxruntime.InferenceSession(model, providers=["CUDAExecutionProvider"])
        print(session.run(None, {"X": numpy.ones((3, 2), "f")})[0].sum())"""
    command = [sys.executable, "-c", script]
    assert box.run(command, LD_PRELOAD=str(SHIM))[:2] == (0, "21.0\n")
    assert not Path("trace").exists()
    box.cudatrace("run", "--", *command)
    advice = {"x86_64": "pip install 'onnxruntime-gpu<1.27'", "aarch64": "No package of it is known for CUDA 12"}
    expect(box, "warning:cpu-only-build:proven", "ONNX Runtime", advice[os.uname().machine])


def test_a_cpu_build_is_named_even_when_the_program_is_killed(box):
    box.cudatrace("run", "--", HOST, *torch(cuda=False), "die")
    expect(box, "warning:cpu-only-build:proven", "PyTorch", "libtorch_cuda.so")


def test_a_cuda_build_under_an_empty_mask(box):
    box.cudatrace("run", "--", HOST, *torch(cuda=True), CUDA_VISIBLE_DEVICES="")
    expect(box, "note:devices-hidden:likely", "unset CUDA_VISIBLE_DEVICES")


def test_a_launcher_that_only_loads_the_framework_leaves_no_trace_beside_another(box):
    plugin("libplugin.so", "libcufft.so.10")
    launcher = " ".join(map(str, [HOST, *torch(cuda=True)]))
    box.cudatrace("run", "--", "sh", "-c", f"{launcher}; {HOST} open ./libplugin.so error")
    assert len(list(Path("trace").glob("*.cudatrace"))) == 1
    expect(box, "warning:library-not-loaded:proven")


def test_a_program_with_no_framework_is_told_of_the_mask(box):
    assert "CUDA_VISIBLE_DEVICES hides every GPU" in box.cudatrace("run", "--", HOST, CUDA_VISIBLE_DEVICES="-1").err
    assert not Path("trace").exists()


def record_with_versions(box, folder, torch_version):
    site = Path(folder, "site-packages")
    for name in (f"torch-{torch_version}", "nvidia_cudnn_cu12-9.1.0.70", "jax-0.4.1", "secret_model-1.0"):
        (site / f"{name}.dist-info").mkdir(parents=True)
    cudnn = library(site / "nvidia/cudnn/lib/libcudnn.so.9")
    (site / "torch").mkdir()
    (site / "torch/__init__.py").write_text(
        f"import ctypes\nctypes.CDLL('{cudnn}')\ncuda = ctypes.CDLL('libcuda.so.1')\ncuda.cuInit(0)\n"
    )
    return box.trace([sys.executable, "-S", "-c", f"import sys; sys.path.append('{site.absolute()}'); import torch"])


def test_versions_reach_the_report_the_bundle_triage_and_diff(box):
    good, bad = record_with_versions(box, "one", "2.4.0"), record_with_versions(box, "two", "2.5.1+cu121")
    box.cudatrace("bundle", bad, "-o", "bad.zip")
    for source in (bad, "bad.zip"):
        process = box.report(source)["processes"][0]
        assert [(it["name"], it["version"]) for it in process["packages"][1:]] == [("torch", "2.5.1+cu121")]
        box.expect(source, r"packages +Python 3\.[\d.]+, torch 2.5.1", r"libcudnn.so.9 +9.1.0.70")
    assert not any(b"secret_model" in file.read_bytes() for file in bad.iterdir())
    assert "torch 2.5.1+cu121 (1)" in box.output("triage", good, bad)
    assert "torch good 2.4.0 bad 2.5.1+cu121" in unwrapped(box.output("diff", good, bad))


def test_a_source_line_is_shown_only_to_its_user_and_only_from_the_file_that_ran(box):
    script = Path("app.py")
    script.write_text("import ctypes\nctypes.CDLL('libcuda.so.1').cuInit(0)\n{}[1]  # telltale \x1b[2J\n")
    time.sleep(0.05)  # The start of a process is known only to a hundredth of a second.
    box.run([*PRELOAD, sys.executable, "-S", script])
    assert "3 | {}[1]  # telltale" in box.output("report", "trace")
    assert "\x1b" not in box.output("report", "trace")
    box.cudatrace("bundle", "trace", "-o", "bundle.zip")
    for words in (["bundle.zip"], ["trace", "--format", "markdown"], ["trace", "--format", "html"]):
        assert "telltale" not in box.output("report", *words)
    assert (
        "telltale"
        not in box.run([FAKE_GPU, CUDATRACE, "run", "--", sys.executable, "-S", script]).err.split("KeyError", 1)[1]
    )
    script.write_text(script.read_text())
    os.utime(script, (0, 0))
    assert "telltale" not in box.output("report", "trace")

import contextlib
import os
import signal
import subprocess

import pytest


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("CUDA", "FAKE_")):
            monkeypatch.delenv(name)


@pytest.fixture
def start():
    """Starts a job in a process group of its own, and kills it if the test leaves it running."""
    jobs = []

    def start_job(command, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        jobs.append(subprocess.Popen(command, start_new_session=True, bufsize=0, **(pipes | options)))
        return jobs[-1]

    yield start_job
    for job in jobs:
        with job, contextlib.suppress(ProcessLookupError):
            if job.poll() is None:
                os.killpg(job.pid, signal.SIGKILL)

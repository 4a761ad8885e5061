import os
from unittest import mock

import pytest

pytest.register_assert_rewrite("sandbox", "attaching")


@pytest.fixture
def box(tmp_path_factory, monkeypatch):
    """Gives the test an empty working folder and an environment that it may change, and ends what it leaves running."""
    from sandbox import Sandbox

    # Reports quote paths, so a folder that was named after the test could satisfy the test's patterns.
    monkeypatch.chdir(tmp_path_factory.mktemp("box"))
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("CUDA", "FAKE_"))}
    with mock.patch.dict(os.environ, inherited, clear=True), Sandbox() as sandbox:
        yield sandbox

import os
import shutil
import tempfile

import pytest

import harness

if not harness.IS_X86:
    collect_ignore_glob = ["test_run*.py", "test_recolor.py", "test_profile.py"]


def pytest_runtest_setup(item):
    if item.get_closest_marker("x86") and not harness.IS_X86:
        pytest.skip("needs page colors, or weights for the slowdown")


@pytest.fixture(scope="module")
def reading_agent():
    """The real agent on the real CPU, once it has a reading."""
    with harness.agent() as agent:
        agent.wait_for_reading()
        yield agent


@pytest.fixture
def as_nobody():
    """Arguments for harness.agent that run it as a user with no privilege."""
    if os.geteuid() != 0:
        yield {}
        return
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        yield {
            "prefix": ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"],
            "binary": shutil.copy(harness.CACHEX, directory),
        }


@pytest.fixture
def bpffs():
    with harness.own_bpffs() if os.geteuid() == 0 else pytest.skip("needs root") as mounted:
        yield mounted


@pytest.fixture
def idle_agent(tmp_path):
    """The real agent with its probe off."""
    (tmp_path / "off.yaml").write_text("probe: {enabled: false}")
    with harness.agent("--config.file", tmp_path / "off.yaml") as agent:
        yield agent

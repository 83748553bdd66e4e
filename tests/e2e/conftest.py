import contextlib
import shutil
import signal
import tempfile

import pytest
from xdist.scheduler import LoadFileScheduling

from harness import MAJORS, Heapwhy, Launcher, OlderFile, Runtime

# Each of these files runs many targets at once. Side by side they would starve those of every other test.
CROWDS = ("test_causes.py", "test_check.py", "test_verdicts.py", "test_waste.py", "test_why")


def is_of_a_crowd(nodeid):
    return nodeid.split("::")[0].rpartition("/")[2].startswith(CROWDS)


class OneCrowdAtATime(LoadFileScheduling):
    def _split_scope(self, nodeid):
        if "::test_soak[" in nodeid:
            return nodeid
        return "crowds" if is_of_a_crowd(nodeid) else super()._split_scope(nodeid)


def pytest_xdist_make_scheduler(config, log):
    return OneCrowdAtATime(config, log)


def pytest_configure():
    """`nohup` and `&` leave signals ignored, and heapwhy would inherit that. A handler ends at exec."""
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Most tests run on the oldest and the newest runtime, and leave those between to `make test-slow`."""
    items.sort(key=lambda item: not is_of_a_crowd(item.nodeid))  # the longest queue first
    for item in items:
        major = item.callspec.params.get("runtime") if hasattr(item, "callspec") else None
        if major and min(MAJORS) < major < max(MAJORS) and not item.get_closest_marker("every_runtime"):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", params=MAJORS, ids=lambda major: f"net{major}")
def runtime(request):
    """Each supported runtime in turn."""
    return Runtime.get(request.param)


@pytest.fixture(scope="session")
def newest():
    """One runtime, for behaviour that does not depend on the version."""
    return Runtime.get(max(MAJORS))


@contextlib.contextmanager
def launcher():
    # Not below pytest's folder: the path of a socket is limited to 108 bytes.
    with tempfile.TemporaryDirectory(prefix="heapwhy-test-") as tmpdir, contextlib.closing(Launcher(tmpdir)) as start:
        yield start


@pytest.fixture
def start():
    """Starts targets that end with the test."""
    with launcher() as start:
        yield start


@pytest.fixture(scope="module")
def start_shared():
    """Starts targets that end with the module."""
    with launcher() as start:
        yield start


@pytest.fixture(scope="module")
def heapwhy(tmp_path_factory):
    home = tmp_path_factory.mktemp("heapwhy")
    yield Heapwhy(home)
    shutil.rmtree(home)


@pytest.fixture
def tmp_path(tmp_path):
    """pytest's, but removed after the test, since cores are large."""
    yield tmp_path
    shutil.rmtree(tmp_path)


@pytest.fixture
def older(tmp_path):
    """An output file that a failing command must leave as it is."""
    return OlderFile(tmp_path / "output")


@pytest.fixture(scope="module")
def shared_path(tmp_path_factory):
    """A folder that is removed after the module."""
    path = tmp_path_factory.mktemp("shared")
    yield path
    shutil.rmtree(path)

"""Whatever happens to heapwhy, and whenever, the target runs on."""

import contextlib
import os
import signal
import time

import pytest

import processes
from harness import assert_clear_failure, wait_until

NODES = 1_000_000
# Far longer than the tests wait, so that it is not the limit that frees the target.
MAX_PAUSE = ("--max-pause", "2m")
MOMENTS = 6


@pytest.fixture(scope="module")
def target(start_shared, newest):
    return start_shared("longlist", newest, NODES)


@pytest.fixture(scope="module")
def usual_seconds(heapwhy, target, shared_path):
    started = time.monotonic()
    heapwhy.snapshot(target.pid, shared_path / "timed.heapwhy")
    return time.monotonic() - started


@contextlib.contextmanager
def capture(heapwhy, target, file, mode="stream"):
    """A snapshot under way, in a process group of its own as a shell would start it."""
    with heapwhy.popen(
        "snapshot", target.pid, "-o", file, "--mode", mode, *MAX_PAUSE, preexec_fn=os.setpgrp
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def capture_in_pause(heapwhy, target, older, mode="stream"):
    """The same, once the target is seen to be held. A busy machine can miss that, so it tries again."""
    for _ in range(20):
        older.path.write_bytes(older.CONTENTS)
        with capture(heapwhy, target, older.path, mode) as process:
            if processes.catch_pause(target, process):
                yield process
                return
            assert process.returncode == 0, process.stderr.read()
    pytest.fail("the target was never seen paused")


def assert_is_whole(heapwhy, file):
    assert heapwhy.rows(file)["LongList.Node"]["count"] == NODES


def interrupt(heapwhy, process, send, number, target, older):
    helpers = processes.descendants(process.pid)
    send(process.pid, number)
    wait_until(lambda: processes.state(process.pid) in ("T", "Z"), "heapwhy has taken the signal")
    wait_until(lambda: processes.runs_free(target.pid), "the target runs")
    if number in (signal.SIGSTOP, signal.SIGTSTP):
        # A tracer that had only just been started may take hold after all.
        time.sleep(0.02)
        wait_until(lambda: processes.runs_free(target.pid), "the target runs")
        os.killpg(process.pid, signal.SIGCONT)

    stderr = process.communicate(timeout=60)[1].decode()
    wait_until(lambda: all(map(processes.has_ended, helpers)), "heapwhy's helpers have ended")
    wait_until(lambda: processes.runs_free(target.pid), "the target runs")
    assert process.returncode in (0, -number), stderr
    if process.returncode == 0 or older.path.read_bytes() != older.CONTENTS:
        assert_is_whole(heapwhy, older.path)
    assert list(heapwhy.tmpdir.iterdir()) == []


each_signal = pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTSTP], ids=lambda s: s.name)
each_receiver = pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["process", "group"])


@each_signal
@each_receiver
@pytest.mark.parametrize("mode", ["copy", "stream"])
def test_signal_during_the_pause(heapwhy, target, older, number, send, mode):
    with capture_in_pause(heapwhy, target, older, mode) as process:
        interrupt(heapwhy, process, send, number, target, older)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda s: s.name)
def test_ordinary_ways_to_end_it(heapwhy, target, older, number):
    with capture_in_pause(heapwhy, target, older) as process:
        interrupt(heapwhy, process, os.killpg, number, target, older)


@each_signal
@each_receiver
@pytest.mark.parametrize("moments", [MOMENTS, pytest.param(100, marks=pytest.mark.slow)])
def test_signal_at_any_moment(heapwhy, target, older, usual_seconds, number, send, moments):
    for moment in range(moments):
        older.path.write_bytes(older.CONTENTS)
        with capture(heapwhy, target, older.path, "stream" if moment % 2 else "copy") as process:
            time.sleep(usual_seconds * (moment + 0.5) / moments)
            interrupt(heapwhy, process, send, number, target, older)


def test_killed_helpers(heapwhy, target, older):
    """The OOM killer may pick the tracer or the DAC's host instead of heapwhy."""
    with capture_in_pause(heapwhy, target, older) as process:
        for helper in processes.descendants(process.pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(helper, signal.SIGKILL)
        stderr = process.communicate(timeout=60)[1].decode()
    assert processes.runs_free(target.pid)
    if process.returncode == 0:
        assert_is_whole(heapwhy, older.path)
    else:
        assert process.returncode == 1
        assert_clear_failure(stderr, "DAC|killed")
        older.assert_untouched()


def test_signal_to_the_paused_target_arrives(heapwhy, start, newest, older):
    target = start("longlist", newest, NODES)
    with capture_in_pause(heapwhy, target, older) as process:
        os.kill(target.pid, signal.SIGTERM)
        process.communicate(timeout=60)
    assert target.process.wait(timeout=10) in (-signal.SIGTERM, 128 + signal.SIGTERM)


def test_stopped_target_stays_stopped(heapwhy, start, newest, tmp_path):
    target = start("longlist", newest, NODES)
    os.kill(target.pid, signal.SIGSTOP)

    def is_stopped():
        return {processes.state(thread) for thread in processes.threads(target.pid)} == {"T"}

    wait_until(is_stopped, "the target has stopped")
    assert_is_whole(heapwhy, heapwhy.snapshot(target.pid, tmp_path / "stopped.heapwhy"))
    wait_until(is_stopped, "the target is stopped again")
    os.kill(target.pid, signal.SIGCONT)
    wait_until(lambda: processes.runs_free(target.pid), "the target runs")


@pytest.mark.sanitized
@pytest.mark.parametrize("mode", ["copy", "stream"])
def test_target_exits_during_the_pause(heapwhy, start, newest, older, mode):
    # Large enough that the copy is still under way when the signal arrives, on any but a very busy machine.
    for _ in range(5):
        target = start("longlist", newest, 3 * NODES)
        with capture_in_pause(heapwhy, target, older, mode) as process:
            target.process.kill()
            stderr = process.communicate(timeout=60)[1].decode()
        if process.returncode != 0:
            break
        assert heapwhy.rows(older.path)["LongList.Node"]["count"] == 3 * NODES
    assert process.returncode == 1, stderr
    assert_clear_failure(stderr, "exit")
    older.assert_untouched()


def test_target_exits_at_any_moment(heapwhy, start, newest, older, usual_seconds):
    for moment in range(MOMENTS):
        older.path.write_bytes(older.CONTENTS)
        target = start("longlist", newest, NODES)
        with capture(heapwhy, target, older.path, "copy") as process:
            time.sleep(usual_seconds * moment / MOMENTS)
            target.process.kill()
            stderr = process.communicate(timeout=60)[1].decode()
        if process.returncode == 0:
            assert_is_whole(heapwhy, older.path)
        else:
            assert process.returncode == 1, stderr
            assert_clear_failure(stderr, "exit")
            older.assert_untouched()

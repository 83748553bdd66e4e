"""The diagnostics socket: finding it, both forms of --diagnostic-port, and runtimes that do not answer."""

import contextlib
import os
import secrets
import signal
import socket
from pathlib import Path

import pytest

import isolation
import traceevent
from harness import assert_clear_failure, wait_until

pytestmark = pytest.mark.sanitized

IMPATIENT = {"HEAPWHY_IPC_TIMEOUT": "1"}
ALL_EVENTS = "Chatter:0xFFFFFFFFFFFFFFFF:5"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "out.nettrace"


@contextlib.contextmanager
def collecting(heapwhy, file, *args, providers=ALL_EVENTS, **options):
    with heapwhy.popen("trace", "collect", "--providers", providers, "-o", file, *args, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def await_session(target, collector, marked=""):
    """The arguments that the provider was given, once MARKED is among them."""

    def answer():
        assert collector.poll() is None, collector.stderr.read().decode()
        return (line := target.ask("enabled")) != "no" and marked in line and line

    return wait_until(answer, "the session has begun", timeout=60).removeprefix("yes").strip()


def finish(collector):
    collector.send_signal(signal.SIGINT)
    _, errors = collector.communicate(timeout=60)
    assert collector.returncode == 0, errors.decode()
    return errors.decode()


def ticks_in(heapwhy, file):
    answer = heapwhy.json("events", file, "--event", "Tick")
    assert answer["warnings"] == []
    return answer["matched"]


def assert_collects(heapwhy, target, file, *args):
    # A request that was given up on may yet begin a session of its own, for a moment.
    mark = f"session={secrets.token_hex(4)}"
    with collecting(heapwhy, file, *(args or ["-p", target.pid]), providers=f"{ALL_EVENTS}:{mark}") as collector:
        await_session(target, collector, mark)
        target.ask("ticks 100 2")
        finish(collector)
    assert ticks_in(heapwhy, file) == 100


def assert_refused(heapwhy, file, *args, says, advises="", **options):
    result = heapwhy.run("trace", "collect", "--providers", ALL_EVENTS, "-o", file, *args, status=None, **options)
    assert result.returncode in (2, 3), result.stderr
    assert_clear_failure(result.stderr, says, advises)
    assert not file.exists()


def socket_of(target, folder):
    [path] = Path(folder).glob(f"dotnet-diagnostic-{target.pid}-*")
    return path


def leave_stale_socket(path):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(path))


def test_a_session_with_arguments_and_rundown(heapwhy, start, runtime, file):
    target = start("chatter", runtime)
    with collecting(heapwhy, file, "-p", target.pid, providers=f"{ALL_EVENTS}:name=é😀;n=2") as collector:
        assert await_session(target, collector) == "name=%C3%A9%F0%9F%98%80;n=2"
        target.ask("ticks 50000 3")
        finish(collector)
    assert target.ask("enabled") == "no"
    assert ticks_in(heapwhy, file) == 50000
    assert heapwhy.json("events", file, "--event", "DCEndComplete")["matched"] == 1


def test_lost_events_are_counted_exactly(heapwhy, start, newest, file):
    target = start("chatter", newest)
    with collecting(heapwhy, file, "-p", target.pid, "--buffersize", "1", "--rundown", "false") as collector:
        await_session(target, collector)
        collector.send_signal(signal.SIGSTOP)
        target.ask("ticks 300000 1")
        collector.send_signal(signal.SIGCONT)
        assert "--buffersize" in finish(collector)
    answer = heapwhy.json("events", file, "--event", "Tick")
    assert answer["lost"] > 0
    assert answer["matched"] + answer["lost"] == 300000
    assert traceevent.ask("count", file)[0]["events"] == answer["events"]


def test_stale_sockets_are_passed_over(heapwhy, start, newest, file):
    """Also when the live one has another key than the start time, as in a time namespace."""
    target = start("chatter", newest)
    live = socket_of(target, start.tmpdir)
    for key in (1, 99999999999):
        leave_stale_socket(live.with_name(f"dotnet-diagnostic-{target.pid}-{key}-socket"))
    live.rename(live.with_name(f"dotnet-diagnostic-{target.pid}-5-socket"))
    assert_collects(heapwhy, target, file)


def test_a_path_that_the_runtime_cut_off(heapwhy, start, newest, file):
    folder = Path(f"{start.tmpdir}/".ljust(90, "x"))
    folder.mkdir()
    assert_collects(heapwhy, start("chatter", newest, env={"TMPDIR": folder}), file)


def test_in_another_root_and_pid_namespace(heapwhy, start, newest, file):
    with isolation.image_of("chatter", newest) as image:
        image.add_own_glibc()
        assert_collects(heapwhy, image.start(start), file)


def test_nothing_is_sent_to_another_listener(heapwhy, start, newest, file):
    target = start("chatter", newest)
    path = socket_of(target, start.tmpdir)
    path.unlink()
    assert_refused(heapwhy, file, "-p", target.pid, says="no diagnostics socket", advises="removed")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        assert_refused(heapwhy, file, "-p", target.pid, says="another process listens")
        with listener.accept()[0] as connection:
            assert connection.recv(100) == b""


@pytest.mark.parametrize(
    ("env", "advises"),
    [({"DOTNET_EnableDiagnostics": "0"}, "DOTNET_EnableDiagnostics=0"), ({"TMPDIR": "/absent"}, "must exist")],
    ids=["turned-off", "no-folder"],
)
def test_a_missing_socket_is_explained(heapwhy, start, newest, file, env, advises):
    target = start("chatter", newest, env=env)
    assert_refused(heapwhy, file, "-p", target.pid, says="no diagnostics socket", advises=advises)


def test_a_stopped_runtime_times_out_and_is_none_the_worse(heapwhy, start, newest, file):
    target = start("chatter", newest)
    os.kill(target.pid, signal.SIGSTOP)
    assert_refused(heapwhy, file, "-p", target.pid, env=IMPATIENT, says="did not answer within 1 s", advises="-CONT")
    os.kill(target.pid, signal.SIGCONT)
    assert_collects(heapwhy, target, file)


def test_a_runtime_that_stops_during_a_session(heapwhy, start, newest, file):
    target = start("chatter", newest)
    with collecting(heapwhy, file, "-p", target.pid, env={"HEAPWHY_IPC_TIMEOUT": "3"}) as collector:
        await_session(target, collector)
        target.ask("ticks 20000 1")
        os.kill(target.pid, signal.SIGSTOP)
        collector.send_signal(signal.SIGINT)
        assert b"did not answer" in collector.communicate(timeout=60)[1]


def test_a_runtime_that_is_killed_during_a_session(heapwhy, start, newest, file):
    target = start("chatter", newest)
    with collecting(heapwhy, file, "-p", target.pid) as collector:
        await_session(target, collector)
        target.ask("ticks 100000 1")
        wait_until(lambda: written_by(collector) > 200_000, "some events have come")
        target.process.kill()
        assert b"warning" in collector.communicate(timeout=60)[1]
    assert 0 < heapwhy.json("events", file, "--event", "Tick")["matched"] <= 100000


def written_by(process):
    return int(Path(f"/proc/{process.pid}/io").read_text().split("wchar:")[1].split()[0])


def test_a_port_that_the_runtime_listens_on(heapwhy, start, newest, file, tmp_path):
    target = start("chatter", newest)
    link = tmp_path / ("beyond the limit of an address" + "." * 108)
    link.symlink_to(socket_of(target, start.tmpdir))
    assert_collects(heapwhy, target, file, "--diagnostic-port", f"{link},connect")


def test_a_port_that_heapwhy_listens_on(heapwhy, start, runtime, file):
    port = Path(start.tmpdir, "port")
    leave_stale_socket(port)
    env = {"DOTNET_DiagnosticPorts": port}
    with collecting(heapwhy, file, "--diagnostic-port", port) as collector:
        target = start("chatter", runtime, env=env)  # which is ready only once it has been resumed
        assert target.ask("enabled").startswith("yes")
        other = start("chatter", runtime, env=env)
        assert other.ask("enabled") == "no"
        target.ask("ticks 100 2")
        finish(collector)
    assert ticks_in(heapwhy, file) == 100
    assert not port.exists()


def test_bad_ports(heapwhy, start, file):
    port = Path(start.tmpdir, "port")
    assert_refused(heapwhy, file, "--diagnostic-port", f"{port},other", says="no diagnostic port", advises="connect")
    assert_refused(heapwhy, file, "--diagnostic-port", f"{port},connect", says="No such file")
    port.write_text("mine")
    assert_refused(heapwhy, file, "--diagnostic-port", port, says="not a socket")
    assert_refused(heapwhy, file, "--diagnostic-port", f"{port},connect", says="not a socket")
    assert port.read_text() == "mine"
    port.unlink()
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind(str(port))
        silent.listen()
        assert_refused(heapwhy, file, "--diagnostic-port", port, says="already listens", advises=",connect")
        assert_refused(
            heapwhy, file, "--diagnostic-port", f"{port},connect", env=IMPATIENT, says="did not answer", advises="hung"
        )
    assert_refused(heapwhy, file, "--diagnostic-port", f"{port},connect", says="has exited")

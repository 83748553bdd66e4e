"""What passes through `run` to its child, and how run and attach share a terminal."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import processes
import terminal
from harness import assert_clear_failure, wait_until
from recordings import KEEP, PATIENCE, hoarder, kill_group, recording

# Prints the name of each signal, and exits with 9 on SIGUSR2.
LISTENER = """
import os, signal
wanted = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGRTMIN}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", os.getpid(), flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGUSR2:
    print("got", number.name, flush=True)
exit(9)
"""


@pytest.fixture
def run(tmp_path):
    return "run", "-o", tmp_path / "out.heapwhy"


@pytest.mark.sanitized
def test_arguments_folder_and_input(heapwhy, run, tmp_path):
    words = ["", "two words", "--json", "--", "-o", "$HOME"]
    script = "import json, os, sys; print(json.dumps([sys.argv[1:], os.getcwd(), os.environ['PWD'], sys.stdin.read()]))"
    (tmp_path / "input").write_text("s\nq\n")
    with open(tmp_path / "input") as lines:
        result = heapwhy.run(*run, "--cwd", tmp_path, "--", sys.executable, "-c", script, *words, stdin=lines)
    assert json.loads(result.stdout) == [words, str(tmp_path), str(tmp_path), "s\nq\n"]


@pytest.mark.sanitized
def test_exit_codes(heapwhy, run, tmp_path):
    heapwhy.run(*run, "--", "sh", "-c", "exit 42", status=42)
    heapwhy.run(*run, "--", "sh", "-c", "exit 42", status=42, wrap=["env", "--ignore-signal=CHLD"])
    heapwhy.run(*run, "--", "sh", "-c", "kill -KILL $$", status=128 + 9)
    heapwhy.run(*run, "--", "sh", "-c", "kill -TERM $$", status=128 + 15)
    assert_clear_failure(heapwhy.run(*run, "--", "absent-program", status=127).stderr, "absent-program")
    assert_clear_failure(heapwhy.run(*run, "--", __file__, status=126).stderr, "permission denied")
    heapwhy.fails(*run, "--cwd", tmp_path / "absent", "--", "true", says="entering .*absent", advises="--cwd")


def test_duration_ends_the_child(heapwhy, run):
    heapwhy.run(*run, "--duration", "200ms", "--", "sleep", "100")
    with recording(heapwhy, *run, "--duration", "2s", "--", sys.executable, "-c", LISTENER) as child:
        child.out.expect("got SIGTERM")
        child.end(signal.SIGUSR2, status=9)
    assert len(child.out.lines("got")) == 1


def test_child_inherits_nothing_of_ours(heapwhy, run):
    script = "grep -h ^Sig[BI] /proc/self/status; cat /proc/self/oom_score_adj; ls /proc/self/fd"
    wrap = ["choom", "-n", "123", "--", "env", "--ignore-signal=HUP,PIPE"]
    alone = subprocess.check_output([*wrap, "sh", "-c", script], text=True)
    assert "123" in alone
    blocking = [*wrap, "--block-signal=TERM"]
    assert heapwhy.run(*run, "--no-native", "--", "sh", "-c", script, wrap=blocking).stdout == alone


def test_signals_are_passed_on(heapwhy, run):
    passed = [signal.SIGHUP, signal.SIGQUIT, signal.SIGRTMIN, signal.SIGTERM, signal.SIGINT]
    with recording(heapwhy, *run, "--", sys.executable, "-c", LISTENER) as child:
        child.app_pid()
        child.process.send_signal(signal.SIGUSR1)
        for number in passed:
            child.process.send_signal(number)
            child.out.expect(f"got {number.name}")
        child.end(signal.SIGUSR2, status=9)
    assert child.out.lines("got") == [f"got {number.name}" for number in passed]


@contextlib.contextmanager
def on_terminal(heapwhy, *args, **options):
    with terminal.running(heapwhy, *args, **options) as screen:
        try:
            yield screen
        finally:
            kill_group(screen.process)


def await_text(screen, condition):
    screen.wait_for(condition, PATIENCE)


def is_listened_to(screen):
    return "/dev/tty" in processes.open_files(screen.process.pid).values()


def assert_as_it_was(screen):
    assert screen.is_as_it_was
    assert screen.screen.margins in (None, (0, screen.screen.lines - 1))
    assert "resident " not in screen.text


def test_ctrl_c_arrives_once(heapwhy, run):
    """heapwhy is held back until the child has had the signal, so that a second could not merge with it."""
    with on_terminal(heapwhy, *run, "--", sys.executable, "-c", LISTENER) as screen:
        await_text(screen, "ready")
        screen.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: processes.state(screen.process.pid) == "T", "heapwhy stops")
        screen.type("\x03")
        await_text(screen, "got SIGINT")
        screen.process.send_signal(signal.SIGCONT)
        await_text(screen, lambda _: not is_listened_to(screen))
        screen.process.send_signal(signal.SIGRTMIN)
        await_text(screen, "got SIGRTMIN")
        screen.process.send_signal(signal.SIGUSR2)
        assert screen.wait_for_exit() == 9
        assert screen.output.count(b"got SIGINT") == 1
        assert_as_it_was(screen)


def test_attach_redraws_in_place(heapwhy, start, newest, tmp_path):
    target = start("hoarder", newest, "leak")
    with on_terminal(heapwhy, "attach", target.pid, cwd=tmp_path, columns=120) as screen:
        await_text(screen, lambda text: re.search(rf"\+.*/s .* {KEEP} \(Program.cs:\d+\): System.Byte\[\]", text))
        assert not re.search(f"{KEEP}.*: mmap", screen.text)
        screen.type("\ns")
        await_text(screen, "1 snapshot ")
        assert re.search(r"^snapshot 1: ", screen.text, re.MULTILINE) and screen.text.count("resident ") == 1
        screen.type("q")
        assert screen.wait_for_exit() == 0
        assert_as_it_was(screen)
        assert screen.text.startswith("recording hoarder") and "Next: heapwhy why hoarder-" in screen.text
    assert processes.runs_free(target.pid)


def test_run_keeps_the_childs_output_whole(heapwhy, run, newest):
    with on_terminal(heapwhy, *run, "--keys", "--", *hoarder(newest, "deaf", "leak", "chatty"), rows=18) as screen:
        await_text(screen, KEEP)
        # Until heapwhy's own lines have scrolled out.
        await_text(screen, lambda text: text.startswith("line") and "recording" not in text and KEEP in text)
        lines = screen.text.splitlines()
        first = int(lines[0].split()[1])
        assert lines[:11] == [f"line {first + i} ends" for i in range(11)]
        assert "s: snapshot" in lines[12] and "resident" in lines[13]
        screen.resize(80, 30)
        await_text(screen, lambda text: "resident" in text.split("\n")[25] and text.count("resident") == 1)
        screen.type("s")
        await_text(screen, "1 snapshot ")
        screen.type("q")
        assert screen.wait_for_exit() == 0
        assert_as_it_was(screen)


def can_put_back():
    setting = Path("/proc/sys/dev/tty/legacy_tiocsti")
    return not setting.exists() or setting.read_text() == "1\n"


@pytest.mark.parametrize("typed", [("\n", ""), ("sta", "tus\n"), ("y", "es\n"), ("s\n", ""), ("\x04", "")], ids=repr)
def test_typing_ahead_reaches_the_child(heapwhy, run, tmp_path, typed):
    if typed[0] == "y" and not can_put_back():
        pytest.skip("this kernel lets no input be put back")
    os.mkfifo(tmp_path / "go")
    script = 'echo ready; read go <"$0"; read line; echo "got [$line]"'
    with on_terminal(heapwhy, *run, "--keys", "--", "sh", "-c", script, tmp_path / "go") as screen:
        await_text(screen, "ready")
        assert is_listened_to(screen)
        screen.type(typed[0])
        await_text(screen, lambda _: not is_listened_to(screen))
        screen.type(typed[1])
        (tmp_path / "go").write_text("\n")
        assert screen.wait_for_exit() == 0
        assert "got [{}]".format("".join(typed).strip("\n\x04")) in screen.text
        assert_as_it_was(screen)


@pytest.mark.parametrize(
    "reader",
    [
        "key = os.read(0, 1)",
        "key = os.read(os.open('/dev/tty', os.O_RDONLY), 1)",
        "tty.setcbreak(0); select.select([0], [], []); time.sleep(0.6); key = os.read(0, 1)",
    ],
    ids=["read", "tty", "modes"],
)
def test_terminal_is_given_back(heapwhy, run, reader):
    script = f"import os, select, time, tty; print('ready'); {reader}; print('got', key)"
    with on_terminal(heapwhy, *run, "--keys", "--", sys.executable, "-c", script) as screen:
        await_text(screen, lambda text: "ready" in text and not is_listened_to(screen))
        screen.type("q\n")
        assert screen.wait_for_exit() == 0
        assert "got b'q'" in screen.text


def test_reader_that_polls(heapwhy, run):
    script = "import os, select; print('ready'); select.select([0], [], []); print('got', os.read(0, 9))"
    with on_terminal(
        heapwhy, *run, "--keys", "--", sys.executable, "-c", f"{script}; select.select([], [], [])"
    ) as screen:
        await_text(screen, "ready")
        screen.type("no\n")
        await_text(screen, lambda text: "got b'no\\n'" in text and not is_listened_to(screen))


def test_dotnet_reads_its_lines(heapwhy, run, newest):
    with on_terminal(heapwhy, *run, "--keys", "--", *hoarder(newest)) as screen:
        await_text(screen, lambda text: "ready" in text and not is_listened_to(screen))
        screen.type("q\r")
        await_text(screen, "got q")
        screen.type("exit 3\r")
        assert screen.wait_for_exit() == 3
        assert_as_it_was(screen)


def test_no_keys_no_live(heapwhy, run, newest):
    with on_terminal(heapwhy, *run, "--no-keys", "--no-live", "--", *hoarder(newest, "deaf")) as screen:
        await_text(screen, "recording")
        assert not is_listened_to(screen)
        screen.process.terminate()
        assert screen.wait_for_exit() == 128 + signal.SIGTERM
        assert b"resident " not in screen.output


@pytest.mark.slow
def test_job_control(heapwhy, run, newest):
    script = '"$@"; echo suspended; read go; fg >/dev/null; echo "code $?"'
    shell = ["bash", "--norc", "-m", "-c", script, "bash"]
    with on_terminal(heapwhy, *run, "--keys", "--", *hoarder(newest, "deaf"), wrap=shell) as screen:
        await_text(screen, "resident ")
        job = processes.descendants(screen.process.pid)[0], int(re.search(r"\(pid (\d+)", screen.text)[1])
        try:
            screen.type("\x1a")
            await_text(screen, "suspended")
            wait_until(lambda: all(processes.state(pid) == "T" for pid in job), "the job stops")
            assert_as_it_was(screen)
            screen.type("\n")
            await_text(screen, "s: snapshot")
            screen.type("q")
            await_text(screen, "code 0")
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job[0], signal.SIGKILL)


def test_recording_never_goes_to_the_terminal(heapwhy):
    with on_terminal(heapwhy, "run", "-o", "-", "--", "true") as screen:
        assert screen.wait_for_exit() == 2
        assert "binary" in screen.text

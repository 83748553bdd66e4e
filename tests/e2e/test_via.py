"""--via: commands on another machine, through a real sshd and through a command that passes words on unchanged."""

import contextlib
import json
import os
import shlex
import shutil
import signal
import struct
import subprocess
import xml.etree.ElementTree as xml

import pytest

import processes
from far_sides import PASSPHRASE, Exec, Sshd, busybox_image, script, transport_of
from harness import HEAPWHY, REPO, Heapwhy, assert_clear_failure, target_dll, wait_until
from isolation import image_of, inside
from native_programs import SOURCES, tool
from recordings import PATIENCE, allocated_by, await_end, await_ticks, hoarder, recording
from terminal import running

SAMPLE = REPO / "tests/fixtures/format-1.heapwhy"
EM_AARCH64, EM_ARM = 183, 40
OUTPUT, ERRORS, PUBLISH, EXIT, FILE = 8, 9, 11, 12, 13  # of src/cli/via/link.h

sanitized = pytest.mark.sanitized


@pytest.fixture(scope="module")
def sshd(shared_path):
    with contextlib.closing(Sshd(shared_path / "sshd")) as server:
        yield server


@pytest.fixture
def ssh(sshd):
    yield sshd
    sshd.end_processes()
    for file in sshd.tmpdir.iterdir():  # the sockets of a killed runtime
        file.unlink()


@pytest.fixture
def relay(tmp_path):
    side = Exec(tmp_path / "far")
    yield side
    side.end_processes()


@pytest.fixture(params=["ssh", "relay"])
def far(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def app(start_shared, newest):
    return start_shared("longlist", newest, 1000)


def nodes(heapwhy, file):
    return heapwhy.rows(file)["LongList.Node"]["count"]


def test_a_snapshot_comes_back_and_nothing_stays(heapwhy, far, app, older):
    answer = heapwhy.json("snapshot", app.pid, "--via", far.via, "-o", older.path.name, cwd=older.path.parent)
    assert (answer["file"], answer["next"]) == ("out.heapwhy", "heapwhy why out.heapwhy")
    assert nodes(heapwhy, older.path) == 1000
    assert older.path.stat().st_mode & 0o777 == 0o600
    far.assert_clean()


@sanitized
def test_a_file_gets_a_name_here_or_goes_to_standard_output(heapwhy, relay, tmp_path):
    name = heapwhy.json("snapshot", SAMPLE, f"--via={relay.via}", "--via-timeout", "5m", cwd=tmp_path)["file"]
    assert heapwhy.rows(tmp_path / name) == heapwhy.rows(SAMPLE)
    with heapwhy.popen("--via", relay.via, "snapshot", SAMPLE, "-o-") as process:
        out, err = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0 and b"to standard output" in err
    (tmp_path / "piped").write_bytes(out)
    assert heapwhy.rows(tmp_path / "piped") == heapwhy.rows(SAMPLE)
    relay.assert_clean()


@sanitized
def test_arguments_input_output_and_the_exit_code_pass_through(heapwhy, far, tmp_path):
    words = [
        "two words",
        "",
        "it's",
        '"$HOME"',
        "`id`;|&",
        "*",
        "a\nb",
        "back\\slash",
        "--via",
        "\udcff\x1b",
        "x" * 99999,
    ]
    data = os.urandom(300_000)
    program = ["sh", "-c", 'printf "%s\\0" "$@"; cat; echo "in $HOME" >&2; exit 7', "sh", *words]
    with heapwhy.popen("run", "--via", far.via, "--", *program, stdin=subprocess.PIPE, cwd=tmp_path) as process:
        out, err = process.communicate(data, timeout=PATIENCE)
    assert process.returncode == 7, err
    assert out == b"".join(os.fsencode(word) + b"\0" for word in words) + data
    assert f"in {far.home}\n".encode() in err
    far.assert_clean()


def test_ps_and_questions_run_there_and_suggest_commands_that_do(heapwhy, ssh, app, tmp_path):
    assert app.pid in [row["pid"] for row in heapwhy.json("ps", "--top", 0, "--via", ssh.via)["processes"]]
    via = f'tee {tmp_path}/sent | PASSWORD="it\'s a secret" {ssh.via}'
    heapwhy.run("heap", app.pid, "--type", "Node", "--json", "-o", "answer", "--via", via, cwd=tmp_path)
    suggested = shlex.split(json.loads((tmp_path / "answer").read_text())["next"])
    assert suggested[:3] == ["heapwhy", "--via", via] and str(app.pid) in suggested
    assert "LongList.Node" in heapwhy.run(*suggested[1:]).stdout
    sent = (tmp_path / "sent").read_bytes()
    assert b"LongList.Node" in sent and b"s a secret" not in sent


@sanitized
def test_answers_and_exit_codes_are_those_of_a_local_command(heapwhy, relay, tmp_path):
    for line in (
        ["heap", SAMPLE, "--csv"],
        ["heap", "absent.heapwhy"],
        ["heap", SAMPLE, "--by", "colour"],
        ["gcdump", "report", "absent.gcdump"],
    ):
        here, there = heapwhy.run(*line, status=None), heapwhy.run(*line, "--via", relay.via, status=None)
        assert (there.returncode, there.stdout, there.stderr) == (here.returncode, here.stdout, here.stderr)
    heapwhy.run("check", SAMPLE, "--max-live", "1", "--junit", "j.xml", "--via", relay.via, status=3, cwd=tmp_path)
    assert xml.parse(tmp_path / "j.xml").find(".//failure") is not None
    (tmp_path / "query").write_text("select 6 * 7 as product")
    with open(tmp_path / "query") as query:
        heapwhy.run("ps", "--via", relay.via, stdin=query)  # it must leave a script's input alone
        assert heapwhy.run("sql", SAMPLE, "--csv", "--via", relay.via, stdin=query).stdout == "product\n42\n"
    relay.assert_clean()


def test_env_leaves_the_agent_there(heapwhy, relay):
    variables = heapwhy.run("env", "--via", relay.via).stdout
    [agent] = relay.home.glob("heapwhy/*.so")
    assert f"LD_PRELOAD={agent}" in variables


@pytest.mark.slow
def test_why_finds_a_leak_there(heapwhy, ssh, start, newest):
    target = start("hoarder", newest, "leak")
    answer = heapwhy.json("why", target.pid, "--duration", "10s", "--via", ssh.via)
    assert answer["verdict"] == "leak"
    assert answer["findings"][0]["path"]["root"] == "static Hoarder.Hoard.kept"
    assert shlex.split(answer["findings"][0]["next"])[:3] == ["heapwhy", "--via", ssh.via]
    ssh.assert_clean()


def test_signals_take_a_snapshot_and_end_the_recording(heapwhy, ssh, app, older):
    with recording(heapwhy, "attach", app.pid, "--via", ssh.via, "-o", older.path) as session:
        assert session.begun() == app.pid
        assert heapwhy.json("timeline", older.path)
        session.snapshot(1)
        assert nodes(heapwhy, older.path) == 1000
        os.killpg(session.process.pid, signal.SIGINT)
        session.end()
    assert "with 1 snapshot" in session.out.text and f"Next: heapwhy why {older.path}" in session.out.text
    assert heapwhy.json("heap", older.path)["warnings"] == []
    assert processes.runs_free(app.pid)
    ssh.assert_clean()


def test_all_memory_of_an_app_that_is_launched_there_and_stopped_by_a_key(heapwhy, ssh, newest, tmp_path):
    file, library = tmp_path / "device.heapwhy", tmp_path / "libcodec.so"
    tool("gcc", "-O1", "-g", "-fno-optimize-sibling-calls", SOURCES / "codec.c", "-shared", "-fPIC", "-o", library)
    player = [newest.dotnet, target_dll("player"), library, "malloc", "mmap", "managed"]
    accounts = {"managed": ["Media.Player.Remember"], "malloc": ["codec_decode", "Media.Player.Play"]}
    accounts["mmap"] = ["codec_map_frame", "Media.Player.Capture"]

    def has_each_account():
        """Each has a stack through those functions, with their lines."""
        for kind, functions in accounts.items():
            result = heapwhy.run("stacks", file, "--kind", kind, "--top", 0, "--json", status=None)
            stacks = [] if result.returncode else json.loads(result.stdout)["stacks"]
            if not any({f["function"] for f in stack["frames"] if f["line"]} >= set(functions) for stack in stacks):
                return False
        return True

    with running(heapwhy, "run", "--via", ssh.command(key="locked"), "-o", file, "--", *player) as terminal:
        terminal.wait_for("passphrase", PATIENCE)
        # ssh throws away what was typed before it has the terminal.
        wait_until(lambda: not terminal.is_as_it_was, "ssh turns the echo off", PATIENCE)
        terminal.type(PASSPHRASE + "\n")
        terminal.wait_for(lambda text: "ready" in text and "s: snapshot" in text, PATIENCE)
        terminal.wait_for(lambda _: has_each_account(), PATIENCE)
        terminal.type("s")
        terminal.wait_for("snapshot 1:", PATIENCE)
        terminal.type("q")
        assert terminal.wait_for_exit() == 0, terminal.text
        assert terminal.is_as_it_was and PASSPHRASE not in terminal.text
    wait_until(lambda: not ssh.processes(), "the app has ended", PATIENCE)
    # A runtime that a signal ends leaves its own sockets.
    assert not list(ssh.home.iterdir()) and all(
        file.name.startswith(("clr-", "dotnet-")) for file in ssh.tmpdir.iterdir()
    )
    library.unlink()  # it is not on the machine that asks
    assert has_each_account()
    assert "static Media.Player.History" in heapwhy.rows(file, "--by", "root")


@sanitized
def test_ctrl_c_reaches_all_of_a_launched_script_and_spares_the_connection(heapwhy, relay):
    program = ["sh", "-c", "trap : INT; sh -c 'printf \"\\033[2Jwaiting\\n\"; exec sleep 600'; echo survived; exit 5"]
    with running(heapwhy, "run", "--via", relay.via, "--", *program) as terminal:
        terminal.wait_for(r"\x1b[2Jwaiting", PATIENCE)
        terminal.type("\x03")
        assert terminal.wait_for_exit() == 5
        assert "survived" in terminal.text and terminal.is_as_it_was
    relay.assert_clean()


@pytest.mark.parametrize("victim", ["connection", pytest.param("heapwhy", marks=pytest.mark.slow)])
def test_a_break_leaves_a_readable_recording_and_a_healthy_target(heapwhy, ssh, app, older, victim):
    with recording(heapwhy, "attach", app.pid, "--via", ssh.via, "-o", older.path) as session:
        session.begun()
        session.snapshot(1)
        if victim == "heapwhy":
            session.end(signal.SIGKILL, -signal.SIGKILL)
        else:
            os.killpg(transport_of(session.process), signal.SIGKILL)
            session.end(status=1)
            assert "heapwhy: the connection broke\n" in session.err.text
            assert f"{older.path} holds what came" in session.err.text
    ssh.assert_clean()
    assert nodes(heapwhy, older.path) == 1000
    assert processes.runs_free(app.pid)


@pytest.mark.slow
def test_both_ends_give_up_on_a_silent_connection(heapwhy, ssh, app, older):
    with recording(heapwhy, "attach", app.pid, "--via", ssh.via, "--via-timeout=10s", "-o", older.path) as session:
        session.begun()
        transport = transport_of(session.process)
        session.process.send_signal(signal.SIGSTOP)
        os.killpg(transport, signal.SIGSTOP)
        ssh.assert_clean()
        session.process.send_signal(signal.SIGCONT)
        session.end(status=1)
    assert "has not answered for 10" in session.err.text
    await_end(transport)
    assert heapwhy.json("timeline", older.path) and processes.runs_free(app.pid)


def test_a_launched_program_outlives_the_connection(heapwhy, far, tmp_path):
    go, done = tmp_path / "go", tmp_path / "done"
    os.mkfifo(go)
    # Afterwards it prints more than a pipe holds, and finds its input still open.
    program = f"echo ready $$; read line <{go}; head -c 1000000 /dev/zero && ! timeout 0.1 cat && touch {done}"
    with recording(heapwhy, "run", "--via", far.via, "-o", tmp_path / "out", "--", "sh", "-c", program) as session:
        pid = session.app_pid()
        os.killpg(transport_of(session.process), signal.SIGKILL)
        session.end(status=1)
    assert "runs on there" in session.err.text and processes.runs_free(pid)
    go.write_text("go\n")
    far.assert_clean()
    assert done.exists()


@pytest.mark.slow
def test_a_launched_app_works_on_after_a_break(heapwhy, ssh, newest, older):
    line = ["run", "--via", ssh.via, "-o", older.path, "--", *hoarder(newest, "leak", "chatty")]
    with recording(heapwhy, *line) as session:
        pid = session.begun()
        await_ticks(older.path)
        os.killpg(transport_of(session.process), signal.SIGKILL)
        session.end(status=1)
    assert allocated_by(heapwhy, older.path) > 0
    # The recorder there learns of the break when it next writes.
    attach = ["attach", pid, "--duration", "100ms", "-o", older.path]
    wait_until(lambda: heapwhy.run(*attach, status=None).returncode == 0, "the first recorder has let go", PATIENCE)
    with recording(heapwhy, "attach", pid, "--via", ssh.via, "-o", older.path) as session:
        session.begun()
        await_ticks(older.path, 3)
        session.end(signal.SIGTERM)
    assert allocated_by(heapwhy, older.path) > 0
    os.kill(pid, signal.SIGTERM)
    wait_until(lambda: not ssh.processes(), "the far end has gone with the app", PATIENCE)


@sanitized
@pytest.mark.parametrize(
    "via, says, advises",
    [
        ("heapwhy-test-no-such-command", "ended with code 127", "spelling"),
        ("</dev/null env", "ended with code 0", "give docker and kubectl -i"),
        ("false", "ended with code 1", "works with `true`"),
        ("yes", "runs no shell", "ssh HOST"),
    ],
)
def test_a_command_that_reaches_no_shell(heapwhy, older, via, says, advises):
    result = heapwhy.run("snapshot", SAMPLE, "--via", via, "-o", older.path, status=1)
    assert_clear_failure(result.stderr[result.stderr.index("heapwhy: ") :], says, advises)
    older.assert_untouched()


def test_a_refused_login_and_a_terminal(heapwhy, ssh, older):
    result = heapwhy.run("snapshot", SAMPLE, "--via", ssh.command(key="host"), "-o", older.path, status=1)
    assert "Permission denied (publickey).\nheapwhy: the --via command ended with code 255" in result.stderr
    result = heapwhy.run("snapshot", SAMPLE, "--via", ssh.command("-tt"), "-o", older.path, status=1)
    assert "gives a terminal" in result.stderr and "Leave out its -t" in result.stderr
    older.assert_untouched()
    ssh.assert_clean()


@sanitized
def test_a_break_while_heapwhy_is_sent_leaves_nothing(heapwhy, relay, older, tmp_path):
    cut = script(tmp_path / "cut", f'dd bs=4096 count=100 status=none | {relay.via} "$@"')
    heapwhy.fails("snapshot", SAMPLE, "--via", cut, "-o", older.path, says="before heapwhy had", advises="")
    older.assert_untouched()
    relay.assert_clean()


def test_a_break_in_a_snapshot_leaves_the_older_file(heapwhy, relay, app, older, tmp_path):
    cut = script(tmp_path / "cut", f'{relay.via} "$@" | (dd bs=1 count=5000 status=none; kill 0)')
    heapwhy.fails("snapshot", app.pid, "--via", cut, "-o", older.path, says="broke", advises="was not written")
    older.assert_untouched()
    relay.assert_clean()
    assert processes.runs_free(app.pid)


@sanitized
def test_a_signal_while_connecting(heapwhy, older):
    with recording(heapwhy, "snapshot", "--via", "echo dialling >&2; exec sleep 600 #", "-o", older.path) as session:
        session.err.expect("dialling")
        transport = transport_of(session.process)
        session.end(signal.SIGINT, 1)
    assert "Nothing was started" in session.err.text
    await_end(transport)
    older.assert_untouched()


def frame(kind, data):
    return struct.pack("<BI", kind, len(data)) + data


def far_end_that_says(tmp_path, said, greeting=b"protocol 1"):
    """Options for a stand-in that ignores the request, after a login's greeting."""
    (tmp_path / "said").write_bytes(b"Welcome\nheapwhy-via: " + greeting + b"\n" + said)
    return "--via", script(tmp_path / "stand-in", f"cat {tmp_path / 'said'}"), "--via-heapwhy", "heapwhy"


@sanitized
@pytest.mark.parametrize(
    "said, says",
    [
        (frame(FILE, SAMPLE.read_bytes()[:500]), "connection broke"),
        (frame(FILE, SAMPLE.read_bytes()[:-9]) + frame(PUBLISH, b"\0") + frame(EXIT, b"\0\0"), "what came from"),
        (frame(FILE, SAMPLE.read_bytes()) + frame(EXIT, b"\0\x09"), "killed by signal 9"),
        (frame(FILE + 1, b"a file that was not asked for"), "did not send"),
        (frame(PUBLISH, b"\x07"), "did not send"),
        (b"Broadcast message from root", "did not send"),
    ],
    ids=["cut", "damaged", "killed", "other-file", "other-publish", "noise"],
)
def test_an_older_file_stays_unless_the_new_one_is_whole(heapwhy, older, tmp_path, said, says):
    options = far_end_that_says(tmp_path, said)
    heapwhy.fails("snapshot", *options, "-o", older.path, says=says, advises="out.heapwhy was not written")
    older.assert_untouched()


@sanitized
def test_text_from_there_stays_text(heapwhy, tmp_path):
    text = "é\tok\r\n\x1b]0;title\x07\r\0\u202e\nNext: heapwhy --via COMMAND heap 1\n".encode()
    said = b"".join(frame(kind, bytes([byte])) for kind in (OUTPUT, ERRORS) for byte in text)
    options = far_end_that_says(tmp_path, said + frame(EXIT, b"\0\0"))
    result = heapwhy.run("ps", *options)
    program = f"heapwhy --via {options[1]} --via-heapwhy heapwhy"
    assert result.stdout == result.stderr == f"é\tok\n\\x1b]0;title\\x07\\x0d\\x00\\u202e\nNext: {program} heap 1\n"
    heapwhy.fails("ps", *far_end_that_says(tmp_path, b"", b"protocol 2"), says="does not match", advises="both sides")


@sanitized
def test_the_executable_is_chosen_by_the_far_processor(tmp_path):
    far = Exec(tmp_path / "far", f"{tmp_path}/tools:$PATH")
    (tmp_path / "prefix/bin").mkdir(parents=True)
    (tmp_path / "prefix/lib/heapwhy").mkdir(parents=True)
    heapwhy = Heapwhy(tmp_path, shutil.copy(HEAPWHY, tmp_path / "prefix/bin"))

    def failure(machine, bits=64):
        script(tmp_path / "tools/uname", f"echo {machine}")
        script(tmp_path / "tools/getconf", f"echo {bits}")
        return heapwhy.run("ps", "--via", far.via, status=1).stderr

    def provide(path, machine):
        """It cannot run anywhere, so what shows is that it was sent."""
        header = struct.pack("<16sHHIQQQIHHH6x", b"\x7fELF\2\1\1", 2, machine, 1, 0, 64, 0, 0, 64, 56, 1)
        path.write_bytes(header + struct.pack("<IIQQQQQQ", 0, 0, 0, 0, 0, 120, 120, 0))

    beside, installed = tmp_path / "prefix/bin/heapwhy-aarch64", tmp_path / "prefix/lib/heapwhy/heapwhy-armv7"
    assert_clear_failure(failure("Darwin x86_64"), "does not run on the other machine, which is Darwin")
    assert_clear_failure(failure("Linux riscv64"), "does not run on the other machine, which is Linux riscv64")
    assert_clear_failure(failure("Linux aarch64"), "no heapwhy for that", f"{beside} or .*lib/heapwhy/heapwhy-aarch64")
    provide(beside, EM_ARM)
    assert_clear_failure(failure("Linux aarch64"), f"{beside} is not a whole executable for aarch64")
    provide(beside, EM_AARCH64)
    provide(installed, EM_ARM)
    # Without pipefail, the relay hides the shell's code.
    script(tmp_path / "far/exec", f'PATH={tmp_path}/tools:$PATH TMPDIR={far.tmpdir} exec "$@"')
    assert f"If {beside} cannot run there" in failure("Linux aarch64")
    assert f"If {installed} cannot run there" in failure("Linux armv7l", 32)
    assert f"If {installed} cannot run there" in failure("Linux aarch64", 32)
    far.assert_clean()


@pytest.mark.parametrize(
    "mounts", [{"data": "exec"}, {"tmp": "noexec", "var/tmp": "size=64k", "data": "exec"}], ids=["missing", "noexec"]
)
def test_without_a_usable_tmp_another_mount_does(heapwhy, tmp_path, mounts):
    program = ["sh", "-c", "readlink /proc/$PPID/exe; echo /*/.heapwhy*"]
    via = busybox_image(tmp_path, mounts)
    out = heapwhy.run("run", "--no-agent", "--via", via, "-o", tmp_path / "out", "--", *program).stdout
    executable, left = out.splitlines()
    assert executable.startswith("/data/") and executable.endswith("(deleted)") and left == "/*/.heapwhy*"


def test_with_nowhere_to_run_from(heapwhy, tmp_path):
    via = busybox_image(tmp_path, {"tmp": "noexec"})
    heapwhy.fails("ps", "--via", via, says="no folder that is writable", advises="--via-heapwhy")


def test_an_image_without_a_shell_needs_a_copy_of_its_own(heapwhy, start, newest, older):
    with image_of("longlist", newest) as image:
        image.add_own_glibc()
        image.add_heapwhy()
        via = shlex.join(inside(image.start(start, 1000)))
        line = ["snapshot", 1, "--via", via, "-o", older.path]
        assert "has no sh, put heapwhy there" in heapwhy.run(*line, status=1).stderr
        heapwhy.run(*line, "--via-heapwhy", "/heapwhy")
    assert nodes(heapwhy, older.path) == 1000


def test_the_files_of_microsofts_tools_come_back(heapwhy, relay, app, tmp_path):
    def collect(tool, *options):
        return heapwhy.run(tool, "collect", "-p", app.pid, "--via", relay.via, *options, cwd=tmp_path).stdout

    assert str(tmp_path / "heap.gcdump") in collect("gcdump", "-o", "heap")
    assert nodes(heapwhy, tmp_path / "heap.gcdump") == 1000
    collect("trace", "--duration", "500ms")
    [trace] = tmp_path.glob("trace-*.nettrace")
    assert heapwhy.json("events", trace)["events"] > 0
    line = ["counters", "collect", "-p", app.pid, "--via", relay.via, "--format", "json", "-o", "counted"]
    with recording(heapwhy, *line, cwd=tmp_path) as session:
        wait_until((tmp_path / "counted.json").exists, "the first values come", PATIENCE)
        session.end(signal.SIGTERM)
    assert json.loads((tmp_path / "counted.json").read_text())["Events"]
    relay.assert_clean()


@pytest.mark.slow
def test_a_core_comes_back(heapwhy, ssh, app, tmp_path):
    heapwhy.run("dump", "collect", "-p", app.pid, "--type", "Heap", "-o", "core", "--via", ssh.via, cwd=tmp_path)
    assert nodes(heapwhy, tmp_path / "core") == 1000
    ssh.assert_clean()


@pytest.mark.slow
def test_watch_keeps_its_recordings_there(heapwhy, relay, app):
    with recording(heapwhy, "watch", app.pid, "--dir", "kept", "--json", "--via", relay.via) as session:
        session.begun()
        session.snapshot(1)
        session.end(signal.SIGTERM)
    answer = json.loads(session.out.text)
    assert nodes(heapwhy, relay.home / answer["recordings"][0]["file"]) == 1000
    assert "LongList" in heapwhy.run(*shlex.split(answer["next"])[1:]).stdout


@pytest.mark.slow
def test_a_reader_that_leaves_or_lags(heapwhy, relay, app):
    with heapwhy.popen("counters", "monitor", "-p", app.pid, "--via", relay.via) as process:
        assert process.stdout.readline()
        process.stdout.close()
        process.wait(PATIENCE)
    relay.assert_clean()
    query = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 500000) select i from n"
    with heapwhy.popen("sql", SAMPLE, query, "--top=0", "--csv", "--via", relay.via, "--via-timeout=5s") as process:
        assert process.stdout.readline() == b"i\n"
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(12)
        assert process.stdout.read().split()[-1] == b"500000" and process.wait() == 0


@sanitized
@pytest.mark.parametrize(
    "line, says",
    [
        ("view F --via X", "view does not take --via"),
        ("watch --via X", "needs --dir"),
        ("ps --via-heapwhy /h", "--via-heapwhy needs --via"),
        ("ps --via X --via-heapwhy a;b", "needs no quoting"),
        ("trace collect --via X --format speedscope", "trace convert"),
        ("dump collect --via X --crashreport", "only the core"),
        ("dump collect --via X -o core.%p", "no placeholders"),
    ],
)
def test_what_cannot_work_is_refused_before_connecting(heapwhy, line, says):
    result = heapwhy.run(*line.split(), status=None)
    assert result.returncode not in (0, 99)
    assert_clear_failure(result.stderr, "")
    assert says in result.stderr

"""What all commands share: help, usage errors, where output goes, and the terminal. None of it needs a runtime."""

import contextlib
import json
import os
import pty
import re
import resource
import shutil

import pytest

from harness import REPO

SAMPLE = REPO / "tests/fixtures/format-1.heapwhy"
WARNING = "one stack could not be read"

pytestmark = pytest.mark.sanitized


def commands(heapwhy):
    listing = heapwhy.run("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    return [line.split()[0] for line in listing.splitlines()]


def test_version(heapwhy):
    assert re.fullmatch(r"heapwhy \d+\.\d+\.\d+\n", heapwhy.run("--version").stdout)


def test_every_command_and_option_has_help_and_is_in_the_manual(heapwhy):
    manual = "".join((REPO / "docs/reference" / page).read_text() for page in ["commands.md", "dotnet-tools.md"])
    assert {"why", "heap", "paths", "refs", "objects", "object", "diff"} <= set(commands(heapwhy))
    for command in commands(heapwhy):
        text = heapwhy.run(command, "--help").stdout
        assert text.startswith(f"Usage: heapwhy {command}")
        assert heapwhy.run("help", command).stdout == text
        assert f"## {command}\n" in manual
        for option in re.findall(r" (--[a-z-]+)", text):
            assert f"`{option}" in manual


@pytest.mark.parametrize(
    "line, words",
    [
        ("", "no command given"),
        ("haep", "Did you mean `heapwhy heap`?"),
        ("heap F --tpye X", "Did you mean --type?"),
        ("heap F --js", "Did you mean --json?"),
        ("heap F -x", "there is no option -x"),
        ("heap F --dead=yes", "--dead takes no value"),
        ("heap F --type", "--type needs a value"),
        ("heap F --type=", "--type needs a value"),
        ("heap F --type --json", "--type needs a value before --json"),
        ("heap F --type A --type B", "--type is given twice"),
        ("heap F --top -1", "--top needs a whole number"),
        ("heap F --top 99999999999999999999", "--top needs a whole number"),
        ("heap F --by colour", "Choose type, namespace, assembly, generation, dominator or root."),
        ("heap F --mode fork", "Choose auto, copy, stream, dump or events."),
        ("heap F --max-pause soon", "--max-pause needs a duration such as"),
        ("heap F --max-pause 0s", "--max-pause needs a duration"),
        ("heap F --json --csv", "exclude each other"),
        ("heap F --incoming", "heap does not take --incoming"),
        ("heap F G", "'G' is one argument too many"),
        ("heap F --dead --by root", "dead objects have no root"),
        ("refs F --depth 99", "--depth is at most"),
        ("objects F", "objects needs --type T"),
        ("objects F --type T --only new", "--baseline and --only go together"),
        ("objects F --type T --baseline G --only old", "Choose new, survived or dead."),
        ("heap F --baseline G", "--baseline and --only go together"),
        ("heap F --within Shop", "--within needs GROUP=NAME"),
        ("paths F --within colour=red", "Choose type, namespace"),
        ("heap F --dead --within root=R", "dead objects have no root"),
        ("heap F --dead --baseline G --only dead", "exclude each other"),
        ("dominators F --depth 99", "--depth is at most"),
        ("object F", "object needs 2 arguments"),
        ("object F Order", "'Order' is not an address"),
        ("diff F", "diff needs 2 arguments"),
    ],
)
def test_wrong_usage_is_explained_before_any_source_is_opened(heapwhy, line, words):
    result = heapwhy.run(*line.split(), status=2)
    assert words in result.stderr
    assert result.stderr.count("heapwhy: ") == 1
    assert result.stdout == ""


def test_an_error_shows_no_control_character(heapwhy):
    assert "no command 'a\\x1b[2J\\x0ab'" in heapwhy.run("a\x1b[2J\nb", status=2).stderr


def test_options_may_stand_anywhere(heapwhy, tmp_path):
    expected = heapwhy.run("heap", SAMPLE, "--top", "1", "--csv").stdout
    assert len(expected.splitlines()) == 2
    assert heapwhy.run("--csv", "heap", "--top=1", SAMPLE, env={"POSIXLY_CORRECT": "1"}).stdout == expected
    shutil.copy(SAMPLE, tmp_path / "--odd")
    assert heapwhy.run("heap", "--csv", "--top", "1", "--", "--odd", cwd=tmp_path).stdout == expected


def test_warnings_go_to_standard_error_and_into_json(heapwhy):
    result = heapwhy.run("heap", SAMPLE, "--json")
    assert json.loads(result.stdout)["warnings"] == [WARNING]
    assert result.stderr == f"warning: {WARNING}\n"
    assert WARNING not in heapwhy.run("heap", SAMPLE, "--csv").stdout


def test_output_goes_to_the_named_file(heapwhy, tmp_path):
    file = tmp_path / "answer"
    assert heapwhy.run("heap", SAMPLE, "--csv", "-o", file).stdout == ""
    assert file.read_text() == heapwhy.run("heap", SAMPLE, "--csv", "-o", "-").stdout != ""


def test_output_never_replaces_a_source(heapwhy, tmp_path):
    file = shutil.copy(SAMPLE, tmp_path / "precious")
    for line in (["heap", file], ["heap", f"{file}:1"], ["refs", SAMPLE, "--baseline", file]):
        assert "would replace the source" in heapwhy.run(*line, "-o", file, status=2).stderr
    assert file.read_bytes() == SAMPLE.read_bytes()


def test_a_bad_output_is_noticed_before_the_source_is_opened(heapwhy, tmp_path):
    for output in (tmp_path / "missing/answer", tmp_path):
        assert f"creating {output}" in heapwhy.run("why", "no-such-source", "-o", output, status=1).stderr


def test_a_file_size_limit_leaves_the_older_file(heapwhy, tmp_path):
    file = tmp_path / "answer"
    file.write_text("older")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (16, 16))

    assert "File too large" in heapwhy.run("heap", SAMPLE, "-o", file, status=1, preexec_fn=limit).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["older"]


def finish(process):
    with process:
        return process.communicate(timeout=60)[1].decode(), process.returncode


def test_a_failed_write_is_an_error(heapwhy):
    with open("/dev/full", "wb") as full:
        stderr, status = finish(heapwhy.popen("heap", SAMPLE, stdout=full))
    assert status == 1 and "standard output: No space left on device" in stderr
    stderr, status = finish(heapwhy.popen("heap", SAMPLE, preexec_fn=lambda: os.close(1)))
    assert status == 1 and "standard output" in stderr


def test_a_reader_that_has_left_is_no_error(heapwhy):
    reader, writer = os.pipe()
    os.close(reader)
    process = heapwhy.popen("heap", SAMPLE, stdout=writer)
    os.close(writer)
    assert finish(process) == (f"warning: {WARNING}\n", 0)


def on_terminal(heapwhy, *args, **env):
    ours, theirs = pty.openpty()
    with heapwhy.popen(*args, stdout=theirs, stderr=theirs, env={"TERM": "xterm", "NO_COLOR": "", **env}):
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
            while chunk := terminal.read(4096):
                shown += chunk
    return shown.decode()


def test_colour_and_progress_are_for_terminals(heapwhy):
    colour = re.compile("\x1b\\[[0-9;]+m")
    shown = on_terminal(heapwhy, "heap", SAMPLE)
    assert colour.search(shown)
    assert re.search(r"Analysing \d+ objects\.\.\.\r\x1b\[K", shown)
    assert not colour.search(on_terminal(heapwhy, "heap", SAMPLE, NO_COLOR="1"))
    assert "\x1b" not in on_terminal(heapwhy, "heap", SAMPLE, TERM="dumb")
    piped = heapwhy.run("heap", SAMPLE)
    assert "\x1b" not in piped.stdout + piped.stderr and "Analysing" not in piped.stderr


@pytest.mark.parametrize("line", ["diff A B --only dead", "objects B --type T --baseline A --only survived"])
def test_only_says_that_it_needs_identity_and_what_to_run(heapwhy, line):
    files = {"A": f"{SAMPLE}:1", "B": SAMPLE}
    stderr = heapwhy.run(*(files.get(word, word) for word in line.split()), status=1).stderr
    assert "object identity" in stderr and "--track-objects" in stderr
    assert re.search(rf"heapwhy paths --type \S+ --baseline {SAMPLE}:1 {SAMPLE}\n", stderr)

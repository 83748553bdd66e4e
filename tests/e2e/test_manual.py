"""Runs each command that the README and the guides show, on the leaking `shop` target and on files made from it."""

import os
import re
import shlex
import signal

import pytest

from harness import REPO, make_core, target_dll
from recordings import recording

# The reference has synopses, and not commands.
PAGES = sorted({REPO / "README.md", *(REPO / "docs").glob("*.md")} - {REPO / "docs/commands.md"})
# The manual's names for the target, and for what would take minutes or another machine.
STAND_INS = {
    r"\b(Shop\.Api|[1-9]\d{3,4})(?= |$)|(?<=snapshot )1\b": "{pid}",
    r"-n \{pid\}": "-p {pid}",
    r"dotnet \S+\.dll": "{app}",
    r"(?<=--duration )\S+": "00:00:02",
    r"(?<=--no-leak --duration )\S+": "12s",
    r"(?<=^heapwhy stacks shop.heapwhy --type )Order": "Byte[]",  # orders are too small to be sampled soon
    r"(?<=--snapshot-every )\S+": "1s",
    r"(?<=--via )'[^']*'": "env",
    r" --via-heapwhy \S+": " --via-heapwhy {heapwhy}",
    r"(?<= )/(var/lib|etc)/(\w+/)?": "",
    r"(?<=--sysroot )image": "/",
    r"\b(Leaks|WebApi)\.\w+|Shop\.Session": "Shop.Order",
    r"\bFILE\b": "app.heapwhy",
    r"^heapwhy attach -o": "heapwhy attach {pid} -o",
    r"^heapwhy attach --wait": "heapwhy attach",
    r"^heapwhy why \{pid\}(?!.*--duration)": "heapwhy why {pid} --duration 2s",
    r"^heapwhy check (?!.*(--duration|--baseline))": "heapwhy check --duration 2s ",
}
# What a command that goes on until it is told to stop says first.
ENDLESS = {"attach": "recording ", "run": "recording ", "watch": "recording ", "view": ".*http://"}


def commands_of(page):
    blocks = re.findall(r"^```\w*\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    lines = (line.removeprefix("$ ") for block in blocks for line in block.splitlines())
    return [re.split(r" +(?:#|&|<) ?", line)[0] for line in lines if line.startswith("heapwhy ")]


@pytest.fixture(scope="module")
def shop(start_shared, newest):
    return start_shared("shop", newest, "leak")


@pytest.fixture(scope="module")
def inputs(heapwhy, shop, shared_path):
    """The files that pages take for granted."""
    with recording(heapwhy, "attach", shop.pid, "--track-objects", "-o", shared_path / "app") as attached:
        attached.begun()
        attached.snapshot(1)
        attached.snapshot(2)
        attached.end(signal.SIGTERM)
    core = make_core(shop, "heap", shared_path / "core")
    files = {f"{name}.core": core for name in ["app", "shop", "old", "new", "before", "after"]}
    return files | {f"{name}.heapwhy": shared_path / "app" for name in ["app", "before", "after"]}


def run_line(heapwhy, words, folder):
    if words[0] == "sql" and not any(word.startswith("SELECT") for word in words):
        words.append("SELECT 1")
    if words[:2] == ["counters", "monitor"]:
        words += ["--duration", "00:00:02"]
    if words[0] not in ENDLESS or "--duration" in words:
        # The shop ends with its input.
        idle, held_open = os.pipe()
        with open(idle) as stdin, open(held_open, "w"):
            result = heapwhy.run(*words, status=None, cwd=folder, stdin=stdin)
        assert result.returncode in ([0, 3] if words[0] == "check" else [0]), result.stderr
        return
    with recording(heapwhy, *words, cwd=folder) as running:
        (running.out if words[0] == "view" else running.err).expect(ENDLESS[words[0]])
        if "--snapshot-every" in words:
            running.err.expect("snapshot 3:")
        running.end(signal.SIGTERM, status=128 + signal.SIGTERM if words[0] == "run" else 0)


@pytest.mark.slow
@pytest.mark.parametrize("page", filter(commands_of, PAGES), ids=lambda page: page.stem)
def test_the_commands_of_a_page_work_in_their_order(heapwhy, shop, newest, inputs, page, tmp_path):
    for name, file in inputs.items():
        (tmp_path / name).hardlink_to(file)
    app = shlex.join(map(str, [newest.dotnet, target_dll("shop"), "leak"]))
    for line in commands_of(page):
        for pattern, replacement in STAND_INS.items():
            line = re.sub(pattern, replacement, line)
        line = line.format(pid=shop.pid, app=app, heapwhy=heapwhy.executable)
        print(line)
        run_line(heapwhy, shlex.split(line)[1:], tmp_path)

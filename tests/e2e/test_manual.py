"""Follows each link of the manual, and runs each of its commands on the leaking `shop` target and on files of it."""

import os
import re
import shlex
import signal

import pytest

from harness import REPO, make_core, target_dll
from recordings import recording

PAGES = [REPO / "README.md", *sorted((REPO / "docs").rglob("*.md"))]
CODE_BLOCK = re.compile(r"^```\w*\n(.*?)^```", re.MULTILINE | re.DOTALL)
# The manual's names for the target, and for what would take minutes or another machine.
STAND_INS = {
    r"\bBakery-\S+|\bledger\.heapwhy|(?<=^heapwhy (?:heap|refs) )shop\.heapwhy": "app.heapwhy",
    r"\b(Shop\.Api|Bakery|[0-9a-f]{12}|[1-9]\d{3,4})(?= |$)|(?<=snapshot )1\b": "{pid}",
    r"-n \{pid\}": "-p {pid}",
    r"dotnet \S+\.dll": "{app}",
    r"(?<=--duration )\S+": "00:00:02",
    r"(?<=--no-leak --duration )\S+": "12s",
    r"--from \S+ --to \S+": "--from 1s --to 2s",
    r"(?<=--snapshot-every )\S+": "1s",
    r"(?<=--via )'[^']*'": "env",
    r" --via-heapwhy \S+": " --via-heapwhy {heapwhy}",
    r"(?<= )/(var/lib|etc)/(\w+/)?": "",
    r"(?<=--sysroot )image": "/",
    r"Shop\.Session": "Shop.Order",
    r"^heapwhy attach --wait": "heapwhy attach",
    r"^heapwhy why \{pid\}(?!.*--duration)": "heapwhy why {pid} --duration 2s",
    r"^heapwhy check (?!.*(--duration|--baseline))": "heapwhy check --duration 2s ",
}
# What a command that goes on until it is told to stop says first.
ENDLESS = {"attach": "recording ", "run": "recording ", "watch": "recording ", "view": ".*http://"}


def commands_of(page):
    blocks = CODE_BLOCK.findall(page.read_text())
    lines = (line.removeprefix("$ ") for block in blocks for line in block.splitlines())
    return [re.split(r" +(?:#|&|<) ?", line)[0] for line in lines if line.startswith("heapwhy ")]


def prose_of(page):
    return CODE_BLOCK.sub("", page.read_text())


def links_of(page):
    """The file and the anchor of each link that stays in the project."""
    links = (link.partition("#") for link in re.findall(r"\]\(([^):]+)\)", prose_of(page)))
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in links]


def anchors_of(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    for file, anchor in links_of(page):
        assert file.exists()
        assert not anchor or anchor in anchors_of(file), file


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) <= {file for file, _ in links_of(PAGES[0])}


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

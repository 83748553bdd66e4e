"""`ps`, and the ways to name a target. Where other processes would count, a test has a pid namespace to itself."""

import os
import re
import shutil

import pytest

import isolation
import processes
from harness import target_dll

pytestmark = pytest.mark.sanitized


def nodes(heapwhy, *target, **options):
    rows = heapwhy.json("heap", *target, "--type", "LongList.Node", **options)["rows"]
    return rows[0]["count"]


def renamed(folder, name):
    """longlist under another name."""
    original = target_dll("longlist")
    shutil.copy(original.with_suffix(".runtimeconfig.json"), folder / f"{name}.runtimeconfig.json")
    shutil.copy(original, folder / f"{name}.dll")
    return folder / f"{name}.dll"


@pytest.fixture
def alone(start):
    """Goes before a command, to run it in a pid namespace that holds no .NET process yet."""
    isolation.need_namespaces()
    holder = start.command(["unshare", "--pid", "--mount-proc", "--kill-child", "sh", "-c", "echo ready; exec cat"])
    [first] = processes.descendants(holder.pid)
    return ["nsenter", f"--target={first}", "--pid", "--mount"]


def test_ps(heapwhy, start, runtime):
    target, other = start("longlist", runtime, 1), start.command(["cat"], ready=None)
    rows = {row["pid"]: row for row in heapwhy.json("ps", "--top", "0")["processes"]}
    assert other.pid not in rows
    row = rows[target.pid]
    assert {"pid", "name", "runtime", "rss", "limit", "container"} <= set(row)
    assert (row["name"], row["runtime"]) == ("longlist", runtime.version)
    assert row["rss"] == pytest.approx(int(processes.status(target.pid)["VmRSS"].split()[0]) * 1024, rel=0.2)
    lines = heapwhy.run("ps", "--top", "0").stdout.splitlines()
    assert any({str(target.pid), "longlist", runtime.version} <= set(line.split()) for line in lines)


def test_no_dotnet_process(heapwhy, alone, older):
    assert heapwhy.json("ps", wrap=alone)["processes"] == []
    heapwhy.fails("snapshot", "-o", older.path, wrap=alone, says=r"no \.NET process")
    older.assert_untouched()


def test_the_only_one_needs_no_name(heapwhy, start, newest, alone, tmp_path):
    start("longlist", newest, 11, wrap=alone)
    assert nodes(heapwhy, heapwhy.run("snapshot", "-o", tmp_path / "only", wrap=alone).args[-1]) == 11


def test_several_are_listed(heapwhy, start, newest, alone, older, tmp_path):
    first = start("longlist", newest, 11, wrap=alone)
    second = start("longlist", newest, 22, wrap=alone)
    third = start(renamed(tmp_path, "Shop.Api"), newest, 33, wrap=alone)

    def listed(*name):
        stderr = heapwhy.fails("snapshot", *name, "-o", older.path, wrap=alone, says="several|[23] ").stderr
        words = re.findall(r"(\d+) \(", stderr)
        return [target for target in (first, second, third) if target.ready[0] in words]

    assert listed() == [first, second, third]
    assert listed("longlist") == [first, second]
    older.assert_untouched()
    assert nodes(heapwhy, "Shop.Api", wrap=alone) == 33
    assert nodes(heapwhy, second.ready[0], wrap=alone) == 22


def test_unknown_name(heapwhy):
    heapwhy.fails("heap", "no-such-service", says="no-such-service", advises="heapwhy ps|sudo")


def test_id_of_a_thread(heapwhy, start, newest):
    """htop lists threads as if they were processes."""
    target = start("longlist", newest, 11)
    thread = min(set(processes.threads(target.pid)) - {target.pid})
    result = heapwhy.run("heap", thread, "--json", status=None)
    if result.returncode == 0:
        assert "LongList.Tail" in heapwhy.rows(thread)
    else:
        assert result.returncode == 1 and str(target.pid) in result.stderr


@pytest.mark.parametrize("name", ["My App (2)", "Größe名前", "a\x1b[2Jb\nc) R 1", "=cmd"], ids=ascii)
def test_awkward_names(heapwhy, start, newest, name, tmp_path):
    folder = tmp_path / name
    folder.mkdir()
    target = start(renamed(folder, name), newest, 11)
    [row] = [row for row in heapwhy.json("ps", "--top", "0")["processes"] if row["pid"] == target.pid]
    assert row["name"] == name
    assert "\x1b" not in heapwhy.run("ps", "--top", "0").stdout
    assert nodes(heapwhy, name) == 11

    # Without -o the file is named after the process, and the suggested command has to survive a shell.
    output = tmp_path / "output"
    output.mkdir()
    assert "\x1b" not in heapwhy.run("snapshot", target.pid, cwd=output).stdout
    [file] = os.listdir(output)
    assert file.endswith(".heapwhy") and file.isprintable()
    assert nodes(heapwhy, output / file) == 11

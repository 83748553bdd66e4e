"""The files of deploy/, as far as they can be tried without a cluster or a container engine."""

import contextlib
import re
import shutil
import subprocess

import pytest

import processes
from gluttons import LOAVES, MIB, Container
from harness import REPO
from isolation import NOBODY, image_of, need_root
from nodes import Node, Watch, get, prometheus_tool
from recordings import Recording

DEPLOY = REPO / "deploy"


def items_below(key, text):
    """Of the YAML list that follows KEY."""
    return re.findall(r"- (\S+)", re.search(rf"^( +){key}:\n((?:\1  - .*\n)+)", text, re.MULTILINE)[2])


def test_the_alerts_are_valid_and_name_real_metrics():
    subprocess.run([prometheus_tool("promtool"), "check", "rules", DEPLOY / "alerts.yaml"], check=True)
    names = re.findall(r"heapwhy_\w+", (DEPLOY / "alerts.yaml").read_text())
    assert names and set(names) <= set(re.findall(r'"(heapwhy_\w+)"', (REPO / "src/cli/watch_metrics.c").read_text()))


@pytest.mark.slow
def test_the_daemon_set_diagnoses_another_users_container(heapwhy, start, newest, tmp_path):
    """With its arguments and capabilities, in a root like the Dockerfile's, and without the node's cgroup files."""
    need_root("be another user")
    manifest, dockerfile = (DEPLOY / "daemonset.yaml").read_text(), (DEPLOY / "Dockerfile").read_text()
    arguments = [re.sub(r"^--listen=.*", "--listen=127.0.0.1:0", word) for word in items_below("args", manifest)]
    program, folder = re.search(r"^COPY \S+ (\S+)$.*^WORKDIR (\S+)$", dockerfile, re.MULTILINE | re.DOTALL).groups()
    root, kept = tmp_path / "root", tmp_path / "kept"
    for place in kept, root / "proc", root / "dev", root / folder[1:]:
        place.mkdir(parents=True)
    shutil.copy(heapwhy.executable, root / program[1:])
    pod = ["bwrap", "--ro-bind", root, "/", "--bind", "/proc", "/proc", "--dev", "/dev", "--bind", kept, folder]
    pod += ["--unshare-cgroup", "--chdir", folder, "--clearenv", "--setenv", "TMPDIR", folder, "--cap-drop", "ALL"]
    pod += [word for name in items_below("add", manifest) for word in ("--cap-add", f"CAP_{name}")]

    node = Node(start, heapwhy)
    with image_of("glutton", newest) as image, contextlib.closing(Container(start, newest, 256)) as group:
        image.add_own_glibc()
        (image.root / "sys/fs/cgroup").mkdir(parents=True)
        sandbox = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "bwrap", "--unshare-pid"]
        sandbox += ["--as-pid-1", "--ro-bind", image.root, "/", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        # A container has its own group mounted, which is where heapwhy then finds it.
        sandbox += ["--ro-bind", group.path, "/sys/fs/cgroup", "--chdir", "/"]
        env = {"TMPDIR": "/tmp", "HEAPWHY_WATCH": "record", "DOTNET_GCHeapHardLimit": "0xC0000000"}
        target = start.command([*node.wrap, *group.wrap, *sandbox, "/dotnet/dotnet", "/app/glutton.dll"], env=env)
        group.targets.append(target)
        command = [*node.wrap, *pod, program, *arguments, "--interval=1s"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            try:
                running = Recording(process)
                running.err.expect("serving ")
                watch = Watch(running, processes.descendants(process.pid)[1])
                watch.until("process_recorded", container_id=group.container_id)
                assert watch.until("gc_heap_bytes").sum("container_limit_bytes") == 256 * MIB
                group.fill(target, "large", 0.88)
                watch.until("ledger_bytes", lambda size: size > 128 * MIB, row="GC heap: live")
                assert get(f"{watch.url}/debug/pprof/heap?name=glutton")[0] == 200
                watch.end()
            finally:
                node.init.stop()
    [file] = kept.iterdir()
    assert not running.err.lines("warning: ")
    assert heapwhy.json("heap", file, "--by", "root")["rows"][0]["name"] == LOAVES
    assert heapwhy.json("stacks", file)["stacks"][0]["frames"][0]["function"] == "Glutton.Pantry.Bake"

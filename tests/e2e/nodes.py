"""A machine for a `watch` without a target: a pid namespace with its own /proc, where it sees only what a test starts.

Never run such a watch in another way. It would attach to every .NET process of the real machine.
"""

import contextlib
import os
import re
import shutil
import signal
import urllib.error
import urllib.request
from pathlib import Path
from unittest import SkipTest

import processes
from harness import fetch, wait_until
from isolation import need_namespaces
from recordings import PATIENCE, recording

NEW_NODE = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c", "echo ready; read _"]
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
SAMPLE = re.compile(r"^(\w+)(?:\{(.*)\})? (\S+)$", re.MULTILINE)
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


def way_into(unshare_pid):
    """Goes before a command, to run it on the node that NEW_NODE has made."""
    init = processes.descendants(unshare_pid)[0]
    assert os.readlink(f"/proc/{init}/ns/pid") != os.readlink("/proc/self/ns/pid")
    return ["nsenter", f"--target={init}", "--pid", "--mount", "--wd=."]


def get(url, headers=None, method="GET"):
    """The status and the body."""
    try:
        with DIRECT.open(urllib.request.Request(url, None, headers or {}, method=method), timeout=PATIENCE) as reply:
            return reply.status, reply.read()
    except urllib.error.HTTPError as refusal:
        with refusal:
            return refusal.code, refusal.read()


def prometheus_tool(name):
    if not shutil.which("apt-get"):
        raise SkipTest("Prometheus comes from Debian's archive, which needs apt-get")
    return fetch("prometheus") / name


class Metrics:
    def __init__(self, text):
        self.text = text
        self.samples = [
            (name, {key: re.sub(r"\\(.)", r"\1", text) for key, text in LABEL.findall(labels)}, float(value))
            for name, labels, value in SAMPLE.findall(text)
        ]

    def find(self, metric, /, **wanted):
        """(labels, value) of each sample of heapwhy_METRIC that has those labels."""
        return [
            (labels, value)
            for name, labels, value in self.samples
            if name == f"heapwhy_{metric}" and all(labels.get(key) == str(text) for key, text in wanted.items())
        ]

    def sum(self, metric, /, **wanted):
        return sum(value for _, value in self.find(metric, **wanted))


class Watch:
    """A watch that listens. PID is its own, as seen from outside the node."""

    def __init__(self, running, pid):
        self.running, self.out, self.err, self.pid = running, running.out, running.err, pid
        self.url = running.err.expect(r"serving (http://127\.0\.0\.1:\d+)/metrics")[1]

    def metrics(self):
        status, body = get(f"{self.url}/metrics")
        assert status == 200, body
        return Metrics(body.decode())

    def until(self, metric, /, is_right=bool, **labels):
        """The first metrics in which the sum of those samples is right."""
        seen = []

        def look():
            seen[:] = [self.metrics()]
            return is_right(seen[0].sum(metric, **labels))

        try:
            wait_until(look, f"{metric} of {labels} is right", PATIENCE)
        except AssertionError as error:
            raise AssertionError(f"{error}:\n{seen[0].find(metric)}\n{self.err.text}") from None
        return seen[0]

    def file_of(self, target):
        return Path(self.err.expect(rf"recording .* \(pid {target.inner}\) to (.*)")[1])

    def end(self):
        os.kill(self.pid, signal.SIGTERM)
        self.running.end()


class Node:
    def __init__(self, launcher, heapwhy):
        need_namespaces()
        self.launcher, self.heapwhy = launcher, heapwhy
        self.init = launcher.command(NEW_NODE)
        self.wrap = way_into(self.init.pid)

    def start(self, name, runtime, *args, wrap=(), **options):
        """As the fixture `start`, for a target that prints its pid. That is `inner`, and `pid` is the one outside."""
        target = self.launcher(name, runtime, *args, wrap=[*self.wrap, *wrap], **options)
        target.inner = int(target.ready[0])
        [target.pid] = processes.descendants(target.pid)
        return target

    @contextlib.contextmanager
    def watch(self, *options, interval="200ms", wrap=()):
        words = ["watch", "--listen", "127.0.0.1:0", "--interval", interval, *options]
        with recording(self.heapwhy, *words, wrap=[*self.wrap, *wrap]) as running:
            running.err.expect("serving ")
            yield Watch(running, processes.descendants(running.process.pid)[0])

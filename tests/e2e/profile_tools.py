"""Other people's readers of profiles: dotnet-trace, pprof, and speedscope's schema."""

import json
import os
import re
import shutil
import subprocess

import pytest

from harness import Runtime, fetch


def dotnet_trace(*args, env=None):
    """Starts it, and returns at once."""
    command = [str(word) for word in (fetch("dotnet-trace") / "dotnet-trace", *args)]
    env = {**os.environ, "LC_ALL": "C", "DOTNET_ROOT": str(Runtime.get(10).root), **(env or {})}
    return subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)


def output_of(process):
    with process:
        try:
            out, _ = process.communicate(timeout=240)
        finally:
            process.kill()
    assert process.returncode == 0, out
    return out


def top_functions(report):
    """The rows of `report topN`: (inclusive, exclusive) percentages by name."""
    rows = re.findall(r"^\d+\. +(.*?) +([\d.]+)% +([\d.]+)% *$", report, re.MULTILINE)
    return {name: (float(inclusive), float(exclusive)) for name, inclusive, exclusive in rows}


def pprof_top(file, *options):
    """(flat, cumulative) by name, in the unit that OPTIONS give."""
    if not shutil.which("micromamba"):
        pytest.skip("pprof comes from conda-forge, which needs micromamba")
    command = [fetch("pprof") / "pprof", "-top", "-nodefraction=0", "-symbolize=none", *options, file]
    text = subprocess.check_output(command, text=True, timeout=60)
    rows = re.findall(r"^ *(\d+)\w* +\S+% +\S+% +(\d+)\w* +\S+%  (.*)$", text, re.MULTILINE)
    return {name: (int(flat), int(cumulative)) for flat, cumulative, name in rows}


def read_speedscope(file):
    """The file's JSON, once speedscope's schema has accepted it."""
    jsonschema = pytest.importorskip("jsonschema")
    if not shutil.which("npm"):
        pytest.skip("speedscope's schema comes from npm, which is not on PATH")
    document = json.loads(file.read_text())
    jsonschema.validate(document, json.loads((fetch("speedscope") / "schema.json").read_text()))
    return document


def time_in_calls(steps):
    """Each name's total, from one thread's (begins, name, time). They must nest, and be in order of time."""
    totals, stack, latest = {}, [], 0
    for begins, name, time in steps:
        assert time >= latest
        for caller in set(stack):
            totals[caller] = totals.get(caller, 0) + time - latest
        latest = time
        if begins:
            stack.append(name)
        else:
            assert stack.pop() == name
    assert not stack
    return totals


def speedscope_timeline(document):
    """Milliseconds by thread and name."""
    names = [frame["name"] for frame in document["shared"]["frames"]]
    return {
        profile["name"]: time_in_calls((e["type"] == "O", names[e["frame"]], e["at"]) for e in profile["events"])
        for profile in document["profiles"]
    }


def chromium_timeline(document):
    """The same as speedscope_timeline()."""
    threads = {}
    for event in document["traceEvents"]:
        frame = document["stackFrames"][str(event["sf"])]
        assert frame["name"] == event["name"]
        name = f"{frame['category']}!{frame['name']}" if frame["category"] else frame["name"]
        threads.setdefault(event["tid"], []).append((event["ph"] == "B", name, event["ts"] / 1000))
    return {f"Thread ({thread})": time_in_calls(steps) for thread, steps in threads.items()}

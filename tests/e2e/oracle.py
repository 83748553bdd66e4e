"""Runs tests/targets/oracle, which asks Microsoft's own readers."""

import json
import subprocess

from harness import Runtime, fetch, target_dll


def ask(*args):
    command = [Runtime.get(10).dotnet, target_dll("oracle"), *args]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=240).stdout)


def read_core(core):
    return ask("heap", core)


def read_gcdump(file):
    return ask("gcdump", file, next(fetch("dotnet-gcdump").rglob("dotnet-gcdump.dll")))

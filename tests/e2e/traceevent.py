"""Runs tests/targets/traceevent, which reads nettrace files with Microsoft's library."""

import json
import subprocess

from harness import Runtime, target_dll


def ask(question, *files):
    command = [Runtime.get(10).dotnet, target_dll("traceevent"), question, *files]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=240).stdout)


def listed(answer):
    """Each event as (microseconds, thread, provider, id, fields)."""
    return [
        (round(row["milliseconds"] * 1000), row["thread"], row["provider"], row["id"], " ".join(row["fields"]))
        for row in answer["events"]
    ]

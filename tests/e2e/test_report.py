"""`export --format html`, opened as a file in a browser."""

import base64
import json
import re
import shutil
import signal
import zlib

import pytest

import profile_builder
from browser import walk
from gluttons import line_of
from harness import make_core, target_dll
from recordings import await_ticks, recording


def stored_answers(report):
    packed = json.loads(re.search(r'id="answers">(.*?)</script>', report.read_text())[1])
    return {key: zlib.decompress(base64.b64decode(text)).decode() for key, text in packed.items()}


def export(heapwhy, source, report, *args):
    heapwhy.run("export", source, "--format", "html", "-o", report, *args)
    return report


def test_scenario_e_from_two_cores(heapwhy, start, newest, tmp_path):
    target = start("workforce", newest)
    target.ask("400")
    before = make_core(target, "heap", tmp_path / "before.core")
    target.ask("600")
    after = make_core(target, "heap", tmp_path / "after.core")
    report = export(heapwhy, after, tmp_path / "report.html", "--baseline", before)
    before.unlink()
    after.unlink()
    assert not [
        key for key, text in stored_answers(report).items() if text.startswith('{"error"') and "memory" not in key
    ]
    walk(report.as_uri(), "report.twoCores")


def test_a_recording_with_hostile_names(heapwhy, newest, tmp_path):
    dll = shutil.copytree(target_dll("glutton").parent, tmp_path / "app") / "glutton.dll"
    dll.write_bytes(dll.read_bytes().replace(b"\0Glutton\0", b"\0<img x=\0").replace(b"\0Pantry\0", b"\0<!--<b\0"))
    file = tmp_path / "<img src=x onerror=alert(1)>"
    with recording(heapwhy, "run", "-o", file, "--", newest.dotnet, dll) as run:
        run.app_pid()
        run.begun()
        for number in 1, 2:
            run.send("take large 20")
            await_ticks(file, 1)
            run.snapshot(number)
        run.end(signal.SIGTERM, status=128 + signal.SIGTERM)
    report = export(heapwhy, file, tmp_path / "report.html")
    assert "<img x=" not in report.read_text() and "onerror=alert" not in report.read_text()
    walk(report.as_uri(), "report.aRecording", holder="<img x=.<!--<b", line=line_of("large"))
    walk(export(heapwhy, file, report, "--baseline", f"{file}:1").as_uri(), "report.aRecordingAndABaseline")


@pytest.mark.sanitized
def test_strings_are_there_only_when_asked_for(heapwhy, start, newest, tmp_path):
    target = start("workforce", newest)

    def has_strings(*args):
        answers = stored_answers(export(heapwhy, target.pid, tmp_path / "report.html", *args))
        assert '"Staffing.Employee"' in answers["heap?by=type&source=1%3A1&top=0"]
        assert json.loads(answers["sources"])["sources"][0]["name"] == f"pid {target.pid}"
        return any(re.search(r"([a-z])\1{30}", text) for text in answers.values())

    assert not has_strings() and has_strings("--show-values") and not has_strings("--show-values", "--redact")


def test_mistakes(heapwhy, start, newest, older, tmp_path):
    file = heapwhy.snapshot(start("workforce", newest).pid, tmp_path / "whole")
    damaged = bytearray(file.read_bytes())
    damaged[len(damaged) // 2] ^= 0xFF
    (tmp_path / "damaged").write_bytes(damaged)
    heapwhy.fails("export", tmp_path / "damaged", "--format", "html", "-o", older.path, says="damaged")
    (trace := tmp_path / "trace").write_bytes(profile_builder.shop())
    heapwhy.fails("export", file, "--baseline", trace, "--format", "html", "-o", older.path, says="no snapshot")
    heapwhy.run("export", file, "--format", "html", "--kind", "malloc", "-o", older.path, status=2)
    heapwhy.run("export", file, "--format", "pprof", "--show-values", "-o", older.path, status=2)
    older.assert_untouched()

"""Field values and strings: kept exactly, shown on request, and absent with --redact."""

import struct
import subprocess

import pytest

from harness import make_core

pytestmark = [pytest.mark.sanitized, pytest.mark.every_runtime]

SECRET_TEXT = "correct-horse-BATTERY-STAPLE"
SECRET_NUMBER = 4_111_111_111_111_111
SECRETS = [SECRET_TEXT.encode(), SECRET_TEXT.encode("utf-16-le"), struct.pack("<q", SECRET_NUMBER)]


@pytest.fixture(scope="module")
def target(start_shared, runtime):
    return start_shared("roots", runtime)


def unpacked(recording):
    """The contents of every chunk: see docs/recording-format.md."""
    data, position, bodies = recording.read_bytes(), 0, []
    while position < len(data):
        marker, stored_size = struct.unpack_from("<8s28xI", data, position)
        assert marker == b"\x89HWY\r\n\x1a\n"
        bodies.append(data[position + 48 : position + 48 + stored_size])
        position += 48 + stored_size
    return subprocess.check_output(["zstd", "--decompress", "--quiet"], input=b"".join(bodies))


def secrets_in(recording):
    contents = recording.read_bytes() + unpacked(recording)
    return [secret for secret in SECRETS if secret in contents]


@pytest.mark.parametrize("way", ["copy", "stream", "core", "recording"])
def test_redact_leaves_no_secret(heapwhy, target, way, tmp_path):
    if way == "core":
        source = [make_core(target, "heap", tmp_path / "core")]
    elif way == "recording":
        source = [heapwhy.snapshot(target.pid, tmp_path / "first.heapwhy")]
    else:
        source = [target.pid, "--mode", way]
    plain, redacted = tmp_path / "plain.heapwhy", tmp_path / "redacted.heapwhy"
    heapwhy.run("snapshot", *source, "-o", plain)
    heapwhy.run("snapshot", *source, "-o", redacted, "--redact")
    assert len(secrets_in(plain)) == 2, "the search must find the text and the number where they are"
    assert secrets_in(redacted) == []
    assert heapwhy.rows(redacted)["Roots.Values"] == heapwhy.rows(plain)["Roots.Values"]


@pytest.fixture(scope="module")
def file(heapwhy, target, shared_path):
    return heapwhy.snapshot(target.pid, shared_path / f"{target.pid}.heapwhy")


def only_object(heapwhy, file, type_name, *args):
    [row] = heapwhy.json("objects", file, "--type", type_name)["rows"]
    return heapwhy.json("object", file, row["address"], *args)


def test_values(heapwhy, file):
    fields = only_object(heapwhy, file, "Roots.Values", "--show-values")["fields"]
    assert {field["name"]: field["value"] for field in fields} == {
        "Yes": "true",
        "No": "false",
        "Letter": "é",
        "Int8": "-8",
        "UInt8": "200",
        "Int16": "-1600",
        "UInt16": "60000",
        "Int32": "-320000",
        "UInt32": "4000000000",
        "Int64": "-6400000000000",
        "UInt64": str(2**64 - 1),
        "NativeInt": hex(2**64 - 77),
        "Single": "1.5",
        "Double": "-2.25",
        "NotANumber": "NaN",
        "Colour": "2",
        "Slot.Number": "42",
        "Slot.Content": None,
        "Property": "1234",
        "Nothing": None,
        "Text": "plain text ✓ 😀",
        "Long": "x" * 100,
        "Broken": "lone \ufffd surrogate",
        "Controls": "value\x1b[2J\x07\x9b31m\r\nend",
        "Secret": SECRET_TEXT,
        "SecretNumber": str(SECRET_NUMBER),
    }


@pytest.mark.parametrize(
    ("marker", "fields"),
    [
        ("InArray", ["[3]"]),
        ("InStructArray", ["[3].Content"]),
        ("InNestedStructArray", ["[3].Inner.Content"]),
        ("InJaggedArray", ["[1]", "[2]"]),
    ],
)
def test_each_reference_knows_its_index(heapwhy, file, marker, fields):
    steps = only_object(heapwhy, file, f"Roots.{marker}")["steps"]
    assert [step["field"] for step in steps[:-1]] == fields

"""What only large heaps bring into play: the cache of analyses, and arrays that are read after the pause."""

import os
import shutil
import struct
import subprocess

import pytest

from isolation import has_memory_limit

OBJECTS = 1_000_000
SLOTS_CHUNK = 9
OFF = {"HEAPWHY_CACHE": "off"}
QUESTIONS = [
    ["heap", "--top", 0],
    ["heap", "--by", "generation"],
    ["heap", "--by", "dominator"],
    ["dominators"],
    ["paths", "--type", "Item"],
    ["objects", "--type", "Link"],
    ["refs", "--type", "Link"],
]


@pytest.fixture(scope="module")
def files(heapwhy, start_shared, newest, shared_path):
    """Two snapshots of about the same size."""
    made = []
    for name, options in ("tangle", ["--tangled", 1]), ("shop", []):
        target = start_shared("bigheap", newest, OBJECTS, *options)
        made.append(heapwhy.snapshot(target.pid, shared_path / name))
        target.stop()
    return made


@pytest.fixture
def cache(heapwhy):
    if has_memory_limit() or subprocess.check_output(["stat", "-fc%T", heapwhy.cache]).strip() == b"tmpfs":
        pytest.skip("heapwhy keeps no cache under a memory limit, or on a tmpfs")
    folder = heapwhy.cache / "heapwhy/analysis"
    shutil.rmtree(folder, ignore_errors=True)
    return folder


def stored(cache):
    return {file.name.partition("-")[2]: file for file in cache.glob("*")}


def test_a_tangled_heap_has_the_known_counts_and_retained_sizes(heapwhy, files):
    rows = heapwhy.rows(files[0], env=OFF)
    links, items = rows["Link"], rows["Item"]
    assert (links["count"], items["count"]) == (OBJECTS * 4 // 10, OBJECTS * 3 // 10)
    # An array holds the items too, and each name has one item.
    assert links["retained"] == links["bytes"] and items["retained"] > items["bytes"] + 48 * items["count"]


@pytest.mark.sanitized
def test_the_cache_changes_no_answer(heapwhy, files, cache):
    def answers(env=None):
        return [heapwhy.json(question[0], files[0], *question[1:], env=env) for question in QUESTIONS]

    plain = answers(OFF)
    assert not cache.exists()
    assert answers() == plain
    assert set(stored(cache)) == {"outline", "graph", "dominators", "paths"}
    inodes = {name: file.stat().st_ino for name, file in stored(cache).items()}
    for file in cache.glob("*"):
        os.utime(file, (1, 1))
    assert answers() == plain
    assert all(file.stat().st_mtime > 1 for file in cache.glob("*")), "one was not used"
    assert stored(cache)["dominators"].stat().st_ino == inodes["dominators"]
    assert not any(b"i\0t\0e\0m\0 \0" in file.read_bytes() for file in cache.glob("*"))


def test_the_cache_goes_by_contents_and_survives_damage(heapwhy, files, cache, tmp_path):
    for file in files:
        shutil.copy(file, tmp_path / "file")
        plain = heapwhy.rows(tmp_path / "file", env=OFF)
        assert heapwhy.rows(tmp_path / "file") == plain
    for file in cache.glob("*"):
        with file.open("r+b") as opened:
            opened.seek(-4096, os.SEEK_END)
            opened.write(b"\xff" * 2048)
    assert heapwhy.rows(tmp_path / "file") == plain == heapwhy.rows(tmp_path / "file")


def test_damage_to_what_the_cache_lacks_is_an_error_as_without_it(heapwhy, files, cache, tmp_path):
    data, position = bytearray(files[1].read_bytes()), 0
    while struct.unpack_from("<H", data, position + 8)[0] != SLOTS_CHUNK:
        position += 48 + struct.unpack_from("<I", data, position + 36)[0]
    data[position + 50] ^= 1
    file = tmp_path / "file"
    file.write_bytes(data)
    heapwhy.rows(file)
    assert "graph" in stored(cache)
    heapwhy.fails("paths", file, "--type", "Line", says="fields of references are damaged", advises="Copy the file")


@pytest.mark.parametrize("mode", ["copy", "stream"])
def test_large_buffers_are_all_counted(heapwhy, start, runtime, mode):
    target = start("bigheap", runtime, 32, "--buffers", 16)
    arrays = heapwhy.json("objects", target.pid, "--type", "System.Byte[]", "--top", 0, "--mode", mode)["rows"]
    sizes = sorted(row["bytes"] - 24 for row in arrays if row["bytes"] > 100_000)
    assert sizes == sorted([*(128 << 10 << i % 6 for i in range(12)), 128 << 10, 128 << 10])

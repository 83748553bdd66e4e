"""Names, lines and inlined frames of native code, from files as compilers and distributions make them."""

import lzma
import os
import random
import re
import shutil
import signal
import subprocess
from collections import namedtuple
from pathlib import Path

import pytest

from harness import REPO
from native_programs import DECODE_FRAMES, SOURCES, build_images, split_off_debug_file, tool

Frame = namedtuple("Frame", "function line file in_framework")
NAME_ALONE = [("imaging::Decoder::decode", 0)]


class Probe:
    """One struct native_symbols, whose target has ROOT for its "/"."""

    def __init__(self, program, root, folder):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.process = subprocess.Popen([program, root, folder], **pipes)

    def frames(self, path, offset, inode=0):
        self.process.stdin.write(f"{inode} {offset} {path}\n".encode())
        self.process.stdin.flush()
        answer = self.process.stdout.readline().decode(errors="replace")
        assert answer.endswith("\n"), f"the probe ended with {self.process.wait()}"
        found = re.findall(r"([01]) (\d+) ([^\v]*)\v([^\t]*)\t", answer)
        return [Frame(name, int(line), file, framework == "1") for framework, line, file, name in found]

    def places(self, *place, **inode):
        return [frame[:2] for frame in self.frames(*place, **inode)]

    def worker(self):
        pid = self.process.pid
        processes = [stat for stat in Path("/proc").glob("[0-9]*/stat") if is_child(stat, pid)]
        return int(processes[0].parent.name)

    def finish(self):
        """Returns the warnings."""
        warnings = self.process.communicate()[1].decode(errors="replace")
        assert self.process.returncode == 0
        return warnings.splitlines()


def is_child(stat, parent):
    try:
        return int(stat.read_text().rpartition(")")[2].split()[1]) == parent
    except OSError:
        return False


@pytest.fixture(scope="module")
def probe_program(shared_path):
    program = shared_path / "native_probe"
    libraries = [REPO / "build/libheapwhy_library.a", "-ldw", "-lelf", "-liberty", "-llzma", "-lzstd", "-lz"]
    source = Path(__file__).with_name("native_probe.c")
    tool("gcc", "-D_GNU_SOURCE", "-static-pie", "-I", REPO / "src", "-o", program, source, *libraries)
    return program


@pytest.fixture
def probe(probe_program):
    started = []

    def start(root="/", folder="-"):
        started.append(Probe(probe_program, root, folder))
        return started[-1]

    yield start
    for each in started:
        with each.process:
            each.process.kill()


@pytest.fixture(scope="module")
def original(shared_path):
    return build_images(shared_path / "libimages.so")


@pytest.fixture
def library(original, tmp_path):
    """A copy to change, which a target with the root tmp_path has at /app/libimages.so."""
    (tmp_path / "app").mkdir()
    return Path(shutil.copy(original, tmp_path / "app"))


def calls(file, callee=""):
    """The address and file offset of the last byte of each call in FILE whose line matches CALLEE."""
    listing = tool("objdump", "--disassemble", "--wide", "--section=.text", file)
    _, _, _, address, _, offset, *_ = re.search(r"^ *\d+ \.text .*", tool("objdump", "-h", file), re.M)[0].split()
    found = re.findall(rf"^ *([0-9a-f]+):\t([0-9a-f ]+)\t(?:call|bl)\s.*{callee}", listing, re.M)
    ends = [int(start, 16) + len(code.replace(" ", "")) // 2 - 1 for start, code in found]
    return [(end, end - int(address, 16) + int(offset, 16)) for end in ends]


def malloc_call(library):
    return calls(library, "<malloc@")[0][1]


def build_id(file):
    return re.search(r"Build ID: (\w+)", tool("readelf", "--notes", file))[1]


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def test_inlined_frames(probe, original):
    asked = probe()
    frames = asked.frames(original, malloc_call(original), inode=original.stat().st_ino)
    assert frames == [Frame(name, line, str(SOURCES / "images.cpp"), False) for name, line in DECODE_FRAMES]
    assert asked.frames(original, malloc_call(original), inode=original.stat().st_ino) == frames
    assert asked.finish() == []


def test_standard_library_inlined_in_user_code_is_framework(probe, original):
    asked = probe()
    frames = [frame for _, offset in calls(original) for frame in asked.frames(original, offset)]
    assert {frame.in_framework for frame in frames if frame.function == "images_remember"} == {False}
    assert {frame.in_framework for frame in frames if frame.function.startswith("std::")} == {True}
    assert not [frame for frame in frames if frame.function.endswith(")") or "[abi" in frame.function]


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [("g++", ["-gdwarf-4"]), ("g++", ["-flto"]), ("clang++", [])],
    ids=["dwarf4", "lto", "clang"],
)
def test_other_builds(probe, tmp_path, compiler, flags):
    need(compiler)
    library = build_images(tmp_path / "libimages.so", *flags, compiler=compiler)
    assert probe().places(library, malloc_call(library)) == DECODE_FRAMES


def test_split_dwarf_gives_the_function_and_a_line(probe, tmp_path):
    library = build_images(tmp_path / "libimages.so", "-gsplit-dwarf")
    assert probe().places(library, malloc_call(library)) == [(DECODE_FRAMES[-1][0], DECODE_FRAMES[0][1])]


def test_executable_at_a_fixed_address(probe, tmp_path):
    source = tmp_path / "fixed.c"
    source.write_text("#include <stdlib.h>\nvoid *kept;\nint main(void)\n{\n\tkept = malloc(1);\n}\n")
    tool("gcc", "-g", "-no-pie", "-o", "fixed", "fixed.c", cwd=tmp_path)
    assert probe().frames(tmp_path / "fixed", malloc_call(tmp_path / "fixed")) == [("main", 5, str(source), False)]


@pytest.mark.slow
def test_lines_agree_with_llvm_on_a_large_program(probe):
    need("llvm-symbolizer")
    program = REPO / "build/heapwhy"
    sample = random.Random(1).sample(calls(program), 3000)
    answers = tool("llvm-symbolizer", f"--obj={program}", input="".join(f"{address:#x}\n" for address, _ in sample))
    asked = probe()
    with_lines = 0
    for (address, offset), answer in zip(sample, answers.strip().split("\n\n"), strict=True):
        names, places = answer.splitlines()[::2], [place.rsplit(":", 2) for place in answer.splitlines()[1::2]]
        frames = asked.frames(program, offset)
        assert [frame.line for frame in frames] == [int(line) for _, line, _ in places], hex(address)
        if frames[0].line:
            with_lines += 1
            assert [Path(frame.file).name for frame in frames] == [Path(file).name for file, _, _ in places]
            assert [frame.function for frame in frames[:-1]] == names[:-1]
    assert with_lines > 1000


@pytest.mark.parametrize("packing", ["zlib", "zlib-gnu", "zstd"])
def test_compressed_sections(probe, library, packing):
    if subprocess.run(["objcopy", f"--compress-debug-sections={packing}", library], capture_output=True).returncode:
        pytest.skip(f"this objcopy cannot compress with {packing}")
    assert probe().places(library, malloc_call(library)) == DECODE_FRAMES


@pytest.mark.parametrize(
    ("place", "link"),
    [
        ("app/images.dbg", True),
        ("app/.debug/images.dbg", True),
        ("usr/lib/debug/app/images.dbg", True),
        ("usr/lib/debug/.build-id/{id:.2}/{rest}.debug", False),
        ("symbols/deep/er/images.dbg", True),
        ("symbols/.build-id/{id:.2}/{rest}.debug", False),
        ("symbols/_.debug/elf-buildid-sym-{id}/_.debug", False),
        ("symbols/{id}/debuginfo", False),
        ("symbols/libimages.so", False),
    ],
)
def test_separate_debug_file(probe, library, tmp_path, place, link):
    identity = build_id(library)
    (tmp_path / "symbols").mkdir()
    split_off_debug_file(library, tmp_path / place.format(id=identity, rest=identity[2:]), link)
    asked = probe(tmp_path, tmp_path / "symbols")
    assert asked.places("/app/libimages.so", malloc_call(library)) == DECODE_FRAMES
    assert asked.finish() == []


@pytest.mark.parametrize("identity", ["sha1", "none"])
def test_debug_file_of_another_build_is_refused(probe, tmp_path, identity):
    library = build_images(tmp_path / "libimages.so", f"-Wl,--build-id={identity}")
    debug_file = split_off_debug_file(library, tmp_path / "images.dbg")
    assert probe().places(library, malloc_call(library)) == DECODE_FRAMES

    contents = debug_file.read_bytes()
    mark = bytes.fromhex(build_id(library)) if identity != "none" else b"raw_pixels"
    debug_file.write_bytes(contents.replace(mark, mark[::-1]))
    asked = probe()
    assert asked.places(library, malloc_call(library)) == NAME_ALONE
    (warning,) = asked.finish()
    assert re.search("libimages.so.*images.dbg is from another build.*--symbols", warning)


def test_dwarf_shared_by_dwz(probe, library, tmp_path):
    need("dwz")
    shared = tmp_path / "common.debug"
    tool("dwz", "-m", shared, "-M", shared, library, shutil.copy(library, tmp_path / "twin.so"))
    assert probe().places(library, malloc_call(library)) == DECODE_FRAMES

    # The link is a path of this machine's, which the target does not have.
    asked = probe(tmp_path)
    assert asked.places("/app/libimages.so", malloc_call(library)) == NAME_ALONE
    assert "common.debug" in asked.finish()[0]


def test_symbols_packed_in_gnu_debugdata(probe, library, tmp_path):
    offset = calls(library, "<_Unwind_Resume@")[0][1]  # in a cold part, which has only a local symbol
    function = probe().frames(library, offset)[-1].function
    symbols = split_off_debug_file(library, tmp_path / "symbols", link=False)
    asked = probe()
    assert asked.places(library, offset) == [("", 0)]
    assert re.search("stripped.*--symbols", asked.finish()[0])

    tool("objcopy", "--strip-debug", symbols)
    symbols.write_bytes(lzma.compress(symbols.read_bytes()))
    tool("objcopy", f"--add-section=.gnu_debugdata={symbols}", library)
    assert function and probe().places(library, offset) == [(function, 0)]


def test_the_stripped_runtime_is_not_misnamed(probe, newest):
    library = newest.framework / "libhostpolicy.so"
    symbols = [line.split() for line in tool("nm", "--dynamic", "--defined-only", "--print-size", library).splitlines()]
    extents = [(int(words[0], 16), int(words[1], 16), words[3].split("@")[0]) for words in symbols if len(words) == 4]
    asked = probe()
    named = 0
    for address, offset in calls(library):
        names = [name for start, size, name in extents if start <= address < start + size]
        named += bool(names)
        if names or address % 50 == 0:
            assert asked.frames(library, offset) == [(names[0] if names else "", 0, "", True)]
    assert named
    assert asked.frames(newest.framework / "System.Linq.dll", 5000)[0].function == ""
    assert asked.frames("[vdso]", 100) == [("", 0, "", True)]
    assert asked.finish() == []


def test_file_replaced_or_deleted(probe, library):
    asked = probe()
    assert asked.places(library, malloc_call(library), inode=library.stat().st_ino + 1) == [("", 0)]
    assert asked.places("/absent/libgone.so", 1) == asked.places("/absent/libgone.so", 2) == [("", 0)]
    replaced, deleted = asked.finish()
    assert re.search("libimages.so.*replaced", replaced)
    assert re.search("libgone.so.*deleted", deleted)


def test_file_cut_short_while_in_use(probe, original, library):
    (_, first), *others = calls(library)
    asked = probe()
    assert asked.frames(library, first)[0].line
    os.truncate(library, 100)
    assert [asked.places(library, offset) for _, offset in others] == [[("", 0)]] * len(others)
    assert asked.places(original, malloc_call(original)) == DECODE_FRAMES
    (warning,) = asked.finish()
    assert "damaged" in warning


def test_worker_that_ends_is_replaced(probe, original):
    asked = probe()
    asked.frames(original, 1)
    os.kill(asked.worker(), signal.SIGKILL)
    assert asked.places(original, malloc_call(original)) == DECODE_FRAMES
    assert asked.finish() == []


def test_damaged_files(probe, original, tmp_path):
    contents, offset, numbers = original.read_bytes(), malloc_call(original), random.Random(1)
    asked = probe()
    results = []
    for round_ in range(200):
        damaged = bytearray(contents)
        start = numbers.choice([0, len(contents) - 3000, numbers.randrange(len(contents) - 3000)])
        for _ in range(numbers.choice([3, 30, 300])):
            damaged[start + numbers.randrange(3000)] = numbers.choice([0, 0xFF, numbers.randrange(14, 256)])
        (tmp_path / f"{round_}.so").write_bytes(damaged)
        results.append(asked.places(tmp_path / f"{round_}.so", offset))
    assert DECODE_FRAMES in results and NAME_ALONE in results and [("", 0)] in results
    assert asked.places(original, offset) == DECODE_FRAMES
    files = [warning.split()[3] for warning in asked.finish() if warning.startswith("Native frames in ")]
    assert files and len(files) == len(set(files))

"""Builds the C and C++ programs of tests/targets/native, and says what their stacks should be."""

import subprocess

from harness import REPO

SOURCES = REPO / "tests/targets/native"


def tool(*words, **options):
    """Runs a program that must succeed, and returns its output."""
    result = subprocess.run([str(word) for word in words], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def line_of(source, mark):
    """The number of the line that ends in "// line: MARK"."""
    lines = (SOURCES / source).read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if line.endswith(f"// line: {mark}")]
    return number


def build_images(library, *flags, compiler="g++"):
    library.parent.mkdir(parents=True, exist_ok=True)
    options = ["-O2", "-g", "-fomit-frame-pointer", "-shared", "-fPIC", *flags]
    tool(compiler, *options, "-o", library, SOURCES / "images.cpp", cwd=library.parent)
    return library


def split_off_debug_file(library, debug_file, link=True):
    """Strips LIBRARY, and returns DEBUG_FILE."""
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    tool("objcopy", "--only-keep-debug", library, debug_file)
    tool("objcopy", "--strip-all", *[f"--add-gnu-debuglink={debug_file}"] * link, library)
    return debug_file


# The frames in libimages.so at its call of malloc, innermost first. The last is not inlined.
DECODE_FRAMES = [
    ("imaging::(anonymous namespace)::raw_pixels", line_of("images.cpp", "malloc")),
    ("imaging::Canvas<int>::allocate", line_of("images.cpp", "raw_pixels")),
    ("imaging::Decoder::decode", line_of("images.cpp", "allocate")),
]

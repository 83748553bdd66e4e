"""Source lines from real PDBs: against System.Reflection.Metadata, and against where a running program really is."""

import functools
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

import oracle
from harness import REPO, fetch, target_dll


@dataclass
class Answers:
    lines: list
    warnings: list


@pytest.fixture(scope="module")
def probe(shared_path):
    program = shared_path / "symbols_probe"
    source = Path(__file__).with_name("symbols_probe.c")
    libraries = [REPO / "build/libheapwhy_library.a", "-lmd", "-lz"]
    subprocess.run(["gcc", "-D_GNU_SOURCE", "-I", REPO / "src", "-o", program, source, *libraries], check=True)

    def ask(assembly, questions, folder="-", pdb=()):
        text = "".join(f"{token} {offset}\n" for token, offset, *_ in questions)
        result = subprocess.run([program, assembly, folder, *pdb], input=text, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return Answers(result.stdout.splitlines(), result.stderr.splitlines())

    return ask


@functools.cache
def described(assembly):
    return oracle.ask("lines", assembly)


def expected_lines(assembly):
    """(token, offset, line) at each sequence point and just before it. A hidden point keeps the line before."""
    result = []
    method = current = None
    for token, offset, line in described(assembly)["points"]:
        if token != method:
            method, current = token, ""
        if offset:
            result.append((token, offset - 1, current))
        current = line or current
        result.append((token, offset, current))
    return result


def from_sdk(name):
    found = sorted(fetch("sdk").glob(f"sdk/1*/{name}"))
    if not found:
        pytest.skip(f"this SDK has no {name}")
    return found[-1]


ASSEMBLIES = {
    "beside": lambda: target_dll("leaks"),
    "embedded": lambda: target_dll("awaits"),
    "published": lambda: next(fetch("dotnet-gcdump").rglob("dotnet-gcdump.dll")),
    "ready-to-run": lambda: from_sdk("Spectre.Console.dll"),
    "F#": lambda: from_sdk("FSharp/FSharp.Core.dll"),
}


@pytest.mark.parametrize("kind", ASSEMBLIES)
def test_every_sequence_point_and_await(probe, kind):
    assembly = ASSEMBLIES[kind]()
    points = expected_lines(assembly)
    assert len(points) > 100
    assert probe(assembly, points) == Answers([line for _, _, line in points], [])
    if kind == "ready-to-run":
        assert described(assembly)["ready_to_run"]

    machines = described(assembly)["machines"]
    found = probe(assembly, [(token, 0) for token, _ in machines]).lines
    states = [{entry.split()[0] for entry in line.split("\t")[:-1]} for line in found]
    assert [len(own) for own in states] == [count for _, count in machines]


def test_each_state_gives_the_await_that_the_method_is_at(probe, newest):
    dll = target_dll("awaits")
    stops = subprocess.run([newest.dotnet, dll], capture_output=True, text=True, check=True).stdout.splitlines()
    assert len(stops) == 28
    tokens = sorted({stop.split()[0] for stop in stops})
    found = probe(dll, [(token, 0) for token in tokens]).lines
    listed = {f"{token} {entry}" for token, line in zip(tokens, found, strict=True) for entry in line.split("\t")}
    assert set(stops) <= listed


@dataclass
class Deployment:
    dll: Path
    original_pdb: Path
    points: list
    guid: str

    @property
    def pdb(self):
        return self.dll.with_suffix(".pdb")

    @property
    def right(self):
        return Answers([line for _, _, line in self.points], [])

    def assert_refused(self, answers, why):
        assert set(answers.lines) == {""}
        assert len(answers.warnings) == 1 and answers.warnings[0].startswith("No source lines for leaks.dll: ")
        assert why in answers.warnings[0]


@pytest.fixture
def app(tmp_path):
    """An assembly that was deployed without its PDB."""
    built = target_dll("leaks")
    (tmp_path / "app").mkdir()
    dll = Path(shutil.copy(built, tmp_path / "app"))
    return Deployment(dll, built.with_suffix(".pdb"), expected_lines(built), described(built)["guid"])


def place(source, destination):
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, destination)


def another_pdb():
    return target_dll("longlist").with_suffix(".pdb")


def test_a_missing_pdb_is_no_warning(probe, app):
    assert probe(app.dll, app.points) == Answers([""] * len(app.points), [])


@pytest.mark.parametrize("path", ["leaks.pdb", "release/7/Leaks.PDB", "leaks.pdb/{guid}FFFFFFFF/leaks.pdb"])
def test_the_folder_supplies_the_matching_pdb(probe, app, tmp_path, path):
    folder = tmp_path / "symbols"
    place(another_pdb(), app.pdb)
    place(another_pdb(), folder / "0/leaks.pdb")
    (folder / "0/loop").symlink_to(folder)
    place(app.original_pdb, folder / path.format(guid=app.guid))
    assert probe(app.dll, app.points, folder) == app.right


def test_a_missing_folder_is_a_warning(probe, app, tmp_path):
    (warning,) = probe(app.dll, app.points, tmp_path / "typo").warnings
    assert "--symbols" in warning and "No such file" in warning


def test_the_id_from_a_trace_needs_no_assembly(probe, app, tmp_path):
    place(app.original_pdb, tmp_path / "symbols/leaks.pdb")
    reference = [app.guid, r"C:\build\obj\leaks.pdb"]
    assert probe("/gone/leaks.dll", app.points, tmp_path / "symbols", reference) == app.right
    reference[0] = "01" * 16
    app.assert_refused(probe("/gone/leaks.dll", app.points, tmp_path / "symbols", reference), "another build")


def test_the_id_from_a_trace_finds_an_embedded_pdb_in_the_folder(probe):
    dll = target_dll("awaits")
    points = expected_lines(dll)
    answers = probe("/gone/awaits.dll", points, dll.parent, [described(dll)["guid"], "awaits.pdb"])
    assert answers == Answers([line for _, _, line in points], [])


def test_an_assembly_replaced_since_the_trace_is_not_believed(probe, app):
    place(target_dll("awaits"), app.dll)
    app.assert_refused(probe(app.dll, app.points, pdb=[app.guid, "leaks.pdb"]), "another build")


def test_a_pdb_of_another_build_is_refused(probe, app):
    place(another_pdb(), app.pdb)
    app.assert_refused(probe(app.dll, app.points), "another build")


def test_a_windows_pdb_is_named(probe, app):
    app.pdb.write_bytes(b"Microsoft C/C++ MSF 7.00\r\n\x1aDS\0\0\0".ljust(4096, b"\0"))
    app.assert_refused(probe(app.dll, app.points), "Windows PDB. Build with <DebugType>portable")


def test_no_damage_gives_a_wrong_line(probe, app):
    whole = app.original_pdb.read_bytes()
    for at in range(0, len(whole), len(whole) // 40):
        for damaged in whole[:at], whole[:at] + bytes([whole[at] ^ 2]) + whole[at + 1 :]:
            app.pdb.write_bytes(damaged)
            app.assert_refused(probe(app.dll, app.points), "leaks.pdb")


def test_a_damaged_embedded_pdb_is_refused(probe, app):
    image = bytearray(target_dll("awaits").read_bytes())
    image[image.index(b"MPDB") + 900] ^= 2
    app.dll.write_bytes(image)
    app.assert_refused(probe(app.dll, expected_lines(target_dll("awaits"))), "embedded PDB is damaged")

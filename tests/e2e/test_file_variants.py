"""Each kind of file gives the same answer however it arrives: packed, renamed, piped, read-only, in any locale."""

import contextlib
import gzip
import json
import lzma
import os
import shutil
import socket
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path

import pytest

import heap_file_builder
import profile_builder
from browser import viewing
from harness import REPO, make_core, target_dll
from isolation import READ_ONLY, need_namespaces
from nettrace_builder import utf16

NAME = "Größe名前"
ACTIVITY = REPO / "tests/fixtures/format-1-activity.heapwhy"
PACKERS = {
    "gzip": lambda data: gzip.compress(data, compresslevel=1),
    "zstd": lambda data: subprocess.check_output(["zstd", "--quiet", "-1"], input=data),
    "xz": lambda data: lzma.compress(data, preset=0),
}
KINDS = ["recording", "nettrace", "gcdump", pytest.param("core", marks=pytest.mark.slow)]


@dataclass
class Sample:
    path: Path
    rows: dict


@pytest.fixture(scope="module")
def samples(heapwhy, start_shared, newest, shared_path):
    """The program too is in a folder with an awkward name, and runs without a locale."""
    dll = shutil.copytree(target_dll("roots").parent, shared_path / "mon app à 名前") / "roots.dll"
    target = start_shared(dll, newest, env={"LC_ALL": "C"})
    files = {"core": make_core(target, "heap", shared_path / "core"), "nettrace": shared_path / "walk.nettrace"}
    files["recording"] = heapwhy.snapshot(files["core"], shared_path / "a.heapwhy")
    files["gcdump"] = shared_path / "a.gcdump"
    heapwhy.run("export", files["recording"], "--format", "gcdump", "-o", files["gcdump"])
    files["nettrace"].write_bytes(heap_file_builder.heap_walk().replace(utf16("Shop.Note"), utf16(f"{NAME}𝔸")))
    return {kind: Sample(path, heapwhy.rows(path)) for kind, path in files.items()}


@pytest.fixture(params=KINDS)
def sample(request, samples):
    return samples[request.param]


@contextlib.contextmanager
def piped(path):
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
        yield cat.stdout


@pytest.mark.parametrize("packer", PACKERS)
def test_packed_under_the_name_of_another_kind(heapwhy, sample, packer, tmp_path):
    (tmp_path / "x.json").write_bytes(PACKERS[packer](sample.path.read_bytes()))
    assert heapwhy.rows(tmp_path / "x.json") == sample.rows


def test_awkward_names(heapwhy, sample, tmp_path):
    folder = tmp_path / "Téléchargements de l'été"
    folder.mkdir()
    for name in "copie (2) 名前.DMP", "e\u0301 10:30:00", os.fsdecode(b"caf\xe9"), "-x", "a.gz":
        os.link(sample.path, folder / name)
        assert heapwhy.rows(f"./{name}", cwd=folder) == sample.rows


def test_standard_input(heapwhy, sample):
    with piped(sample.path) as pipe:
        assert heapwhy.rows("-", stdin=pipe) == sample.rows
    with sample.path.open("rb") as file:
        assert heapwhy.rows("-", stdin=file) == sample.rows


def test_the_next_command_does_not_name_a_pipe(heapwhy, samples):
    with piped(samples["recording"].path) as pipe:
        assert json.loads(heapwhy.run("heap", "-", "--json", stdin=pipe).stdout)["next"].split()[2] == "FILE"


def test_an_archive_or_a_folder_is_named_as_such(heapwhy, sample, tmp_path):
    subprocess.run(["tar", "-cf", tmp_path / "a.tar", "-C", sample.path.parent, sample.path.name], check=True)
    heapwhy.fails("heap", tmp_path / "a.tar", says="tar archive", advises="unpack")
    (tmp_path / "dumps").mkdir()
    heapwhy.fails("heap", "dumps", cwd=tmp_path, says="no file", advises="folder")


def test_standard_input_that_is_a_socket(heapwhy, samples):
    ours, theirs = socket.socketpair()
    with theirs:
        with ours:
            ours.sendall(samples["nettrace"].path.read_bytes())
        assert heapwhy.rows("/dev/stdin", stdin=theirs) == samples["nettrace"].rows


def test_no_disk_is_writable(heapwhy, sample, tmp_path):
    need_namespaces()
    (tmp_path / "packed").write_bytes(PACKERS["zstd"](sample.path.read_bytes()))
    assert heapwhy.rows(sample.path, wrap=READ_ONLY) == sample.rows
    with piped(tmp_path / "packed") as pipe:
        assert heapwhy.rows("-", stdin=pipe, wrap=READ_ONLY) == sample.rows


def test_a_core_in_all_ways_at_once(heapwhy, samples):
    need_namespaces()
    with subprocess.Popen(["zstd", "--stdout", "-1", samples["core"].path], stdout=subprocess.PIPE) as packer:
        rows = heapwhy.rows("-", stdin=packer.stdout, wrap=READ_ONLY, env={"LC_ALL": "tr_TR.ISO-8859-9"})
    assert rows == samples["core"].rows == samples["recording"].rows
    assert rows[f"Roots.{NAME}"]["count"] == 1


@pytest.fixture(scope="module")
def locales(shared_path):
    """One has a decimal comma, a dotless i and no UTF-8. It is only a name on a machine that cannot make it."""
    with contextlib.suppress(FileNotFoundError):
        subprocess.run(["localedef", "-i", "tr_TR", "-f", "ISO-8859-9", shared_path / "tr_TR"], capture_output=True)
    return [{"LC_ALL": "C.UTF-8"}, {"LC_ALL": "C"}, {"LC_ALL": "tr_TR", "LOCPATH": str(shared_path)}]


def test_names_beyond_ascii_in_any_locale(heapwhy, sample, locales):
    name = next(name for name in sample.rows if NAME in name)
    for question in ["heap", "--top", "0"], ["heap", "--top", "0", "--csv"], ["objects", "--type", name]:
        answers = {heapwhy.run(*question, sample.path, env=locale).stdout for locale in locales}
        assert len(answers) == 1 and name in answers.pop()


@pytest.mark.parametrize(
    ("kind", "question"),
    [
        ("recording", ["why"]),
        ("recording", ["paths", "--type", NAME]),
        ("recording", ["threads"]),
        ("recording", ["sql", "select count(*) from objects"]),
        ("recording", ["export", "--format", "html", "-o", "out"]),
        ("gcdump", ["gcdump report"]),
        ("nettrace", ["why"]),
        ("nettrace", ["gcdump convert", "-o", "out"]),
        ("activity", ["why"]),
        ("activity", ["stacks"]),
        ("activity", ["timeline"]),
        ("activity", ["diff", "--from", "2s"]),
        ("activity", ["export", "--format", "html", "-o", "out"]),
        ("profile", ["stacks"]),
        ("profile", ["events"]),
        ("profile", ["trace report", "topN"]),
        ("profile", ["trace convert", "--format", "Speedscope", "-o", "out"]),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_each_command_reads_a_packed_pipe(heapwhy, samples, kind, question, tmp_path):
    others = {"activity": ACTIVITY.read_bytes, "profile": profile_builder.shop}
    data = others[kind]() if kind in others else samples[kind].path.read_bytes()
    (tmp_path / "plain").write_bytes(data)
    (tmp_path / "packed").write_bytes(gzip.compress(data))
    words = [*question[0].split(), "/dev/stdin", *question[1:]]
    with (tmp_path / "plain").open("rb") as file, piped(tmp_path / "packed") as pipe:
        plain, packed = (heapwhy.run(*words, stdin=stdin, cwd=tmp_path) for stdin in (file, pipe))
    assert (packed.stdout, packed.stderr) == (plain.stdout, plain.stderr)


def test_two_pipes(heapwhy, samples):
    with piped(samples["recording"].path) as first, piped(samples["recording"].path) as second:
        fds = first.fileno(), second.fileno()
        result = heapwhy.run("diff", *(f"/dev/fd/{fd}" for fd in fds), "--json", pass_fds=fds)
    assert json.loads(result.stdout)["warnings"] == []


def test_the_page_reads_a_named_pipe_again_and_again(heapwhy, samples, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    data = samples["recording"].path.read_bytes()
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[data], daemon=True).start()
    with viewing(heapwhy, tmp_path / "pipe") as server:
        for _ in range(2):
            assert len(server.ask("sources")["sources"][0]["snapshots"]) == 1
            assert {row["name"] for row in server.ask("heap", source=1, top=0)["rows"]} == set(
                samples["recording"].rows
            )


@pytest.mark.parametrize(
    ("data", "says", "advises"),
    [
        (b"PK\3\4", "zip archive", "unpack"),
        (b"\x04\x22\x4d\x18", "lz4", "lz4 -d"),
        (b"BZh9", "bzip2", "bzip2 -d"),
        (gzip.compress(gzip.compress(b"Nettrace")), "packed twice", "unpack"),
    ],
    ids=["zip", "lz4", "bzip2", "twice"],
)
def test_other_packings_are_named(heapwhy, data, says, advises, tmp_path):
    (tmp_path / "file").write_bytes(data)
    heapwhy.fails("heap", tmp_path / "file", says=says, advises=advises)

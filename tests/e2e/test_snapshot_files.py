"""Where a snapshot goes, and cores and recordings as they arrive after a trip."""

import gzip
import os
import shutil
import stat
import subprocess

import pytest

from harness import make_core, target_dll

pytestmark = pytest.mark.sanitized

NODES = 1000


@pytest.fixture(scope="module")
def target(start_shared, newest):
    return start_shared("longlist", newest, NODES)


@pytest.fixture(scope="module")
def core(target, shared_path):
    return make_core(target, "heap", shared_path / "core")


@pytest.fixture(scope="module")
def recording(heapwhy, target, shared_path):
    return heapwhy.snapshot(target.pid, shared_path / "list.heapwhy")


@pytest.fixture(params=["core", "recording"])
def either(request):
    return request.getfixturevalue(request.param)


def assert_opens(heapwhy, source, **options):
    assert heapwhy.rows(source, **options)["LongList.Node"]["count"] == NODES


@pytest.mark.parametrize(
    "name",
    [
        "no-extension",
        "with space.core",
        "2026-01-05T10:30:00",
        "backup:2",
        "größe 名前",
        "new\nline",
        "n" * 255,
        "4321",
    ],
    ids=lambda name: ascii(name[:20]),
)
def test_file_names(heapwhy, target, name, tmp_path):
    assert heapwhy.json("snapshot", target.pid, "-o", name, cwd=tmp_path)["file"] == name
    assert os.listdir(tmp_path) == [name]
    assert_opens(heapwhy, f"./{name}", cwd=tmp_path)


def test_file_name_that_is_not_utf8(heapwhy, target, tmp_path):
    name = os.fsdecode(b"caf\xe9")
    heapwhy.json("snapshot", target.pid, "-o", name, cwd=tmp_path)
    assert_opens(heapwhy, name, cwd=tmp_path)


def test_replaces_an_older_file_and_is_private(heapwhy, target, older):
    older.path.chmod(0o666)
    heapwhy.snapshot(target.pid, older.path, umask=0)
    assert list(older.path.parent.iterdir()) == [older.path]
    assert stat.S_IMODE(older.path.stat().st_mode) == 0o600
    assert_opens(heapwhy, older.path)


def test_default_names_do_not_collide(heapwhy, target, tmp_path):
    names = {heapwhy.json("snapshot", target.pid, cwd=tmp_path)["file"] for _ in range(3)}
    assert len(names) == 3 and names == set(os.listdir(tmp_path))


def test_output_through_a_link(heapwhy, target, older, tmp_path):
    link = tmp_path / "latest"
    link.symlink_to(older.path)
    heapwhy.snapshot(target.pid, link)
    assert link.is_symlink()
    assert_opens(heapwhy, older.path)


def test_output_down_a_pipe(heapwhy, target, tmp_path):
    with heapwhy.popen("snapshot", target.pid, "-o", "-") as process:
        (tmp_path / "piped").write_bytes(process.communicate(timeout=60)[0])
    assert process.returncode == 0
    assert_opens(heapwhy, tmp_path / "piped")
    assert heapwhy.json("heap", tmp_path / "piped")["warnings"] == []


def test_output_that_cannot_be_made(heapwhy, target, tmp_path):
    heapwhy.fails("snapshot", target.pid, "-o", tmp_path / "absent/file", says="absent", advises="-o")
    heapwhy.fails("snapshot", target.pid, "-o", tmp_path, says="directory|folder", advises="-o")


def test_output_never_replaces_the_core_being_read(heapwhy, core, tmp_path):
    copy = shutil.copy(core, tmp_path)
    assert heapwhy.run("snapshot", copy, "-o", copy, status=None).returncode in (1, 2)
    assert os.path.getsize(copy) == core.stat().st_size


def test_gzipped(heapwhy, either, tmp_path):
    with either.open("rb") as source, gzip.open(tmp_path / "packed", "wb", compresslevel=1) as packed:
        shutil.copyfileobj(source, packed)
    assert_opens(heapwhy, tmp_path / "packed")
    os.truncate(tmp_path / "packed", (tmp_path / "packed").stat().st_size // 2)
    heapwhy.fails("heap", tmp_path / "packed", says="cut (off|short)|truncated")


def test_zstd_as_systemd_stores_cores(heapwhy, either, tmp_path):
    subprocess.run(["zstd", "--quiet", "-1", either, "-o", tmp_path / "packed"], check=True)
    assert_opens(heapwhy, tmp_path / "packed")


def test_input_from_a_pipe(heapwhy, recording):
    with subprocess.Popen(["cat", recording], stdout=subprocess.PIPE) as cat:
        assert_opens(heapwhy, "/dev/stdin", stdin=cat.stdout)


def test_reading_changes_nothing(heapwhy, either):
    before = either.stat().st_mtime_ns, os.listdir(either.parent)
    assert_opens(heapwhy, either)
    assert (either.stat().st_mtime_ns, os.listdir(either.parent)) == before


@pytest.mark.parametrize(
    "mangle",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.decode("latin-1").encode("utf-16"),
        lambda data: data.decode(errors="replace").encode(),
    ],
    ids=["kubectl exec -t", "Windows PowerShell's >", "a UTF-8 pipe"],
)
def test_recording_copied_as_text(heapwhy, recording, mangle, tmp_path):
    (tmp_path / "mangled").write_bytes(mangle(recording.read_bytes()))
    heapwhy.fails("heap", tmp_path / "mangled", says="mangled")


def test_files_that_are_neither(heapwhy, newest, tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "notes.txt").write_text("hello\n")
    (tmp_path / "windows.dmp").write_bytes(b"MDMP\x93\xa7" + bytes(4096))
    heapwhy.fails("heap", tmp_path / "empty", says="empty")
    heapwhy.fails("heap", target_dll("longlist"), says="is a .NET assembly")
    heapwhy.fails("heap", target_dll("longlist").with_suffix(".pdb"), says="is a Portable PDB")
    heapwhy.fails("heap", tmp_path / "notes.txt", says="notes.txt")
    heapwhy.fails("heap", tmp_path / "windows.dmp", says="Windows|minidump")
    heapwhy.fails("heap", newest.dotnet, says="not a core|program|executable")
    heapwhy.fails("heap", tmp_path, says="directory|folder")
    heapwhy.fails("heap", tmp_path / "absent.core", says="absent.core")

"""Targets in namespaces, in a root of their own, of another user, on an old C library and under a memory limit."""

import contextlib
import subprocess

import pytest

import isolation
import processes
import stand_in_dac
from harness import HEAPWHY, Heapwhy, assert_clear_failure

MIB = 1 << 20


def listed(heapwhy, pid, **options):
    [row] = [row for row in heapwhy.json("ps", **options)["processes"] if row["pid"] == pid]
    return row


def assert_named_roots(heapwhy, source, *args, **options):
    """Locals need the namespace's thread ids, and names need the assemblies in the target's root."""
    for marker, root in [
        ("InPlainStatic", "static Roots.Statics.Plain"),
        ("InThreadStatic", "thread static Roots.ThreadStatics.Plain"),
        ("InBlockedLocal", "local in Roots.Locals.Blocked"),
    ]:
        paths = heapwhy.json("paths", source, "--type", f"Roots.{marker}", *args, **options)["paths"]
        assert [path["root"] for path in paths] == [root]


def assert_good_snapshot(heapwhy, source, file, *args, **options):
    report = heapwhy.json("snapshot", source, "-o", file, *args, **options)
    assert (report["dangling_references"], report["warnings"]) == (0, [])
    assert_named_roots(heapwhy, file, **options)


@pytest.fixture
def image(newest):
    with isolation.image_of("roots", newest) as image:
        yield image


@pytest.mark.sanitized
def test_from_the_host(heapwhy, start, image, tmp_path):
    image.add_own_glibc()
    target = image.start(start)
    row = listed(heapwhy, target.pid)
    assert (row["name"], row["runtime"]) == ("roots", image.runtime.version)
    for mode in ("copy", "stream"):
        assert_good_snapshot(heapwhy, target.pid, tmp_path / "host.heapwhy", "--mode", mode)
    assert target.ask("ping") == "pong"


def test_from_inside_an_image_with_no_tools(start, image, tmp_path):
    image.add_own_glibc()
    image.add_heapwhy()
    target = image.start(start)
    heapwhy = Heapwhy(tmp_path, "/heapwhy")
    options = {"wrap": isolation.inside(target), "env": {"TMPDIR": "/out", "XDG_CACHE_HOME": "/read-only"}}
    assert [row["pid"] for row in heapwhy.json("ps", **options)["processes"]] == [1]
    assert_good_snapshot(heapwhy, 1, "/out/inside.heapwhy", **options)
    assert target.ask("ping") == "pong"


def test_from_a_sidecar_that_holds_only_heapwhy(start, image, tmp_path):
    """It shares the pid namespace, and has no loader or C library."""
    image.add_own_glibc()
    target = image.start(start)
    sidecar = ["nsenter", f"--target={target.pid}", "--pid", "unshare", "--mount-proc"]
    sidecar += ["bwrap", "--ro-bind", HEAPWHY, "/heapwhy"]
    sidecar += ["--proc", "/proc", "--dev", "/dev", "--bind", image.out, "/out", "--cap-add", "ALL", "--chdir", "/out"]
    assert_good_snapshot(Heapwhy(tmp_path, "/heapwhy"), "roots", "sidecar.heapwhy", wrap=sidecar)


def test_output_into_the_containers_root(heapwhy, start, image):
    image.add_own_glibc()
    target = image.start(start)
    (image.out / "out.heapwhy").write_text("older")
    heapwhy.snapshot(target.pid, f"/proc/{target.pid}/root/out/out.heapwhy")
    assert_named_roots(heapwhy, image.out / "out.heapwhy")


def test_old_glibc(heapwhy, start, runtime, tmp_path):
    with isolation.image_of("roots", runtime) as image:
        image.add_old_glibc()
        target = image.start(start)
        assert_good_snapshot(heapwhy, target.pid, tmp_path / "live.heapwhy")
        assert_good_snapshot(heapwhy, image.dump(target), tmp_path / "core.heapwhy", "--sysroot", image.root)


def test_dac_runs_on_the_targets_glibc(heapwhy, start, image, tmp_path):
    image.add_old_glibc()
    target = image.start(start)
    dac = stand_in_dac.build("hang_on_load", image.runtime, tmp_path)
    for source in ([target.pid], [image.dump(target), "--sysroot", image.root]):
        with stand_in_dac.hanging(heapwhy, *source, "--dac", dac) as (_, host):
            assert b"stable release version 2.28" in processes.mapped_constants(host)


@pytest.mark.sanitized
def test_foreign_core_without_its_files(heapwhy, start, image, older):
    image.add_own_glibc()
    core = image.dump(image.start(start))
    heapwhy.fails("snapshot", core, "-o", older.path, says="libmscordaccore|libcoreclr", advises="--sysroot")
    heapwhy.fails("snapshot", core, "-o", older.path, "--sysroot", older.path.parent / "absent", says="absent")
    older.assert_untouched()


def test_target_of_an_ordinary_user(heapwhy, start, image, tmp_path):
    isolation.need_root("start a process as another user")
    as_nobody = {"cwd": image.out, "env": {"TMPDIR": str(image.out)}, **isolation.AS_NOBODY}
    target = start(image.dll, image.runtime, **as_nobody)
    assert_good_snapshot(heapwhy, target.pid, tmp_path / "by-root.heapwhy")

    as_nobody["executable"] = image.add_heapwhy()
    assert listed(heapwhy, target.pid, **as_nobody)["name"] == "roots"
    for mode in ("copy", "stream"):
        assert_good_snapshot(heapwhy, target.pid, image.out / "own.heapwhy", "--mode", mode, **as_nobody)


def test_runtime_replaced_on_disk(heapwhy, start, image, tmp_path):
    """A package upgrade puts new files in place of those that a service has mapped."""
    target = start(image.dll, image.runtime)
    for file in [image.dll, *(image.runtime.framework / name for name in ("libcoreclr.so", "libmscordaccore.so"))]:
        contents = file.read_bytes()
        file.unlink()
        file.write_bytes(contents)
    assert listed(heapwhy, target.pid)["runtime"] == image.runtime.version
    assert_good_snapshot(heapwhy, target.pid, tmp_path / "upgraded.heapwhy")


def test_executable_is_static():
    headers = subprocess.check_output(["readelf", "--program-headers", "--dynamic", HEAPWHY], text=True)
    assert "LOAD" in headers
    assert "INTERP" not in headers and "(NEEDED)" not in headers


class TestMemoryLimit:
    """heapwhy shares a cgroup with a heap of 160 MB, as it does after `kubectl exec`."""

    CUSTOMERS = 125_000

    @pytest.fixture(scope="class")
    def limited(self, start_shared, newest):
        with contextlib.closing(isolation.MemoryGroup()) as group:
            target = start_shared("bigheap", newest, 32 * self.CUSTOMERS, wrap=group.wrap)
            yield group, target
            target.stop()

    def assert_unharmed(self, group, target):
        assert group.kills() == 0
        assert processes.runs_free(target.pid)

    def test_ps_and_container_id(self, heapwhy, limited, tmp_path):
        group, target = limited
        limit = group.leave_room(1024 * MIB)
        row = listed(heapwhy, target.pid)
        assert row["limit"] == limit
        assert len(row["container"]) >= 12 and group.container_id.startswith(row["container"])
        report = heapwhy.json("snapshot", group.container_id[:12], "-o", tmp_path / "id.heapwhy", wrap=group.wrap)
        assert report["mode"] == "copy"
        assert report["objects"] > 32 * self.CUSTOMERS

    def test_auto_streams_and_analysis_spills(self, heapwhy, limited, tmp_path):
        group, target = limited
        group.leave_room(100 * MIB)
        file = tmp_path / "tight.heapwhy"
        assert (
            heapwhy.json("snapshot", target.pid, "-o", file, "--max-pause", "1m", wrap=group.wrap)["mode"] == "stream"
        )
        assert heapwhy.rows(file, wrap=group.wrap)["Customer"]["count"] == self.CUSTOMERS
        self.assert_unharmed(group, target)

    def test_copy_is_refused_without_room(self, heapwhy, limited, older):
        group, target = limited
        group.leave_room(100 * MIB)
        command = ["snapshot", target.pid, "-o", older.path, "--mode", "copy"]
        heapwhy.fails(*command, wrap=group.wrap, says="memory|room", advises="stream")
        older.assert_untouched()
        self.assert_unharmed(group, target)

    @pytest.mark.parametrize("room", [48, 24, 8])
    def test_at_the_brink_it_works_or_gives_up(self, heapwhy, limited, older, room):
        group, target = limited
        group.leave_room(room * MIB)
        result = heapwhy.run("snapshot", target.pid, "-o", older.path, wrap=group.wrap, status=None)
        self.assert_unharmed(group, target)
        if result.returncode == 0:
            assert heapwhy.rows(older.path)["Customer"]["count"] == self.CUSTOMERS
        else:
            assert result.returncode == 1
            assert_clear_failure(result.stderr, "memory|room|pause")
            older.assert_untouched()

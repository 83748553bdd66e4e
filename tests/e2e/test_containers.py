"""Targets in namespaces, in a root of their own, of another user, on an old C library and under a memory limit."""

import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import isolation
import processes
import shops
import stand_in_dac
from harness import HEAPWHY, LIBC, Heapwhy, assert_clear_failure

MIB = 1 << 20
LANDLOCK_CREATE_RULESET = 444


def listed(heapwhy, pid, **options):
    [row] = [row for row in heapwhy.json("ps", "--top", 0, **options)["processes"] if row["pid"] == pid]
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
    sidecar = [*isolation.beside(target, image), "--chdir", "/out"]
    assert_good_snapshot(Heapwhy(tmp_path, "/heapwhy"), "roots", "sidecar.heapwhy", wrap=sidecar)


SLOW = pytest.mark.slow
APP_USER = 1654  # that of Microsoft's images
OPEN_TMP = ("--perms", "1777", "--tmpfs", "/tmp")


def heapwhy_at(place, target, image, user, tmp_path):
    """Gives heapwhy, the target's pid and the image's /out as it sees them, and the options to run it with."""
    if user and processes.read("/proc/sys/kernel/yama/ptrace_scope").strip() not in ("", "0"):
        pytest.skip("Yama lets only root trace a process that is not its child")
    env = {"XDG_CACHE_HOME": "/read-only", "TMPDIR": "/out"}
    if place == "host":
        options = {"user": user, "group": user, "extra_groups": [], "cwd": image.out} if user else {}
        return Heapwhy(tmp_path, image.add_heapwhy()), target.pid, image.out, options
    image.add_heapwhy()
    wrap = isolation.inside(target) if place == "inside" else isolation.beside(target, image)
    return Heapwhy(tmp_path, "/heapwhy"), 1, Path("/out"), {"wrap": [*wrap, *image.as_user(user)], "env": env}


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("place", ["host", "sidecar", "inside"])
@pytest.mark.parametrize(
    ("kind", "user"),
    [
        pytest.param("shared", APP_USER, id="glibc-as-the-app"),
        pytest.param("shared", 0, id="glibc-as-root", marks=SLOW),
        pytest.param("musl", APP_USER, id="musl-as-the-app", marks=SLOW),
        pytest.param("musl", 0, id="musl-as-root", marks=SLOW),
    ],
)
def test_an_app_of_an_ordinary_user_from_each_place(heapwhy, start, kind, user, place, tmp_path):
    """It is process 1 on a read-only root without a shell."""
    isolation.need_root("start a process as another user")
    with shops.Kind(kind, 10).image() as image:
        target = image.start(start, tmp=OPEN_TMP, user=APP_USER)
        assert processes.status(target.pid)["Uid"].split()[0] == str(APP_USER)
        visitor, pid, out, options = heapwhy_at(place, target, image, user, tmp_path)
        assert {row["state"] for row in visitor.json("doctor", pid, **options)["features"]} == {"works"}
        assert visitor.json("snapshot", pid, "-o", out / "snapshot", **options)["mode"] == "copy"
        shops.assert_heap(heapwhy, image.out / "snapshot")
        shops.record_attached(visitor, target, pid, out / "recording", **options)
        shops.assert_allocations(heapwhy, image.out / "recording")


@pytest.mark.parametrize("place", [pytest.param("host", marks=SLOW), pytest.param("sidecar", marks=SLOW), "inside"])
@pytest.mark.parametrize("tmp", ["noexec", "missing"])
def test_a_tmp_that_is_of_no_use(heapwhy, start, tmp, place, tmp_path):
    isolation.need_root("mount a tmpfs")
    with shops.Kind("shared", 10).image() as image:
        if tmp == "missing":
            (image.root / "tmp").rmdir()
            target = image.start(start, tmp=())
        else:
            mount = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o noexec tmpfs "$0" && exec "$@"']
            target = image.start(start, tmp=("--bind", image.root / "tmp", "/tmp"), wrap=[*mount, image.root / "tmp"])
        visitor, pid, out, options = heapwhy_at(place, target, image, 0, tmp_path)
        visitor.snapshot(pid, out / "snapshot", **options)
        shops.assert_heap(heapwhy, image.out / "snapshot")
        shops.record_attached(visitor, target, pid, out / "recording", **options)
        if tmp == "noexec":  # the agent goes through /dev/shm
            shops.assert_allocations(heapwhy, image.out / "recording")
        else:
            assert "no diagnostics socket" in " ".join(heapwhy.json("timeline", image.out / "recording")["warnings"])


def start_rootless(start, image):
    """As rootless Podman does: all that it can write to was mounted in a user namespace, where root is unknown."""
    isolation.need_root("start a process as another user")
    layers = {name: image.out / name for name in ("lowerdir", "upperdir", "workdir", "merged")}
    for folder in layers.values():
        folder.mkdir()
        shutil.chown(folder, isolation.NOBODY, isolation.NOBODY)
    merged = layers.pop("merged")
    mount = f"mount -t overlay -o {','.join(f'{name}={path}' for name, path in layers.items())} overlay {merged}"
    wrap = ["setpriv", f"--reuid={isolation.NOBODY}", f"--regid={isolation.NOBODY}", "--clear-groups"]
    wrap += ["unshare", "--map-root-user", "--mount", "sh", "-c", f'{mount} && exec "$@"', "sh"]
    if subprocess.run([*wrap, "true"], capture_output=True).returncode:
        pytest.skip("an ordinary user cannot mount an overlay here")
    (image.root / "var/tmp").mkdir(parents=True)
    mounts = ["--tmpfs", "/tmp", "--bind", merged, "/var/tmp"]
    return image.start(start, tmp=mounts, wrap=wrap)


def test_a_rootless_container_from_the_hosts_root(heapwhy, start, tmp_path):
    with shops.Kind("shared", 10).image() as image:
        target = start_rootless(start, image)
        image.out.chmod(0o700)  # the only other disk that it has
        for mode in "copy", "dump":
            shops.assert_heap(heapwhy, heapwhy.snapshot(target.pid, tmp_path / "snapshot", "--mode", mode))
        assert not list((image.out / "upperdir").iterdir())
        shops.assert_allocations(heapwhy, shops.record_attached(heapwhy, target, target.pid, tmp_path / "recording"))
        assert not list(Path(f"/proc/{target.pid}/root/tmp").glob("*heapwhy*"))


@pytest.mark.parametrize("climb", ["", "../" * 20], ids=["absolute", "climbing"])
def test_links_resolve_inside_the_root(heapwhy, start, climb):
    """Each link leads to a good file of this machine, and inside the image to none until that is put there."""
    with shops.Kind("shared", 10).image() as image:
        for file in image.runtime.framework / "libmscordaccore.so", image.dll.with_suffix(".pdb"):
            shutil.move(file, image.out)
            file.symlink_to(f"{climb}{image.out / file.name}")
        pid = image.start(start).pid
        states = {row["name"]: row["state"] for row in heapwhy.json("doctor", pid)["features"]}
        assert (states["snapshots"], states["lines"]) == ("limited", "fails")
        heapwhy.fails("heap", pid, says="libmscordaccore.so: No such file")
        shutil.copytree(image.out, image.root / image.out.relative_to("/"))
        shops.assert_threads(heapwhy, pid)


@pytest.mark.parametrize("trap", ["none", "pipe", "link", "linked folder"])
def test_a_containers_own_view_of_its_cgroup(heapwhy, start, newest, tmp_path, trap):
    """A heapwhy that lacks the node's cgroup files reads the container's, over which that can have mounted anything."""
    isolation.need_root("mount over a cgroup's files")
    with isolation.image_of("longlist", newest) as image, contextlib.closing(isolation.MemoryGroup()) as group:
        image.add_own_glibc()
        group.limit_file.write_text(str(512 * MIB))
        ours, cover, name = tmp_path / "ours", tmp_path / "cover", group.limit_file.name
        for folder in ours, cover, image.root / "sys/cgroup":
            folder.mkdir(parents=True)
        (ours / name).write_text(str(300 * MIB))
        os.mkfifo(tmp_path / "pipe")
        (cover / name).symlink_to(f"/ours/{name}")
        (cover / "cgroup").symlink_to("/ours")
        covers = {"pipe": (tmp_path / "pipe", f"/sys/cgroup/{name}"), "link": (cover, "/sys/cgroup")}
        covers["linked folder"] = (cover, "/sys")
        mounts = ["--tmpfs", "/tmp", "--ro-bind", group.path, "/sys/cgroup"]
        mounts += ["--bind", *covers[trap]] if trap in covers else []
        target = image.start(start, 1, tmp=mounts, wrap=group.wrap)
        try:
            alone = ["bwrap", "--ro-bind", HEAPWHY, "/heapwhy", "--bind", "/proc", "/proc", "--bind", ours, "/ours"]
            visitor, options = Heapwhy(tmp_path, "/heapwhy"), {"wrap": [*alone, "--die-with-parent"], "timeout": 60}
            assert listed(visitor, target.pid, **options)["limit"] == (512 * MIB if trap == "none" else None)
        finally:
            target.stop()


def test_a_core_that_stands_in_reads_none_of_our_files(heapwhy, start, newest):
    """The image has the runtime at a path that this machine has too, but without its DAC."""
    with shops.Kind("shared", 10).image() as image:
        twin = image.root / newest.root.relative_to("/")
        twin.parent.mkdir(parents=True)
        image.runtime.root.rename(twin)
        image.command[0] = newest.dotnet
        pid = image.start(start).pid
        # createdump needs it, so it is a link that works for createdump and leads heapwhy to nothing.
        dac = twin / newest.framework.relative_to(newest.root) / "libmscordaccore.so"
        dac.rename(image.root / "dac")
        dac.symlink_to("/proc/self/root/dac")
        heapwhy.fails("heap", pid, "--mode", "dump", says="opening the runtime's DAC")


def test_the_dac_cannot_read_our_files(heapwhy, start, image):
    if LIBC.syscall(LANDLOCK_CREATE_RULESET, 0, 0, 1) < 0:
        pytest.skip("this kernel has no Landlock")
    image.add_own_glibc()
    ours = image.out / "open-to-all"  # by its path on this machine, which the image does not have
    ours.touch(0o644)
    dac = image.runtime.framework / "libmscordaccore.so"
    stamp = re.search(rb"@\(#\)Version [^\0]*", dac.read_bytes())[0].decode()
    dac.unlink()
    source = Path(__file__).with_name("reading_dac.c")
    defines = [f'-DVERSION="{stamp}"', f'-DPATH="{ours}"']
    subprocess.run(["gcc", "-shared", "-fPIC", "-nostdlib", *defines, "-o", dac, source], check=True)
    heapwhy.fails("heap", image.start(start).pid, says="the file is out of reach")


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

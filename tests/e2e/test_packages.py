"""`make install` and `make dist`: what they hold, read by the real man, shells and dpkg, and the executable alone."""

import gzip
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from harness import REPO, Heapwhy, target_dll
from isolation import need_namespaces, need_root
from recordings import PATIENCE
from terminal import running

SAMPLE = REPO / "tests/fixtures/format-1-activity.heapwhy"
INSTALLED = {
    "bin/heapwhy",
    "share/man/man1/heapwhy.1",
    "share/bash-completion/completions/heapwhy",
    "share/zsh/site-functions/_heapwhy",
    "share/fish/vendor_completions.d/heapwhy.fish",
    "share/doc/heapwhy/README.md",
    "share/doc/heapwhy/docs/leaks.md",
    "share/doc/heapwhy/docs/reference/commands.md",
    "share/doc/heapwhy/LICENSE",
}


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"needs {program}")


def output(*command, **options):
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def make(*words):
    """Other tests are running build/heapwhy, so it is not rebuilt. Nor are those for other processors."""
    return output("make", "-C", REPO, "--old-file", "all", "BUILT=", "CROSS=", *words)


def files(root):
    return {str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir()}


def subcommands(heapwhy, *command):
    listing = heapwhy.run(*command, "--help").stdout.partition("Commands:\n")[2].split("\n\n")[0]
    return [line.split()[0] for line in listing.splitlines()]


@pytest.fixture(scope="module")
def options(heapwhy):
    """Those of each command and subcommand, as --help has them."""
    found = {}
    for name in subcommands(heapwhy):
        for command in [(name, sub) for sub in subcommands(heapwhy, name)] or [(name,)]:
            listing = heapwhy.run(*command, "--help").stdout.split("Options:\n")[1]
            found[command] = re.findall(r"^ +(?:-., )?(--[a-z-]+)", listing, re.MULTILINE)
    assert "--via" in found["trace", "collect"]
    return found


@pytest.fixture(scope="module")
def prefix(shared_path):
    make("install", f"DESTDIR={shared_path}/stage", "PREFIX=/opt/hw")
    return shared_path / "stage/opt/hw"


@pytest.fixture(scope="module")
def dist(shared_path):
    need("dpkg-deb")
    make("dist", f"DIST={shared_path}/dist")
    return shared_path / "dist"


@pytest.fixture(scope="module")
def unpacked(dist, shared_path):
    [tarball] = dist.glob(f"heapwhy-*-linux-{os.uname().machine}.tar.gz")
    with tarfile.open(tarball) as archive:
        assert all(member.uid == 0 and not member.mode & 0o7022 for member in archive)
    output("tar", "--extract", "--file", tarball, "--directory", shared_path)
    return shared_path / tarball.name.removesuffix(".tar.gz")


@pytest.fixture(scope="module")
def app(start_shared, newest, shared_path):
    """The name of a running process, which no other test's starts like."""
    name = f"App{os.getpid()}.Unique"
    for suffix in ".dll", ".runtimeconfig.json":
        shutil.copy(target_dll("hoarder").with_suffix(suffix), shared_path / f"{name}{suffix}")
    start_shared(shared_path / f"{name}.dll", newest)
    return name


def test_install_and_uninstall_keep_to_destdir_and_prefix(tmp_path):
    stage = tmp_path / "a stage"
    (stage / "usr/local/bin").mkdir(parents=True)
    (stage / "usr/local/bin/other").touch()
    make("install", f"DESTDIR={stage}", "PREFIX=/usr/local")
    assert files(stage) >= {f"usr/local/{path}" for path in INSTALLED}
    assert all(path.startswith("usr/local/") for path in files(stage))
    assert output(stage / "usr/local/bin/heapwhy", "--version").startswith("heapwhy ")
    make("uninstall", f"DESTDIR={stage}", "PREFIX=/usr/local")
    assert files(stage) == {"usr/local/bin/other"}


def test_the_tarball_has_the_licence_of_each_library(dist, unpacked):
    assert files(unpacked) >= INSTALLED
    notices = (unpacked / "share/doc/heapwhy/NOTICES").read_text()
    titles = set(re.findall(r"^======== ([^= ]+)", notices, re.MULTILINE))
    assert titles >= {"heapwhy", "glibc", "elfutils", "libzstd", "sqlite3", "preact", "LGPL-2.1", "LGPL-3"}
    assert output("sha256sum", "--check", "SHA256SUMS", cwd=dist).count(": OK") == len(files(dist)) - 1


def test_the_installed_guides_lead_to_installed_files(prefix):
    links = [
        (page.parent / target).resolve()
        for page in (prefix / "share/doc/heapwhy").rglob("*.md")
        for target in re.findall(r"\]\((?!\w+://)([^)#]+)[^)]*\)", page.read_text())
    ]
    assert "daemonset.yaml" in [link.name for link in links]
    assert [link for link in links if not link.exists()] == []


def test_executables_for_other_processors_are_rebuilt_first():
    for goal, *words in ["dist", "CROSS=aarch64 armv7"], ["install", "BUILT=aarch64 armv7"]:
        *builds, last = make("--dry-run", "--no-print-directory", goal, *words).splitlines()
        for cpu in "aarch64", "armv7":
            assert any(line.startswith(f"ninja -C build/{cpu} ") for line in builds)
            assert f" {cpu}=build/{cpu}/heapwhy" in last


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_dist_packages_each_processor(tmp_path):
    if os.uname().machine != "x86_64" or "ID=debian" not in Path("/etc/os-release").read_text().split():
        pytest.skip("the cross builds need Debian on x86-64")
    output("make", "-C", REPO, "--old-file", "all", "dist", f"DIST={tmp_path}")
    machines = {"x86_64": 62, "aarch64": 183, "armv7": 40}  # as in an ELF header
    for cpu, architecture in ("x86_64", "amd64"), ("aarch64", "arm64"), ("armv7", "armhf"):
        [tarball], [deb] = tmp_path.glob(f"*-linux-{cpu}.tar.gz"), tmp_path.glob(f"*_{architecture}.deb")
        assert output("dpkg-deb", "--field", deb, "Architecture") == f"{architecture}\n"
        output("dpkg-deb", "--extract", deb, tmp_path / cpu)
        output("tar", "--extract", "--file", tarball, "--directory", tmp_path)
        paths = {other: f"lib/heapwhy/heapwhy-{other}" for other in machines} | {cpu: "bin/heapwhy"}
        for root in tmp_path / cpu / "usr", tmp_path / tarball.name.removesuffix(".tar.gz"):
            assert {other: (root / path).read_bytes()[18] for other, path in paths.items()} == machines


def test_dpkg_installs_and_removes_the_deb(dist, unpacked, tmp_path):
    architecture = output("dpkg", "--print-architecture").strip()
    [deb] = dist.glob(f"heapwhy_*_{architecture}.deb")
    version = output(unpacked / "bin/heapwhy", "--version").split()[1]
    assert output("dpkg-deb", "--show", deb) == f"heapwhy\t{version}\n"
    assert "glibc (= " in output("dpkg-deb", "--field", deb, "Built-Using")
    (tmp_path / "var/lib/dpkg").mkdir(parents=True)
    dpkg = ["dpkg", f"--root={tmp_path}", "--log=/dev/null", "--force-not-root,bad-path,unsafe-io", "--path-include=*"]
    output(*dpkg, "--install", deb)
    assert output(*dpkg, "--verify", "heapwhy") == ""
    usr = tmp_path / "usr"
    assert (usr / "bin/heapwhy").read_bytes() == (unpacked / "bin/heapwhy").read_bytes()
    assert gzip.decompress((usr / "share/man/man1/heapwhy.1.gz").read_bytes()).startswith(b".TH HEAPWHY 1")
    assert files(usr) >= {"share/zsh/vendor-completions/_heapwhy", "share/doc/heapwhy/copyright"}
    output(*dpkg, "--remove", "heapwhy")
    assert not files(usr)


def test_dist_refuses_what_it_cannot_package(tmp_path):
    need("dpkg-deb")
    for pair, says in ("sparc=build/heapwhy", "no package for 'sparc'"), ("x86_64=LICENSE", "no executable for x86_64"):
        result = subprocess.run(["scripts/dist", tmp_path, pair], cwd=REPO, capture_output=True, text=True)
        assert result.returncode == 1 and says in result.stderr
    assert not files(tmp_path)


def test_man_shows_every_command_with_its_options(prefix, options):
    need("man", "groff")
    page = prefix / "share/man/man1/heapwhy.1"
    assert subprocess.run(["groff", "-man", "-Tutf8", "-ww", "-z", page], capture_output=True).stderr == b""
    env = {**os.environ, "MANWIDTH": "200", "LC_ALL": "C.UTF-8"}
    text = output("man", "--manpath", prefix / "share/man", "heapwhy", env=env)
    if "has been minimized" in text:
        pytest.skip("this system has only a placeholder for man")
    sections = re.split(r"^   heapwhy |^(?=[A-Z])", text, flags=re.MULTILINE)
    for command, names in options.items():
        [section] = [part for part in sections if part.split()[: len(command)] == list(command)]
        assert set(re.findall("--[a-z-]+", section)) >= set(names) - {"--help", "--version"}, command
    assert re.search(r"--via COMMAND\s+run on another machine, through a command such as 'ssh HOST'", text)


def offered(heapwhy, *words):
    return [line.split("\t")[0] for line in heapwhy.run("completion", "bash", "--", *words).stdout.splitlines()[1:]]


@pytest.mark.sanitized
def test_completion_offers_every_command_and_option(heapwhy, options):
    assert offered(heapwhy, "") == offered(heapwhy, "help", "") == subcommands(heapwhy)
    assert offered(heapwhy, "trace", "") == offered(heapwhy, "help", "trace", "") == subcommands(heapwhy, "trace")
    for command in ("why",), ("trace", "collect"), ("help",):
        assert offered(heapwhy, *command, "-") == options[command]
    for words in ("nothing", ""), ("heap", "--nothing=", "--nothing="), ("heap", "--json="), ("ps", ""), ("--", "x"):
        assert offered(heapwhy, *words) == []
    assert offered(heapwhy, "why", "-=", "-") == options["why",]


def test_the_offered_values_are_those_that_a_command_takes(heapwhy, options, tmp_path):
    lines = {
        "heap": [SAMPLE],
        "diff": [SAMPLE, SAMPLE],
        "stacks": [SAMPLE],
        "timeline": [SAMPLE],
        "export": [SAMPLE, "-o", tmp_path / "out"],
        "trace": [],
        "dump": [],
        "counters": [],
    }
    needs = {
        ("heap", "--only"): ["--baseline", SAMPLE],
        ("diff", "--kind"): ["--by", "stack"],
        ("timeline", "--kind"): ["--by", "type"],
        ("export", "--kind"): ["--format", "pprof"],
        ("export", "--cost"): ["--format", "pprof"],
        ("export", "--mode"): ["--format", "pprof"],
    }
    compared = 0
    for command in [command for command in options if command[0] in lines and command[1:] in ((), ("collect",))]:
        for option in set(options[command]) - {"--process-id", "--name"}:
            if values := offered(heapwhy, *command, f"{option}="):
                line = [*command, *lines[command[0]], *needs.get((command[0], option), []), option, "wrong"]
                listed = re.search(r"Choose (.*)\.", heapwhy.run(*line, status=None).stderr)
                assert listed and re.split(", | or ", listed[1]) == values, line
                compared += 1
    assert compared >= 15


@pytest.fixture
def completions(app, tmp_path):
    """What is typed before Tab, and what its last word becomes, in a folder with two files and a folder."""
    (tmp_path / "here/pdbs").mkdir(parents=True)
    (tmp_path / "here/pdbs.heapwhy").touch()
    (tmp_path / "here/saved.heapwhy").touch()
    return {
        "snaps": "snapshot",
        "--via 'ssh far' trace conv": "convert",
        "trace collect --buffers": "--buffersize",
        "heap --by name": "namespace",
        "heap --by=name": "--by=namespace",
        "heap --top 3 sav": "saved.heapwhy",
        "heap --output=sav": "--output=saved.heapwhy",
        "heap --symbols pd": "pdbs/",
        f"why {app[:-3]}": app,
        "attach sav": "sav",
        f"why --via x {app[:-3]}": app[:-3],
        "run -- heapwh": "heapwhy",
    }


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_tab_completes_in_a_shell(shell, prefix, completions, tmp_path):
    need(shell)
    (tmp_path / ".bashrc").write_text(f"PS1='> '; source {prefix}/share/bash-completion/completions/heapwhy")
    (tmp_path / ".zshrc").write_text(
        f"PS1='> '; fpath=({prefix}/share/zsh/site-functions $fpath); autoload compinit; compinit -u -D; bindkey -e"
    )
    words = {"bash": ["--rcfile", tmp_path / ".bashrc"], "zsh": ["--no-globalrcs"]}[shell]
    env = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "HOME": str(tmp_path), "ZDOTDIR": str(tmp_path)}
    with running(Heapwhy(tmp_path, shutil.which(shell)), *words, env=env, cwd=tmp_path / "here") as terminal:
        terminal.wait_for(">", PATIENCE)
        for number, (typed, expected) in enumerate(completions.items()):
            terminal.type(f"\x15heapwhy {typed}\t%{number}%")
            terminal.wait_for(f"%{number}%", PATIENCE)
            assert re.search(f" {re.escape(expected)} ?%{number}%", terminal.text), terminal.text


def test_fish_completes(prefix, completions, tmp_path):
    need("fish")
    script = f"set fish_complete_path {prefix}/share/fish/vendor_completions.d; for line in $argv; "
    script += "complete --do-complete $line; echo %; end"
    env = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "HOME": str(tmp_path)}
    lines = [f"heapwhy {typed}" for typed in completions]
    replies = output("fish", "--no-config", "-c", script, *lines, env=env, cwd=tmp_path / "here").split("%\n")
    assert "snapshot\tStore one heap snapshot" in replies[0]
    for (typed, expected), reply in zip(completions.items(), replies[:-1], strict=True):
        words = {line.split("\t")[0] for line in reply.splitlines()}
        assert words == {expected} - {typed.split()[-1]}, typed


def diagnose_from_empty_root(executable, start, runtime, folder, duration):
    need_root("trace a process from outside its root")
    need_namespaces()
    need("bwrap")
    (folder / "root/proc").mkdir(parents=True)
    shutil.copy(executable, folder / "root/heapwhy")
    target = start("hoarder", runtime, "leak")
    # It shares the machine's processes, as with `docker run --pid host`. There is no /dev, /tmp or library.
    root = ["bwrap", "--ro-bind", folder / "root", "/", "--proc", "/proc", "--chdir", "/", "--clearenv"]
    answer = Heapwhy(folder, Path("/heapwhy")).json("why", target.pid, "--duration", duration, wrap=root)
    finding = answer["findings"][0]
    assert finding["path"]["root"] == "static Hoarder.Hoard.kept"
    assert any(frame["function"] == "Hoarder.Hoard.Keep" and frame["line"] for frame in finding["stack"])
    return answer["verdict"]


def test_the_packaged_executable_alone_diagnoses_a_leak(unpacked, start, newest, tmp_path):
    assert diagnose_from_empty_root(unpacked / "bin/heapwhy", start, newest, tmp_path, "3s") != "no-leak"


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_so_does_one_that_was_built_from_a_fresh_clone(start, newest, tmp_path):
    if not (REPO / ".git").exists():
        pytest.skip("this is no git checkout")
    clone = tmp_path / "else/where"
    output("git", "clone", "--quiet", REPO, clone)
    output("make", "-C", clone, "install", f"PREFIX={tmp_path}/prefix")
    assert output("git", "-C", clone, "status", "--porcelain") == ""
    shutil.rmtree(clone)
    assert diagnose_from_empty_root(tmp_path / "prefix/bin/heapwhy", start, newest, tmp_path, "10s") == "leak"

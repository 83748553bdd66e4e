"""Other machines for --via: an sshd of the test's own on loopback, and commands that pass words on as docker does."""

import contextlib
import os
import re
import shlex
import shutil
import socket
import subprocess
from pathlib import Path
from unittest import SkipTest

import processes
from harness import SANITIZER_STATUS, die_with_parent, wait_until
from isolation import need_namespaces, need_root

SSHD = "/usr/sbin/sshd"
PASSPHRASE = "open sesame"


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


class FarSide:
    """`via` is the option's value. Its HOME and TMPDIR are empty folders, and its processes can be told by them."""

    def __init__(self, folder):
        self.folder = folder
        self.home, self.tmpdir = folder / "home", folder / "tmp"
        self.home.mkdir(parents=True)
        self.tmpdir.mkdir()
        self.env = {"HOME": self.home, "XDG_CACHE_HOME": self.home, "TMPDIR": self.tmpdir, **SANITIZER_STATUS}

    def processes(self):
        mark = f"TMPDIR={self.tmpdir}\0"
        found = []
        for entry in Path("/proc").iterdir():
            with contextlib.suppress(PermissionError):
                if entry.name.isdigit() and mark in processes.read(entry / "environ"):
                    found.append(int(entry.name))
        return found

    def assert_clean(self):
        wait_until(lambda: not self.processes(), "nothing runs on the far side", 60)
        left = [*self.home.iterdir(), *self.tmpdir.iterdir()]
        assert not left, left

    def end_processes(self):
        for pid in self.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, 9)


class Exec(FarSide):
    """Runs the words as they are, in another folder. Like docker, it is a relay that a signal ends."""

    def __init__(self, folder, path="$PATH"):
        super().__init__(folder)
        variables = shlex.join(f"{name}={value}" for name, value in self.env.items())
        run = f'cd {self.home} && cat | setsid env {variables} PATH="{path}" "$@" | cat'
        self.via = str(script(folder / "exec", run))


class Sshd(FarSide):
    def __init__(self, folder):
        if not (os.path.exists(SSHD) and shutil.which("ssh")):
            raise SkipTest("needs openssh-server and openssh-client")
        super().__init__(folder)
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", mode=0o755, exist_ok=True)  # its service would have made it
        for name, passphrase in ("host", ""), ("user", ""), ("locked", PASSPHRASE):
            command = ["ssh-keygen", "-q", "-t", "ed25519", "-a", "1", "-N", passphrase, "-f", folder / name]
            subprocess.run(command, check=True)
        (folder / "authorized").write_text((folder / "user.pub").read_text() + (folder / "locked.pub").read_text())
        (folder / "known").write_text("far " + (folder / "host.pub").read_text())
        # Another test may take the port before sshd does.
        assert any(self._start() for _ in range(5)), (folder / "log").read_text()
        self.via = self.command()

    def _start(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        config, log = self.folder / "config", self.folder / "log"
        config.write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {self.folder}/host\nPidFile none\nUsePAM no\n"
            f"AuthorizedKeysFile {self.folder}/authorized\nAuthenticationMethods publickey\nStrictModes no\n"
            f"PermitUserRC no\nSetEnv {' '.join(f'{name}={value}' for name, value in self.env.items())}\n"
        )
        log.write_text("")
        self.process = subprocess.Popen([SSHD, "-D", "-f", config, "-E", log], preexec_fn=die_with_parent)
        wait_until(lambda: "Server listening" in log.read_text() or self.process.poll() is not None, "sshd starts", 60)
        return self.process.poll() is None

    def command(self, *options, key="user"):
        settings = {
            "HostKeyAlias": "far",
            "UserKnownHostsFile": self.folder / "known",
            "IdentitiesOnly": "yes",
            "IdentityAgent": "none",
            "KexAlgorithms": "curve25519-sha256",  # the default takes a tenth of a second
        }
        words = ["ssh", "-F", "none", "-p", self.port, "-i", self.folder / key, *options]
        words += [f"-o{name}={value}" for name, value in settings.items()]
        return shlex.join(str(word) for word in [*words, "127.0.0.1"])

    def close(self):
        self.process.terminate()
        self.process.wait()


def transport_of(heapwhy_process):
    """The process group of the --via command."""
    return processes.descendants(heapwhy_process.pid)[0]


def busybox_image(folder, mounts):
    """A --via command into a read-only image that has only BusyBox. MOUNTS gives the options of a tmpfs by its name."""
    need_root("mount a tmpfs")
    need_namespaces()
    busybox = shutil.which("busybox")
    if not busybox:
        raise SkipTest("needs busybox")
    root = folder / "image"
    for name in "bin", "proc", "dev", *mounts:
        (root / name).mkdir(parents=True)
    shutil.copy(busybox, root / "bin/busybox")
    for tool in "sh", "uname", "head", "chmod", "rm", "readlink":
        (root / "bin" / tool).symlink_to("busybox")
    for library in re.findall(r"(/\S+) \(0x", subprocess.run(["ldd", busybox], capture_output=True, text=True).stdout):
        (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library[1:])
    lines = [f"mount -t tmpfs -o {options} tmpfs {root / name}" for name, options in mounts.items()]
    binds = " ".join(f"--bind {root / name} /{name}" for name in mounts)
    lines.append(
        f"exec bwrap --unshare-pid --ro-bind {root} / --proc /proc --dev /dev --remount-ro /dev {binds} "
        '--chdir / --clearenv --setenv PATH /bin "$@"'
    )
    return f"unshare --mount {script(folder / 'enter', ' && '.join(lines))}"

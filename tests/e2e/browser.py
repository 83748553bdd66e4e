"""Starts `heapwhy view`, asks its routes, and walks through its page in Chromium."""

import contextlib
import functools
import http.client
import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest

from harness import REPO
from recordings import PATIENCE, kill_group, recording

WEB = REPO / "web"
AT_WORK = 202


class Server:
    def __init__(self, view):
        self.view = view
        self.url = view.out.expect(r"(http://\S+)")[1]
        self.authority = urlsplit(self.url).netloc
        self.token = self.url.partition("token=")[2]

    def send(self, path, method="GET", body=None, **headers):
        """One request, with the token unless a header replaces it or is None. Gives the status and the body."""
        headers = {"Authorization": f"Bearer {self.token}", **headers}
        with contextlib.closing(http.client.HTTPConnection(self.authority, timeout=PATIENCE)) as connection:
            connection.request(method, path, body, {name: value for name, value in headers.items() if value})
            response = connection.getresponse()
            return response.status, response.read()

    def ask(self, route, status=200, **parameters):
        """The JSON of a route, once it is ready. An underscore in a parameter's name stands for a hyphen."""
        query = urlencode({name.replace("_", "-"): value for name, value in parameters.items()})
        while (reply := self.send(f"/api/{route}?{query}"))[0] == AT_WORK:
            pass
        assert reply[0] == status, reply
        return json.loads(reply[1])


@contextlib.contextmanager
def viewing(heapwhy, *args, **popen):
    with recording(heapwhy, "view", *args, **popen) as view:
        yield Server(view)
        view.end(signal.SIGINT)


@functools.cache
def find_chromium():
    chromium = os.environ.get("HEAPWHY_CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("there is no chromium on PATH, and HEAPWHY_CHROMIUM names none")
    if int(subprocess.check_output(["node", "--print", "parseInt(process.versions.node)"])) < 20:
        pytest.skip("Playwright needs Node.js 20")
    subprocess.run([REPO / "scripts/build-page", "--tools"], check=True)
    return chromium


def walk(url, name, **facts):
    """Runs the walk "FILE.WALK" of web/tests/FILE.walks.ts. An error in the browser's console fails it too."""
    chromium = find_chromium()
    file, _, function = name.partition(".")
    # Below node_modules, so that it finds Playwright.
    with tempfile.TemporaryDirectory(dir=WEB / "node_modules") as folder:
        script = Path(folder) / "walks.mjs"
        bundle = ["--bundle", "--platform=node", "--format=esm", "--packages=external", "--sourcemap=inline"]
        command = [WEB / "node_modules/.bin/esbuild", WEB / f"tests/{file}.walks.ts", *bundle, f"--outfile={script}"]
        subprocess.run([*command, "--log-level=warning"], check=True)
        command = ["node", "--enable-source-maps", script, chromium, url, function, json.dumps(facts)]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as node:
            try:
                complaints = node.communicate(timeout=4 * PATIENCE)[1]
            finally:
                kill_group(node)
    assert node.returncode == 0, complaints

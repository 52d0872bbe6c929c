"""Upload and download in Debian's Firefox, through WebDriver BiDi. Playwright cannot drive that build."""

import json
import os
import shutil
import socket
import subprocess
import zipfile

import pytest
from websockets.sync.client import connect

from tests.support import promises, trees
from tests.support.services import free_port
from tests.support.waiting import PATIENCE, wait_for


class Firefox:
    def __init__(self, connection):
        self._socket = connection
        self._call("session.new", capabilities={})
        self._tab = self._call("browsingContext.getTree")["contexts"][0]["context"]

    def _call(self, method, **params):
        self._socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        answer = json.loads(self._socket.recv(PATIENCE))
        assert answer["type"] == "success", answer
        return answer["result"]

    def open(self, url):
        self._call("browsingContext.navigate", context=self._tab, url=url, wait="complete")

    def evaluate(self, script):
        options = {"target": {"context": self._tab}, "awaitPromise": False, "userActivation": True}
        return self._call("script.evaluate", expression=script, **options)["result"]

    def choose_files(self, selector, paths):
        element = {"sharedId": self.evaluate(f"document.querySelector('{selector}')")["sharedId"]}
        self._call("input.setFiles", context=self._tab, element=element, files=list(map(str, paths)))


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def firefox(tmp_path, out, site):
    program, port = shutil.which("firefox-esr") or pytest.skip("needs firefox-esr"), free_port()
    choices = {"browser.download.folderList": 2, "browser.download.dir": str(out)}
    # Firefox's own requests go to the test's server as their proxy, and so never leave this machine.
    choices |= {"network.proxy.type": 1, "network.dns.disabled": True}
    for scheme in ("http", "ssl"):
        choices |= {f"network.proxy.{scheme}": "127.0.0.1", f"network.proxy.{scheme}_port": site.port}
    lines = "".join(
        f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in choices.items()
    )
    profile = trees.build(tmp_path / "profile", {"user.js": lines.encode()})
    out.mkdir()
    command = [program, "--headless", f"--remote-debugging-port={port}", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, env=os.environ | {"HOME": str(profile)}) as process:
        try:
            wait_for(lambda: is_listening(port))
            with connect(f"ws://127.0.0.1:{port}/session", proxy=None, open_timeout=PATIENCE) as connection:
                yield Firefox(connection)
        finally:
            process.terminate()


def test_files_go_up_and_come_down(site, firefox, tmp_path, out):
    files = {"Müller 100%.txt": b"first words", "empty": b"", "large": trees.noise(17 * 2**20)}
    top = trees.build(tmp_path / "loose", files)
    os.utime(top / "empty", (0, 1_600_000_000))
    session = site.start(files__roots=[]).reader("ada", "api").cookie
    firefox.open(f"{site.url}/sign-in")
    firefox.evaluate(f"document.cookie = '{session}'")
    firefox.open(f"{site.url}/upload")
    firefox.choose_files("[type=file][multiple]", (top / name for name in files))
    firefox.evaluate("document.querySelector('[name=label]').value = 'loose'")
    firefox.evaluate("document.querySelector('#start').click()")
    wait_for(lambda: any(job.state == "done" for job in site.archive.jobs()))
    assert {entry.path: entry.mtime for entry in site.archive.entries("loose")}[b"/empty"] == 1_600_000_000
    promises.check_sound(site.archive)

    firefox.open(f"{site.url}/holdings/{site.archive.holding('loose').id}")
    firefox.evaluate("document.querySelector('.head a[href*=zip]').click()")
    wait_for(lambda: zipfile.is_zipfile(out / "loose.zip"))
    with zipfile.ZipFile(out / "loose.zip") as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == files

"""Run the commands of each manual page in order. Only paths and ports are changed, and prompts answered."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from longhold import Archive
from tests.support import packages, trees
from tests.support.commands import Commands
from tests.support.server_config import save
from tests.support.waiting import PATIENCE, wait_for
from tests.support.web import PASSWORD, ROLES

TOP = Path(__file__).parents[2]
# CI runs `make test`, and scripts/check-install runs `make demo`.
_ELSEWHERE = ("make demo", "make test")


def commands_of(page):
    found = re.findall(r"^\$ (.*?)(?:\s+# .*)?$", page.read_text(), re.MULTILINE)
    return [line for line in found if line not in _ELSEWHERE]


PAGES = {
    page.stem: page
    for page in (TOP / "README.md", *sorted(TOP.glob("docs/*.md")))
    if commands_of(page) and page.stem != "recovery"  # It has a test of its own.
}


class Reader:
    """A reader of the manual, with the files that the pages assume.

    Plain commands run in this process, because that is quicker.
    """

    def __init__(self, site, monkeypatch):
        self._site, self._monkeypatch, self._longhold = site, monkeypatch, Commands(None)
        self._defined, self._running = "", []
        variables = {"HOME": site.home, "WEB_PORT": site.port, "FILES_ALLOW_ROOT": "true"}
        for name, value in variables.items():
            monkeypatch.setenv(f"LONGHOLD_{name}", str(value))
        monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
        monkeypatch.setenv("no_proxy", "*")
        for folder in ("photos", "runs", "scans", site.root / "photos", site.root / "run-7"):
            trees.build(folder, {"a.jpg": b"1"} if folder == "scans" else trees.SAMPLE | {"x.tmp": b""})
        Path("dips").mkdir()
        for name in ("thesis.zip", "dips/1.zip"):
            packages.write(name, packages.uof(identifier="urn:nbn:de:example-7", title="Faust"))
        Path("password.txt").write_text(f"{PASSWORD}\n")
        self._changes = {
            "http://127.0.0.1:8000": site.url,
            "https://archive.example.org": site.url,
            "/data": site.root,
            "/srv": Path.cwd(),
            "~grace": "grace",
            "/etc/nlds/server_config": save({"general": {"max_retries": 2}}),
            "-u ada http": f"-u {shlex.quote(f'ada:{PASSWORD}')} http",
        }

    def localized(self, text):
        for old, new in self._changes.items():
            text = text.replace(old, str(new))
        return text

    def run(self, line):
        line = self.localized(line)
        words = shlex.split(line)
        if re.match(r"\w+(\(\)|=)", line):
            self._defined += f"{line}\n"
        elif words[0] != "longhold" or re.search("[|;&<>*]", re.sub("'.*?'", "", line)):
            script = f"{self._defined}{line}"
            subprocess.run(["bash", "-e", "-o", "pipefail", "-c", script], check=True, timeout=PATIENCE)
        elif words[1] in ("serve", "run"):
            self._running.append(self._longhold.start(*words[1:], stdout=None, stderr=None))
            with Archive(self._site.home) as archive:
                wait_for(self._site.answers if words[1] == "serve" else archive.workers)
        elif words[1] == "login" or words[1:3] == ["user", "add"]:
            self._longhold(*words[1:], "--password-stdin", stdin=PASSWORD)
        else:
            self._longhold(*words[1:], stdin="yes")

    def close(self):
        for process in self._running:
            process.terminate()
            self._longhold.finish(process)


def prepare(name, reader, site, monkeypatch, request):
    if name in ("api", "remote", "operations"):
        account = site.start([*ROLES, "stats", "scheduler", "purger"]).account("ada", password=PASSWORD)
        monkeypatch.setenv("TOKEN", account.token)
    if name == "remote":
        monkeypatch.delenv("LONGHOLD_HOME")
    if name in ("care", "operations"):
        reader.run("longhold put photos")
    if name == "operations":
        wait_for(lambda: site.archive.overview().level == "well")
    if name == "deposit":
        for schema in ("mets.xsd", "xlink.xsd"):
            shutil.copy(next(request.getfixturevalue("corpora").rglob(schema)), schema)
    if name == "operators":
        site.home.mkdir()
        settings = re.search(r"```toml\n(.*?)```", PAGES[name].read_text(), re.DOTALL)[1]
        (site.home / "longhold.toml").write_text(reader.localized(settings))


@pytest.mark.parametrize("name", PAGES)
def test_the_commands_of_a_page_succeed(name, site, monkeypatch, request, closer):
    closer.callback((reader := Reader(site, monkeypatch)).close)
    prepare(name, reader, site, monkeypatch, request)
    for line in commands_of(PAGES[name]):
        print("$", line)
        reader.run(line)

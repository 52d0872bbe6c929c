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
from tests.support.faults import packs_in
from tests.support.manual import DOCS, SettingsFile, steps_of
from tests.support.server_config import save
from tests.support.store_servers import toml
from tests.support.waiting import PATIENCE, wait_for
from tests.support.web import PASSWORD, ROLES

# CI runs the `make` commands, and scripts/check-install runs `make demo`.
_ELSEWHERE = ("make demo", "make docs", "make test")
# These pages have tests of their own. The examples of commands.md come from the commands' help.
_TESTED_ELSEWHERE = (
    "commands",
    "my-computer-is-gone",
    "recover-the-catalog",
    "recover-without-longhold",
    "replace-a-disk",
    "tutorial",
)
_FOUND = {
    page.stem: [step for step in steps_of(page.read_text()) if step not in _ELSEWHERE]
    for page in (DOCS.parent / "README.md", *sorted(DOCS.rglob("*.md")))
    if page.stem not in _TESTED_ELSEWHERE
}
PAGES = {name: steps for name, steps in _FOUND.items() if any(isinstance(step, str) for step in steps)}

# What the pages assume that their reader has already.
_HAVE_A_SERVER = ("api", "monitoring", "use-a-server")
_HAVE_NO_HOME = ("use-a-server",)
_HAVE_PHOTOS = (
    "back-up-the-catalog",
    "delete-data",
    "describe",
    "embargo",
    "encryption",
    "file-formats",
    "monitoring",
    "removable-disks",
    "pause-and-outages",
    "retention",
    "second-copy",
    "share",
    "upgrade",
    "verify-and-repair",
)
_HAVE_AN_ASSET = ("preservation-report", "retention", "search-and-retrieve")


class Reader:
    """A reader of the manual, with the files that the pages assume.

    Plain commands run in this process, because that is quicker.
    """

    def __init__(self, site, monkeypatch):
        self._site, self._monkeypatch, self._longhold = site, monkeypatch, Commands(None)
        self._defined, self._running = "", []
        variables = {"HOME": site.home, "WEB_PORT": site.port, "FILES_ALLOW_ROOT": "true"}
        variables["DEPOSIT_QUIET_SECONDS"] = 0.1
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

    def write_settings(self, text):
        self._site.home.mkdir(exist_ok=True)
        (self._site.home / "longhold.toml").write_text(text)

    def follow(self, step):
        if isinstance(step, SettingsFile):
            self.write_settings(self.localized(step.text))
        else:
            print("$", step)
            self.run(step)

    def run(self, line):
        line = self.localized(line)
        words = shlex.split(line)
        if re.match(r"\w+(\(\)|=)", line):
            self._defined += f"{line}\n"
        elif words[0] != "longhold" or re.search("[|;&<>*]", re.sub("'.*?'", "", line)):
            script = f"{self._defined}{line}"
            subprocess.run(["bash", "-e", "-o", "pipefail", "-c", script], check=True, timeout=PATIENCE)
        elif words[1] in ("serve", "run") and "--once" not in words:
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
    if name in _HAVE_A_SERVER:
        account = site.start([*ROLES, "stats", "scheduler", "purger"]).account("ada", password=PASSWORD)
        monkeypatch.setenv("TOKEN", account.token)
    if name in _HAVE_NO_HOME:
        monkeypatch.delenv("LONGHOLD_HOME")
    if name in _HAVE_PHOTOS:
        reader.run("longhold put photos")
    if name in _HAVE_AN_ASSET:
        reader.run("longhold deposit thesis.zip")
    if name == "describe":
        Path("metadata.csv").write_text("filename,dc.title\nnotes.txt,Field notes\n")
    if name == "deposit-packages":
        for box in ("box-1", "box-2", "more-scans"):
            trees.build(box, {"a.txt": box.encode()})
    if name == "share":
        reader.run("longhold user add grace --permission api --group ocean")
        reader.run("longhold user add ada --permission api --group climate")
    if name == "monitoring":
        wait_for(lambda: site.archive.overview().level == "well")
    if name == "schemas-and-file-types":
        for schema in ("mets.xsd", "xlink.xsd"):
            shutil.copy(next(request.getfixturevalue("corpora").rglob(schema)), schema)
    if name == "use-s3-and-tape":
        # Two folders stand in for the bucket and the tape server, which test_tiers.py runs for real.
        folders = {store: {"kind": "directory", "path": store} for store in ("fast", "tape")}
        reader.write_settings(toml(**folders, policy={"cache": ["fast"], "copies": ["tape"]}))


@pytest.mark.parametrize("name", PAGES)
def test_the_commands_of_a_page_succeed(name, site, monkeypatch, request, closer):
    closer.callback((reader := Reader(site, monkeypatch)).close)
    prepare(name, reader, site, monkeypatch, request)
    for step in PAGES[name]:
        reader.follow(step)
    if name == "second-copy":
        assert packs_in(Path("disk-2/longhold"))

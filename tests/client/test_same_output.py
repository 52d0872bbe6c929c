"""The same commands must print the same output on a local archive and through a server."""

import inspect
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from longhold import Archive, RemoteArchive
from longhold.cli import cli
from tests.support import packages, trees
from tests.support.commands import Commands
from tests.support.web import PASSWORD

SCRIPT = f"""
put tree --tag year:2024 --group climate --dry-run
put tree --tag year:2024 --group climate
put tree
put tree/raw absent --label other --group climate --json
put absent --label nothing --group climate
ls
ls --json
ls tre
ls tree
ls tree tree/raw '*.txt' nowhere --json
ls tree --versions
ls tree --version 7
find '*.dat'
find a.dat --json --label tree
meta tree --tag a:b --untag year
meta other --label tree
diff tree tree
get tree --target out --dry-run
get tree --target out
get tree '*.dat' --target out --json
get tree nowhere --target out
CHANGE
diff tree tree --json
put tree --snapshot
diff tree tree --quick
changes tree
history tree notes.txt --json
cat tree notes.txt --version 1
prune tree --keep-last 1
free tree tree --dry-run
get tree --target out
get tree --target out --overwrite
export tree --as ocfl --target out/ocfl
rm tree tree/raw/b.dat --yes
undelete
undelete tree
retain other --hold audit
rm other --yes
deposit sip.zip --group climate
deposit bad.zip --group climate
search karte --json
asset {packages.ID}
retrieve {packages.ID} --target out/dip.zip
retrieve {packages.ID} --target out/dip.zip
retrieve tree --target out/dip.tar
verify tree
events tree
stage tree
pin tree
quota climate 1kB
put tree --label more --group climate
usage
types add fmt/95 -d PDF
status
status 1
cancel 1
pause
resume
"""
# Times, random ids, and the job fields that only a server fills in.
_VARYING = re.compile(
    r'\d{4}-\d\d-\d\d[ T][\d:.]+Z?|\b[0-9a-f]{24}\b|"size": \d+(?=, "(short|pinned))'
    r'|"(group|origin|reference|holding)": (null|\d+|"[\w-]*")'
)


def transcript(arguments, tree):
    trees.build(tree, trees.SAMPLE | {b"caf\xe9": b"latin"})
    for path in (*tree.rglob("*"), tree):
        os.utime(path, (10**9, 10**9), follow_symlinks=False)
    for line in SCRIPT.strip().splitlines():
        if line == "CHANGE":
            (tree / "notes.txt").write_text("other words")
            (tree / "empty").unlink()
            for path in (tree / "notes.txt", tree):
                os.utime(path, (10**9, 10**9))
        else:
            done = CliRunner().invoke(cli, [*arguments, *shlex.split(line)], catch_exceptions=False)
            yield f"$ {line}\n{_VARYING.sub('_', done.output)}exit {done.exit_code}"
    yield str({path: facts.get("content") for path, facts in sorted(trees.describe("out/tree").items())})
    yield str(packages.read(Path("out/dip.zip")))
    for folder in (tree, "out"):
        shutil.rmtree(folder)


def test_the_same_commands_print_the_same(site, tmp_path, monkeypatch):
    packages.write("sip.zip", packages.uof())
    packages.write("bad.zip", packages.uof() | {"content/unlisted": b"1"})
    site.start(files__roots=[], logging__level="critical").account("ada", "admin", password=PASSWORD)
    Commands(None)("login", site.url, "--user", "ada", "--password-stdin", stdin=PASSWORD)
    monkeypatch.setenv("LONGHOLD_USER", "ada")
    local = list(transcript(["--home", "local"], tmp_path / "tree"))
    remote = list(transcript([], tmp_path / "tree"))
    assert "Done: stored 7 files" in local[1]
    for local_output, remote_output in zip(local, remote, strict=True):
        # A client cannot know on which disks the server keeps its stores.
        assert remote_output == local_output.replace(
            "note: the archive is on the same disk as your files\n", ""
        )
    assert [holding.label for holding in site.archive.holdings()] == ["other", "tree", packages.ID]


def calls_of(thing):
    found = inspect.getmembers(thing, inspect.ismethod)
    return {name: list(inspect.signature(call).parameters.values()) for name, call in found if name[0] != "_"}


@pytest.mark.parametrize("part", [None, "file_types", "schemas"])
def test_local_and_remote_methods_have_the_same_signatures(archive, remote, part):
    assert (type(archive), type(remote)) == (Archive, RemoteArchive)
    local_calls, remote_calls = (calls_of(getattr(api, part) if part else api) for api in (archive, remote))
    assert remote_calls == {name: local_calls[name] for name in remote_calls}
    local_only = (
        "add_store backup_catalog convert_nlds copy_catalog doctor import_nlds missing_roles nlds_config "
        "read_only rebuild rebuild_from reconcile_nlds restore_catalog retire_store run serve upgrade_catalog"
    )
    assert sorted(local_calls.keys() - remote_calls.keys()) == ([] if part else local_only.split())

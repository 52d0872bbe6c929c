"""Compare what the archive shows and gives back with what the model expects."""

import os
import tempfile
from pathlib import Path

from tests.support import promises, trees
from tests.support.model.expected import Holding


def observe(archive, user_files):
    """Return the holdings that the catalog shows, by uid."""
    found = {}
    for holding in archive.holdings():
        tree = Path(os.fsdecode(holding.newest.source)).name
        top = os.fsencode(user_files.folder / tree) + b"/"
        seen = found[holding.uid] = Holding(holding.label, tree, {}, holding.tags, holding.retain_until)
        for version in archive.versions(holding.label):
            files = [
                entry for entry in archive.entries(holding.label, version=version.number) if entry.has_content
            ]
            seen.versions[version.number] = {
                entry.path.removeprefix(top).decode(): user_files.contents[entry.sha256.hex()]
                for entry in files
            }
            assert version.files == len(files) == len(seen.versions[version.number])
            seen.has_gaps |= version.unreadable_packs > 0
    return found


def without(files, contents):
    return {path: content for path, content in files.items() if content not in contents}


def check_listing(observed, expected, may_be_lost):
    labels = [{uid: holding.label for uid, holding in holdings.items()} for holdings in (observed, expected)]
    assert labels[0] == labels[1], "the catalog shows other holdings than the model"
    for uid, wanted in expected.items():
        seen = observed[uid]
        assert (seen.tags, seen.retained_until) == (wanted.tags, wanted.retained_until)
        if not wanted.has_gaps:
            assert seen.versions == wanted.versions, f"'{wanted.label}' shows other files than the model"
        assert seen.versions.keys() == wanted.versions.keys()
        for number, files in wanted.versions.items():
            assert without(files, may_be_lost).items() <= seen.versions[number].items()


def check_get(site, holding, number, may_be_lost, unreachable, is_strict):
    """With `is_strict`, nothing but lost or unreachable content may make the job partial."""
    files = holding.versions[number]
    may_fail = ["nothing-done"] * (not without(files, may_be_lost))
    may_be_unplugged = site.is_any_unplugged and without(files, may_be_lost) != files
    if without(files, unreachable) != files or (holding.has_gaps and unreachable) or may_be_unplugged:
        may_fail += ["store-unavailable", "nothing-done"]
    with tempfile.TemporaryDirectory(dir=site.home.parent) as out:
        job = site.call("get", holding.label, target=out, version=number, may_fail=may_fail)
        given = trees.files_in(Path(out, holding.tree))
    assert holding.has_gaps or given.items() <= files.items(), "get gave wrong bytes"
    if job:
        wanted = without(files, may_be_lost | unreachable)
        assert wanted.items() <= given.items(), f"get left out intact files of '{holding.label}'"
        assert job.state == "partial" or files.items() <= given.items(), "get left files out silently"
        if is_strict and wanted == files and not holding.has_gaps:
            site.require_done(job)


def check_store_alone(store, label, tree, files):
    """Check that a copy of this store, with no catalog or other store, restores the files after a purge."""
    with promises.home_with_only(store) as archive:
        archive.rebuild(force=True)
        archive.purge()
        if files:
            archive.get(label, target=archive.home.parent / "out")
        given = trees.files_in(archive.home.parent / "out" / tree)
    assert files.items() <= given.items(), f"the folder {store.name} alone does not give '{label}' back"


def check_restore_script(store, user_files, expected):
    with tempfile.TemporaryDirectory() as scratch:
        done = promises.restore_without_longhold(store, out := Path(scratch, "by-script"))
        assert (done.returncode, done.stderr) == (0, "")
        assert len(list(out.glob("OUT/*/*"))) == len(expected)
        for holding in expected.values():
            for top in out.glob(f"OUT/*/{holding.label}"):
                given = trees.files_in(f"{top}{user_files.folder}/{holding.tree}")
                assert given == holding.versions[max(holding.versions)]

"""What a job needed for one pack is freed at once, so memory does not grow with the number of packs."""

import gc
from collections import Counter

import pytest

from tests.support import encoded, trees
from tests.support.store_servers import toml

PACKS = 12


def objects_in_cycles(work):
    """Count, by class, longhold's objects that only the garbage collector can free.

    A command runs that collector rarely, and a full collection may never come.
    """
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        work()
        gc.collect()
        kinds = Counter(type(one) for one in gc.garbage)
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    return {kind.__name__: n for kind, n in kinds.items() if str(kind.__module__).startswith("longhold.")}


@pytest.mark.parametrize("disk", [{"kind": "directory"}, encoded.ENCODED], ids=["plain", "encrypted"])
def test_no_job_leaves_objects_behind_for_each_pack(disk, open_archive, home, tmp_path):
    home.mkdir(exist_ok=True)
    encoded.new_key(home / encoded.KEY_NAME)
    archive = open_archive(
        toml(
            disk=disk | {"path": "store"},
            tape={"kind": "hsm", "mount": "/", "path": "tape"},
            policy={"cache": ["disk"]},
            packs={"max_files": 1},
        )
    )
    tree = trees.build(tmp_path / "tree", {f"file-{n}": trees.noise(100_000, n) for n in range(PACKS)})
    jobs = {
        "put": lambda: archive.put(tree),
        "get": lambda: archive.get("tree", target="out"),
        "diff": lambda: archive.diff("tree", tree),
        "verify": archive.verify,
        "migrate": archive.migrate,
        "rebuild": archive.rebuild,
    }
    left = {(job, kind): n for job, work in jobs.items() for kind, n in objects_in_cycles(work).items()}
    assert len(list(home.glob("store/packs/*/*.tar"))) >= PACKS
    assert {place: n for place, n in left.items() if n >= PACKS} == {}

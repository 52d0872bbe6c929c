import pytest

from longhold.errors import LongholdError
from tests.support import trees
from tests.support.promises import check_round_trip, check_sound


@pytest.fixture
def big(tmp_path):
    return trees.build(tmp_path / "big", {f"part{n}": trees.noise(2**20, n) for n in range(8)})


@pytest.mark.parametrize("full", ["home", "home/store"])
def test_a_full_volume_is_named_and_the_put_goes_on_when_there_is_room(
    open_archive, longhold, home, volume, tree, big, full
):
    home.mkdir()
    mount = volume(full, "5m")
    archive = open_archive("[packs]\nmax_bytes = 2_000_000")
    archive.put(tree)
    assert f"no room left on the volume {mount}," in longhold("put", big, code=3).err
    assert archive.verify().state == "done"
    check_round_trip(archive, "tree", tree)
    volume(full, "50m")
    assert 0 < archive.put(big).tally.files < 8
    check_round_trip(archive, "big", big)
    check_sound(archive)


def test_a_catalog_with_no_room_is_named_and_stays_valid(open_archive, home, volume, tree):
    volume("home", "4m")
    archive = open_archive()
    archive.put(tree)
    archive.close()
    with pytest.raises(OSError, match="No space"):
        (home / "filler").write_bytes(b"x" * 2**23)
    with pytest.raises(LongholdError, match=f"no room left on the volume {home},"):
        archive.put(tree, "more")
    (home / "filler").unlink()
    archive.put(tree, "more")
    check_sound(archive)


def test_a_full_target_is_named_and_holds_only_whole_files(archive, longhold, volume, big):
    archive.put(big)
    out = volume("out", "3500k")
    assert f"no room left on the volume {out}," in longhold("get", "big", "--target", out, code=1).err
    assert len(trees.files_in(out)) == 3
    assert trees.files_in(out / "big").items() <= trees.files_in(big).items()
    volume("out", "50m")
    longhold("get", "big", "--target", out)
    assert trees.describe(out / "big") == trees.describe(big)

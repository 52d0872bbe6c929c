import pytest

from longhold.errors import Conflict, NotFound
from tests.support.promises import check_round_trip, check_sound


@pytest.mark.parametrize("typed", ["fotos-2024", "Photos-2024", "2024"])
def test_a_mistyped_label_suggests_the_near_ones(archive, tree, typed):
    for label in ("photos-2024", "thesis"):
        archive.put(tree, label)
    with pytest.raises(NotFound, match=r"Did you mean 'photos-2024'\?"):
        archive.holding(typed)


def test_labels_that_a_collation_would_merge_stay_apart(archive, tree):
    labels = ["a", "A", "🎧", "🌠", "Česká", "Ceska", "'; DROP TABLE --"]
    for label in labels:
        archive.put(tree / "empty", label, tags={label: label})
    assert [holding.label for holding in archive.holdings()] == sorted(labels)
    assert [holding.label for holding in archive.holdings({"a": "a"})] == ["a"]


def test_label_and_tags_change_together_or_not_at_all(archive, tree):
    archive.put(tree, "draft", tags={"state": "raw", "year": "2023"})
    archive.put(tree, "taken")
    with pytest.raises(Conflict):
        archive.update("draft", new_label="taken", tags={"year": "1999"})
    with pytest.raises(NotFound):
        archive.update("draft", new_label="other", untag=["typo"])
    assert archive.holding("draft").tags == {"state": "raw", "year": "2023"}
    holding = archive.update("draft", new_label="final", tags={"year": "2024"}, untag=["state"])
    assert (holding.label, holding.tags) == ("final", {"year": "2024"})
    check_round_trip(archive, "final", tree)
    check_sound(archive)


def test_labels_are_unique_for_each_owner(open_archive, tree):
    open_archive("user = 'first'").put(tree / "raw", "data")
    with pytest.raises(Conflict, match="first already has a holding 'data'"):
        open_archive("user = 'second'").put(tree / "empty", "data")
    open_archive("user = 'second'").put(tree / "empty", "data", owner="second")
    assert open_archive("user = 'first'").holding("data").newest.files == 3
    with pytest.raises(Conflict, match="several users own"):
        open_archive("user = 'third'").holding("data")


def test_find_looks_in_all_holdings_or_in_some(archive, tree):
    def found(pattern, **options):
        return sorted((holding.label, entry.since) for holding, entry in archive.find(pattern, **options))

    archive.put(tree, "one", tags={"kind": "raw"})
    archive.put(tree, "two")
    (tree / "raw/deep/c.nc").write_bytes(b"changed")
    archive.put(tree, "two")
    for pattern in ("c.nc", "*.nc", "deep/c.nc", f"{tree}/**/*.nc"):
        assert found(pattern) == [("one", 1), ("two", 2)]
        assert found(pattern, label="two", all_versions=True) == [("two", 1), ("two", 2)]
        assert found(pattern, tags={"kind": "raw"}) == [("one", 1)]
    assert found("raw/c.nc") == []


def test_a_single_string_is_not_treated_as_a_list_of_letters(archive, tree):
    archive.put(tree, tags=dict.fromkeys(("id", "i", "d"), "1"))
    assert archive.update("tree", untag="id").tags.keys() == {"i", "d"}
    assert archive.users.add("ada", "api", groups="ice").groups == ["ice"]
    assert archive.users.change("ada", manages="sea").groups == ["ice", "sea"]

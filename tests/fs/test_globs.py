import pytest

from longhold.errors import UsageError
from longhold.fs.patterns import Glob


@pytest.mark.parametrize(
    ("pattern", "path", "matches"),
    [
        ("*.nc", "/a/b/c.nc", True),
        ("*.nc", "/a/b.nc/c", False),
        ("*.nc", "/a/.nc", True),
        ("*.NC", "/a/c.nc", False),
        ("b/*", "/a/b/c", True),
        ("b/*", "/a/b/c/d", False),
        ("/a/*", "/x/a/b", False),
        ("/a/**/d", "/a/d", True),
        ("/a/**", "/a", False),
        ("/a/**", "/a/b/c", True),
        ("/a/**/d", "/a/b/c/d", True),
        ("?", "/é", True),
        ("a?b", "/a\nb", True),
        ("[a-c]1", "/b1", True),
        ("scan [1].tif", "/scan [1].tif", True),
        ("100%_", "/100ab", False),
    ],
)
def test_matching(pattern, path, matches):
    assert Glob(pattern.encode()).matches(path.encode()) is matches


def test_patterns_that_make_backtracking_explode_still_get_an_answer():
    assert not Glob(b"**/a/" * 200 + b"b").matches(b"/a" * 1000)
    assert not Glob(b"*a" * 100 + b"b").matches(b"/" + b"a" * 255)


def test_a_pattern_past_the_limit_is_refused():
    with pytest.raises(UsageError, match="limit"):
        Glob(b"*" * 4097)

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longhold.errors import UsageError
from longhold.util import names


@given(st.binary())
def test_any_name_shows_as_one_printable_line_that_leads_back_to_it(name):
    shown = names.show(name)
    assert shown.isprintable()
    assert names.unshow(shown.encode()) == name


@pytest.mark.parametrize(
    ("name", "shown"),
    [(b"a b", "a b"), (b"caf\xe9", r"caf\xe9"), (b"a\nb", r"a\nb"), (b"\x1b[2J", r"\x1b[2J")],
)
def test_names_show_with_the_escapes_of_the_shell(name, shown):
    assert names.show(name) == shown


@pytest.mark.parametrize(
    ("label", "cause"),
    [("", "empty"), ("x" * 256, "limit is 255"), ("a\nb", "control"), (" a", "a space"), ("\udce9", "UTF-8")],
)
def test_a_label_that_cannot_be_typed_is_refused(label, cause):
    with pytest.raises(UsageError, match=cause):
        names.check_text("label", label)


def test_a_sibling_with_a_longer_name_is_not_within():
    assert names.is_within(b"/data/run/a", b"/data/run")
    assert names.is_within(b"/data", b"/")
    assert not names.is_within(b"/data/run2", b"/data/run")

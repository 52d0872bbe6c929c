import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longhold.format.tar import payload_name
from longhold.util.names import quote, unquote


@pytest.mark.parametrize("path", ["/a/b.txt", "/a b/c+d", "/Česká/🎧", "/~/x~", "/ lead", "/" + "n" * 255])
def test_a_name_that_all_tools_agree_on_stays(path):
    assert payload_name(path.encode()) == b"data" + path.encode()


@pytest.mark.parametrize(
    "name", [b"Th\xe9se", b"The\rse", b"The\nse", b"The%0Ase", b"The\\se", b"These .txt ", b"The\xcc\x81se"]
)
def test_an_awkward_name_is_escaped_but_stays_recognisable(name):
    packed = payload_name(b"/dir/" + name).decode()
    assert packed.startswith("data/dir/Th")
    assert packed.isprintable()
    assert packed == unicodedata.normalize("NFC", packed).rstrip()
    assert not set(packed) & set("%\\")


def test_no_real_name_collides_with_an_escaped_name():
    escaped = payload_name(b"/a\nb").removeprefix(b"data")
    names = [b"/a\nb", b"/a\rb", b"/a_b", escaped, b"/" + b"x/" * 2000 + b"f", b"/" + b"y/" * 2000 + b"f"]
    assert len(set(map(payload_name, names))) == len(names)


@given(st.binary())
def test_any_bytes_pass_through_json_text(name):
    assert unquote(quote(name).encode().decode()) == name

import hashlib
import json

import pytest

from longhold.errors import Damaged
from longhold.format.index import decode_index, encode_line
from longhold.model import Entry, Pack


def decode(content, digest_of=None):
    digest = hashlib.sha256(digest_of or content).hexdigest()
    return decode_index(Pack("id", 0, 0, 0, len(content), digest), content)


def test_an_entry_comes_back_whole_and_a_void_one_not_at_all():
    entry = Entry(
        b"/a/\xff%",
        "hardlink",
        9,
        0o4755,
        1,
        2,
        -5,
        6,
        7,
        8,
        bytes(32),
        512,
        True,
        True,
        None,
        3,
        {b"\xfe": b"\0"},
    )
    assert decode(encode_line(entry) + encode_line(entry, void=True)) == [entry]


@pytest.mark.parametrize("path", ["a", "/", "/a/../../b", "/a/..", "/a//b", "/./a", "/a%00", "/%2E%2E/a"])
def test_a_path_that_could_lead_out_of_a_target_is_damage(path):
    with pytest.raises(Damaged, match="not a plain absolute path"):
        decode(json.dumps({"path": path, "kind": "directory"}).encode())


def test_an_altered_index_is_damage():
    line = encode_line(Entry(b"/a", "directory"))
    with pytest.raises(Damaged, match="checksum"):
        decode(line.replace(b"/a", b"/b"), digest_of=line)

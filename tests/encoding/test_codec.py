"""The stored bytes against the real programs age and zstd, and against damage at any place."""

import random
import subprocess

import pytest

from longhold.config.stores import Encoding
from longhold.encoding import age, codec, frames
from longhold.encoding.keys import keys_of
from longhold.errors import Damaged, KeyUnusable
from longhold.stores.directory import DirectoryStore
from tests.support import encoded
from tests.support.trees import noise

WAYS = {"encrypted": (False, True), "compressed": (True, False), "both": (True, True)}
SIZES = [0, 1, age.CHUNK - 1, age.CHUNK, age.CHUNK + 1, 16 * age.CHUNK, 17 * age.CHUNK, 3 * frames.FRAME + 5]


@pytest.fixture
def key(tmp_path):
    encoded.new_key(tmp_path / "key")
    return tmp_path / "key"


@pytest.fixture(params=WAYS)
def store(request, tmp_path, key):
    compress, encrypt = WAYS[request.param]
    store = DirectoryStore("far", tmp_path / "store")
    store.encoding = Encoding(compress, str(key) if encrypt else None)
    return store


def half_compressible(size):
    return (noise(size // 2) + b"some words " * size)[:size]


def encode(store, content):
    return b"".join(
        codec.encode(store, "a", (content[at : at + 70_001] for at in range(0, len(content), 70_001)))
    )


def opened(store, stored, key="a", **options):
    return codec.open_decoder(
        store, key, lambda at, size: iter([stored[at : at + size]]), len(stored), **options
    )


@pytest.mark.parametrize("size", SIZES)
def test_the_real_programs_and_any_range_give_the_plain_bytes(store, key, tmp_path, size):
    content, rng = half_compressible(size), random.Random(size)
    (tmp_path / "object").write_bytes(stored := encode(store, content))
    steps = [
        "cat object",
        *[f"age -d -i {key}"] * bool(store.encoding.key_file),
        *["zstd -d"] * store.encoding.compress,
    ]
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", " | ".join(steps)], capture_output=True, check=True
    )
    assert done.stdout == content
    decoder = opened(store, stored)
    assert decoder.size == size
    for start, length in [
        (0, size),
        (size, 5),
        *((rng.randint(0, size), rng.randint(0, size)) for _ in range(20)),
    ]:
        assert b"".join(decoder.read(start, length)) == content[start : start + length]


def test_a_changed_bit_anywhere_never_gives_a_wrong_byte(store):
    content = half_compressible(frames.FRAME + 1000)
    stored, noticed = encode(store, content), 0
    places = [*range(400), *range(400, len(stored) - 80, 9973), *range(len(stored) - 80, len(stored))]
    for place in places:
        given = b""
        try:
            for chunk in opened(
                store, stored[:place] + bytes([stored[place] ^ 2]) + stored[place + 1 :]
            ).read(0, 2**40):
                given += chunk
        except Damaged:
            noticed += 1
            assert content.startswith(given)
        else:
            assert given == content
    assert noticed == len(places) or not store.encoding.key_file


@pytest.mark.parametrize("kept", [0, 5, 300, age.CHUNK + 16 + 342, -1])
def test_an_object_that_is_cut_short_is_not_taken_for_a_shorter_one(store, kept):
    with pytest.raises(Damaged):
        codec.decode_whole(store, "a", encode(store, noise(3 * age.CHUNK))[:kept], 2**30)


@pytest.mark.parametrize("store", ["compressed", "both"], indirect=True)
@pytest.mark.parametrize("bad", [0, 2])
def test_every_intact_frame_is_found_without_the_table(store, bad):
    content, size = noise(6 * frames.FRAME), frames.FRAME
    stored = bytearray(encode(store, content)[: -size // 2])
    stored[bad * size + size // 4 : bad * size + size // 2] = bytes(size // 4)
    decoder = opened(store, bytes(stored), may_search=True)
    assert decoder.size == 5 * size
    for number in {0, 1, 2, 3, 4} - {bad}:
        assert b"".join(decoder.read(number * size, size)) == content[number * size :][:size]
    with pytest.raises(Damaged):
        list(decoder.read(bad * size, 1))


@pytest.mark.parametrize("store", ["encrypted"], indirect=True)
def test_an_object_is_accepted_only_under_its_own_key(store):
    with pytest.raises(Damaged):
        opened(store, encode(store, b"secret"), key="b")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: f"\n  {text.splitlines()[-1]}  ".encode(),
        lambda text: text.splitlines()[-1].lower().replace("q", "q ").encode(),
    ],
    ids=["by a Windows editor", "pasted", "typed from paper"],
)
def test_a_key_file_works_as_people_save_it(key, save):
    public = encoded.public_key_of(key)
    key.write_bytes(save(key.read_text()))
    assert keys_of(Encoding(False, str(key)), "far").recipients == [public]


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (lambda text: text[:-3].encode(), "no valid private key in line 3"),
        (lambda text: text.encode("utf-16"), "not UTF-8"),
        (lambda text: b"", "contains no key"),
        (lambda text: 2 * text.encode(), "more than one key"),
    ],
)
def test_a_bad_key_file_gets_an_error_that_does_not_quote_it(key, save, cause):
    secret = key.read_text().split()[-1][16:40]
    key.write_bytes(save(key.read_text()))
    with pytest.raises(KeyUnusable, match=cause) as caught:
        keys_of(Encoding(False, str(key)), "far")
    assert secret not in str(caught.value).upper()

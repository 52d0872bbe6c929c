"""The parity code by itself, on objects in memory."""

import random
import subprocess
import sys
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from longhold.errors import Damaged, StoreError
from longhold.format import heal_script, parity
from longhold.format.parity import BLOCK, grid_for
from longhold.parity import encoder
from longhold.parity.encoder import ParityEncoder
from longhold.parity.healer import Healer
from longhold.parity.parity_file import ParityFile
from tests.support.sectors import KINDS, within_promise
from tests.support.trees import noise

KEY = "packs/ab/ab.tar"
SIZES = [1, 300, 4095, 4096, 4097, 3 * BLOCK, 200 * BLOCK, 200 * BLOCK + 1, 1011 * BLOCK, 9_000_001]


class Medium:
    def __init__(self, content, unreadable=()):
        self.content, self.unreadable, self.bytes_read = content, unreadable, 0

    def read(self, offset, size):
        if any(offset < bad.stop and bad.start < offset + size for bad in self.unreadable):
            raise StoreError("Input/output error")
        self.bytes_read += len(chunk := self.content[offset : offset + size])
        yield chunk


def encode(content, percent=2, cuts=(), key=KEY):
    bounds = [0, *sorted(cuts), len(content)]
    with ParityEncoder(key, len(content), percent, None) as made:
        assert b"".join(made.tapped(map(content.__getitem__, map(slice, bounds, bounds[1:])))) == content
        return b"".join(made.chunks())


def parity_in(medium):
    return ParityFile.find(medium.read, KEY, lambda: len(medium.content))


def healed(medium, parity_medium, size, **options):
    return b"".join(Healer(medium.read, parity_in(parity_medium), **options).read(0, size))


def damaged(content, kind, rng):
    return Medium(*within_promise(content, kind, rng))


@pytest.mark.parametrize("seed", range(120))
def test_every_byte_comes_back_after_damage_within_the_promise(seed):
    rng = random.Random(seed)
    size = SIZES[seed // 4] if seed < 4 * len(SIZES) else int(10 ** rng.uniform(1, 7))
    content, kind = noise(size, seed), KINDS[seed % len(KINDS)]
    file = encode(content, cuts=[rng.randrange(size) for _ in range(5)])
    assert file == encode(content)
    assert healed(damaged(content, kind, rng), Medium(file), size) == content
    hurt = damaged(file, kind, rng)
    assert not (found := parity_in(hurt)) or not found.is_intact(len(hurt.content))
    assert parity_in(Medium(file)).is_intact(len(file))


@pytest.mark.parametrize("size", [300, 5000, 100_000, 2_000_000])
def test_two_bad_sectors_are_healed_although_any_one_sector_of_the_parity_is_bad_too(size):
    content, rng = noise(size), random.Random(size)
    file = encode(content)
    for start in range(0, len(file), BLOCK):
        bad = Medium(file, [range(start, start + BLOCK)])
        assert healed(damaged(content, "wrong sectors", rng), bad, size) == content


def test_any_four_blocks_of_one_column_are_healed_and_five_are_not():
    content, rng = noise(200 * BLOCK), random.Random(1)
    file = Medium(encode(content))

    def without(number):
        return Medium(content, [range(BLOCK * n, BLOCK * n + 1) for n in rng.sample(range(200), number)])

    for _ in range(5):
        assert healed(without(4), file, len(content)) == content
    with pytest.raises(Damaged):
        healed(without(5), file, len(content))


@pytest.mark.parametrize("percent", [1, 2, 10, 50])
def test_a_run_of_nearly_the_chosen_share_is_healed(percent):
    content = noise(8_000_000)
    file, run = encode(content, percent), len(content) * percent // 100 - 2 * BLOCK
    assert len(file) < len(content) * (percent + 0.5) / 100 + 32 * 1024
    assert (
        healed(Medium(content[:777] + bytes(run) + content[777 + run :]), Medium(file), len(content))
        == content
    )


@given(st.integers(1, 2**42), st.floats(0.5, 2))
@settings(max_examples=2000)
def test_every_accepted_grid_keeps_the_promise_at_the_promised_cost(size, error):
    assert parity.is_close_to(grid_for(size, 2), 2)
    grid = grid_for(max(int(size * error), 1), 2)._replace(size=size)
    if parity.is_close_to(grid, 2):
        assert grid.file_size <= 0.03 * size + 32 * 1024
        assert -(-size // 100 // BLOCK) + 1 <= 2 * grid.parity_rows * grid.columns


def test_parity_that_is_computed_in_a_temporary_file_is_the_same(monkeypatch):
    content = noise(5_000_000)
    in_memory = encode(content)
    monkeypatch.setattr(encoder, "_MAX_IN_MEMORY", 0)
    assert encode(content, cuts=[1, 70_001, 3_000_000]) == in_memory


def test_a_small_range_reads_little():
    content = noise(20_000_000)
    medium, file = Medium(content), Medium(encode(content))
    assert b"".join(Healer(medium.read, parity_in(file)).read(12_345_678, 100)) == content[12_345_678:][:100]
    assert medium.bytes_read + file.bytes_read <= 4 * BLOCK


def test_a_destroyed_object_is_not_read_again_for_each_block():
    content = noise(20_000_000)
    medium = Medium(content[:5_000_000] + bytes(15_000_000))
    assert b"".join(Healer(medium.read, parity_in(Medium(encode(content)))).read(0, 10**9, strict=False))
    assert medium.bytes_read < 3 * len(content)


def test_parity_mends_the_blocks_that_are_bad_in_both_of_two_ruined_copies():
    content = noise(4_000_000)
    first, second = bytes(2_004_096) + content[2_004_096:], content[:2_000_000] + bytes(2_000_000)
    file = Medium(encode(content))
    substitutes = [lambda offset, ours: second[offset : offset + len(ours)]]
    assert healed(Medium(first), file, len(content), substitutes=substitutes) == content


def test_the_parity_of_another_object_is_not_used():
    assert parity_in(Medium(encode(b"other content", key="packs/cd/cd.tar"))) is None


def test_a_garbled_parity_file_gives_the_right_bytes_or_none(pytestconfig):
    """Half of the garbled pages get a valid checksum, so that their fields reach the code behind it."""
    content = noise(50_000)
    file, rng, outcomes = encode(content), random.Random(1), set()
    end = grid_for(len(content), 2).table_size - 4
    for _ in range(1500 * pytestconfig.getoption("--parser-rounds")):
        garbled = bytearray(file[: rng.choice([len(file), len(file), rng.randrange(len(file))])])
        for _ in range(rng.choice([1, 1, 2, 30]) if garbled else 0):
            place = rng.randrange(min(rng.choice([48, end, len(file)]), len(garbled)))
            garbled[place] = rng.choice([0, 1, 255, rng.randrange(256)])
        if rng.random() < 0.5:
            garbled[end : end + 4] = zlib.crc32(garbled[:end]).to_bytes(4)
        found = parity_in(Medium(bytes(garbled)))
        if found:
            assert found.is_intact(len(garbled)) == (garbled == file) or garbled[:end] != file[:end]
        if found and found.describes(len(content), zlib.adler32(content)):
            try:
                result = b"".join(Healer(Medium(content[:-1] + b"?").read, found).read(0, len(content)))
            except Damaged:
                outcomes.add("refused")
            else:
                assert result == content
                outcomes.add("healed")
    assert outcomes == {"refused", "healed"}


@pytest.mark.parametrize("size", [1, 300, 5000, 1011 * BLOCK, 6_000_001])
@pytest.mark.parametrize("kind", ["wrong sectors", "run", "tail"])
def test_the_plain_python_decoder_agrees(size, kind, tmp_path):
    content, rng = noise(size), random.Random(size)
    (tmp_path / KEY).parent.mkdir(parents=True)
    (tmp_path / KEY).write_bytes(damaged(content, kind, rng).content)
    (tmp_path / "parity").write_bytes(bytes(BLOCK) + encode(content)[BLOCK:])
    subprocess.run([sys.executable, "-I", "-S", heal_script.__file__, KEY, "parity", "healed"], check=True)
    assert (tmp_path / "healed").read_bytes() == content


def test_the_plain_python_decoder_refuses_the_parity_of_another_file(tmp_path):
    (tmp_path / "other").write_bytes(noise(300, 1))
    (tmp_path / "parity").write_bytes(encode(noise(300, 2)))
    command = [sys.executable, heal_script.__file__, "other", "parity", "healed"]
    assert "No parity for this file" in subprocess.run(command, capture_output=True, text=True).stderr
    assert not (tmp_path / "healed").exists()

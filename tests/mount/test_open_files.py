import pytest

from longhold.errors import Damaged, Unreachable
from longhold.mount.open_files import OpenFile
from tests.support import trees

MIB = 2**20
CONTENT = trees.noise(12 * MIB)


def opened(failure=None):
    """Return a file and the ranges that it asks for. A request for the whole file fails at its last chunk."""
    requests = []

    def read_range(wanted):
        requests.append(wanted)
        for start in wanted[::MIB]:
            if failure and len(wanted) == len(CONTENT) == start + MIB:
                raise failure
            yield CONTENT[start : min(start + MIB, wanted.stop)]

    return OpenFile(len(CONTENT), read_range), requests


def test_reading_in_order_is_one_request_and_keeps_only_the_last_chunks():
    file, requests = opened()
    assert b"".join(file.read(start, 300_000) for start in range(0, len(CONTENT), 300_000)) == CONTENT
    assert requests == [range(len(CONTENT))]
    assert (file.buffered(0, 9), file.buffered(11 * MIB - 4, 9)) == (None, CONTENT[11 * MIB - 4 :][:9])


def test_a_jump_fetches_one_block():
    file, requests = opened()
    assert file.read(7 * MIB + 1, 9) == CONTENT[7 * MIB + 1 :][:9]
    assert requests == [range(7 * MIB, 8 * MIB)]


def test_a_repeated_read_does_not_get_round_a_failed_checksum():
    file, _ = opened(Damaged("wrong SHA-256"))
    file.read(0, 11 * MIB)
    for _ in range(2):
        with pytest.raises(Damaged):
            file.read(11 * MIB, MIB)


def test_a_broken_connection_is_opened_again():
    assert opened(Unreachable("timed out"))[0].read(0, len(CONTENT)) == CONTENT

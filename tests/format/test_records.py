from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from longhold.errors import Damaged, LongholdError
from longhold.format.records import HoldingChanged, Record, decode_record, encode_record

RECORD = Record(1, "ab12", 7, datetime(2024, 5, 1, tzinfo=UTC), HoldingChanged("cd34", "Česká", {"a": "b"}))


def test_no_flipped_bit_and_no_cut_goes_unnoticed():
    body = encode_record(RECORD)
    assert decode_record(body) == RECORD
    for place in range(len(body) - 1):
        for altered in (body[:place], body[:place] + bytes([body[place] ^ 1]) + body[place + 1 :]):
            with pytest.raises(Damaged):
                decode_record(altered)


def test_a_later_format_asks_for_an_upgrade_and_is_not_called_damage():
    with pytest.raises(LongholdError, match="Upgrade longhold") as raised:
        decode_record(encode_record(replace(RECORD, format=99)))
    assert not isinstance(raised.value, Damaged)

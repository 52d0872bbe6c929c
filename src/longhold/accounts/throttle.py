"""Slow repeated failed sign-ins. The counts are in the catalog, so they hold for every web process."""

import hashlib
import ipaddress
import math
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec

from longhold.catalog import Transaction, kv_cache
from longhold.errors import Throttled
from longhold.util.clock import now

_FORGOTTEN = timedelta(hours=1)


class _Rule(NamedTuple):
    free: int  # Failures before the first wait, which is a second and doubles with each further one.
    longest: int


_BY_BOTH = _Rule(5, 900)
# These two also hit the innocent: colleagues behind one address, and the account's owner.
_BY_ADDRESS = _Rule(100, 60)
_BY_NAME = _Rule(100, 60)


class Attempt:
    def __init__(self, name: str | None, address: str) -> None:
        network = _network(address)
        self._rules = {_key("", network): _BY_ADDRESS}
        self._own = _key(name or "", network)
        if name:
            self._rules |= {self._own: _BY_BOTH, _key(name, ""): _BY_NAME}

    def admit(self, tx: Transaction) -> bool:
        """Returns whether this name has failed from this address since it last succeeded."""
        counts = {key: _count(tx, key) for key in self._rules}
        waits = {key: (until - now()).total_seconds() for key, (_, until) in counts.items()}
        # A wait that is far longer than its rule allows comes from a clock that has been set back.
        wait = max((one for key, one in waits.items() if one <= 2 * self._rules[key].longest), default=0)
        if wait > 0:
            raise Throttled(math.ceil(wait))
        return counts[self._own][0] > 0

    def fail(self, tx: Transaction) -> None:
        for key, rule in self._rules.items():
            failures = _count(tx, key)[0] + 1
            wait = min(2 ** min(failures - rule.free, 20), rule.longest) if failures >= rule.free else 0
            kv_cache.put(
                tx, key, msgspec.json.encode((failures, now() + timedelta(seconds=wait))), now() + _FORGOTTEN
            )

    def succeed(self, tx: Transaction) -> None:
        if self._rules[self._own] is _BY_BOTH:
            kv_cache.remove(tx, self._own)


def _count(tx: Transaction, key: str) -> tuple[int, datetime]:
    """The failures so far, and when the next try is allowed."""
    found = kv_cache.starting_with(tx, key).get(key)
    return msgspec.json.decode(found[0], type=tuple[int, datetime]) if found else (0, now())


def _key(name: str, network: str) -> str:
    return "longhold:failed-sign-ins:" + hashlib.sha256(ascii((name, network)).encode()).hexdigest()


def _network(address: str) -> str:
    """One machine may have a whole IPv6 /64."""
    with suppress(ValueError):
        found = ipaddress.IPv6Address(address)
        return str(found.ipv4_mapped or ipaddress.IPv6Network((int(found), 64), strict=False))
    return address

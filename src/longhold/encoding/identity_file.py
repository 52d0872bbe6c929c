"""What a store says about itself in `archive.json`, and whether the settings agree with that.

Settings that disagree would make every object look damaged, so they must be found before any is read.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from longhold.errors import KeyUnusable, SettingsError, StoreError
from longhold.format import FORMAT_VERSION
from longhold.format.layout import IDENTITY_KEY, MARKS
from longhold.format.records import Encryption, Identity
from longhold.parity.stored import read_healed
from longhold.stores.base import Store
from longhold.util.names import show

if TYPE_CHECKING:
    from longhold.encoding.keys import Keys

_MAX_SIZE = 2**14
_COMPRESSED, _SIGNED_BY = "zstd", "age-"  # The endings of the marks on tape.


class IdentitySummary(NamedTuple):
    """The part of `archive.json` that the marks of a tape store give without a recall."""

    archive: str
    format: int
    compressed: bool
    signers: Sequence[str]  # Empty if the store is not encrypted.


def identity_for(store: Store, archive_id: str) -> bytes:
    """Return the content that the store's `archive.json` should have."""
    encryption, is_compressed = None, _wanted(store)[0]
    if keys := _keys(store):
        others = sorted(keys.trusted_signers - {keys.signer})
        unsigned = Encryption(keys.signer, keys.recipients, others, "")
        signature = keys.sign(_signed_text(archive_id, is_compressed, unsigned)).hex()
        encryption = msgspec.structs.replace(unsigned, signature=signature)
    return msgspec.json.encode(Identity(FORMAT_VERSION, archive_id, is_compressed, encryption)) + b"\n"


def marks_for(store: Store, archive_id: str) -> list[str]:
    """Return the keys of a tape store's marks. The mark that says that the store is set up comes last."""
    endings = [_COMPRESSED] if store.encoding and store.encoding.compress else []
    endings += [_SIGNED_BY + keys.signer] if (keys := _keys(store)) else []
    return [*(f"{MARKS}/{archive_id}.{ending}" for ending in endings), f"{MARKS}/{archive_id}"]


def read_declared(store: Store, expected_archive: str | None = None) -> IdentitySummary | None:
    """Return what the store says about itself, or None if that is lost or the store is new."""
    marks = [mark.key.removeprefix(f"{MARKS}/") for mark in store.list(MARKS)] if store.has_tape else []
    if marks:
        endings = [mark.partition(".")[2] for mark in marks]
        signers = [ending.removeprefix(_SIGNED_BY) for ending in endings if ending.startswith(_SIGNED_BY)]
        return IdentitySummary(marks[0], 0, _COMPRESSED in endings, signers) if "" in endings else None
    if not (found := read_identity(store, expected_archive)):
        return None
    signers = [found.encryption.signer, *found.encryption.other_signers] if found.encryption else []
    return IdentitySummary(found.archive, found.format, found.compressed, signers)


def read_identity(store: Store, expected_archive: str | None = None) -> Identity | None:
    found = None
    with suppress(StoreError):
        found = _decode(store.read_all(IDENTITY_KEY, 0, _MAX_SIZE))
    if not (
        found
        and found.archive == expected_archive
        and found.format <= FORMAT_VERSION
        and (found.compressed, bool(found.encryption)) == _wanted(store)
    ):
        # Damage can leave a file that is valid, but says something else.
        found = _decode(read_healed(store, IDENTITY_KEY, _MAX_SIZE) or b"") or found
    return found


def require_same_encoding(store: Store, declared: IdentitySummary | None) -> None:
    """Raise if the store was set up with other compression, other encryption or another key."""
    if declared and (found := (declared.compressed, bool(declared.signers))) != _wanted(store):
        raise SettingsError(
            f"the store '{store.name}' was set up as {describe(*found)}, but its settings say "
            f"{describe(*_wanted(store))}",
            f"Change compress and key_file under [stores.{store.name}] back. To change how the data is "
            "stored, add a new store and retire this one (`longhold store add`).",
        )
    if (keys := _keys(store)) and declared and not keys.trusted_signers.issuperset(declared.signers):
        raise wrong_key(store)


def confirms_key(store: Store) -> bool:
    """Return whether the store says that it was set up with our key."""
    declared, keys = read_declared(store), _keys(store)
    return bool(declared and keys and declared.signers and keys.trusted_signers.issuperset(declared.signers))


def wrong_key(store: Store) -> KeyUnusable:
    assert store.encoding
    return KeyUnusable(
        f"the key in {show(store.encoding.key_file or '')} is not the key of the store '{store.name}'",
        "The stored data is not affected. Use the key file with which the store was set up.",
    )


def describe(is_compressed: bool, is_encrypted: bool) -> str:
    words = ["encrypted"] * is_encrypted + ["compressed"] * is_compressed
    return " and ".join(words) or "neither encrypted nor compressed"


def _wanted(store: Store) -> tuple[bool, bool]:
    return (store.encoding.compress, bool(store.encoding.key_file)) if store.encoding else (False, False)


def _keys(store: Store) -> "Keys | None":
    if not (store.encoding and store.encoding.key_file):
        return None
    from longhold.encoding.keys import keys_of  # It is slow to load, and plain stores do not need it.

    return keys_of(store.encoding, store.name)


def _decode(content: bytes) -> Identity | None:
    try:
        found = msgspec.json.decode(content, type=Identity)
        if not (encryption := found.encryption):
            return found
        from longhold.encoding.keys import is_signed_by

        signature, text = (
            bytes.fromhex(encryption.signature),
            _signed_text(found.archive, found.compressed, encryption),
        )
    except (msgspec.DecodeError, ValueError):
        return None
    return found if is_signed_by(encryption.signer, signature, text) else None


def _signed_text(archive_id: str, is_compressed: bool, encryption: Encryption) -> bytes:
    lists = " ".join(encryption.recipients), " ".join(encryption.other_signers)
    return "\n".join(("longhold store", archive_id, "zstd" if is_compressed else "plain", *lists)).encode()

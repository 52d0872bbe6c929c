"""The file format age v1 (https://age-encryption.org/v1), with X25519 recipients.

The primitives come from the library `cryptography`. The libraries for age itself cannot read a range.

Anyone who knows a public key can encrypt for it. The header therefore has one more stanza, which other
programs ignore: a signature of the object's key and of the stanzas that contain the file key.
"""

import hmac
import os
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import repeat

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from longhold.encoding.keys import Keys, derive, is_signed_by
from longhold.errors import Damaged
from longhold.parity.sectors import Read
from longhold.util.iterate import in_pieces

CHUNK = 2**16
MAX_HEADER = 4096
_STORED_CHUNK = CHUNK + 16
_NONCE = 16
_AT_ONCE = 16  # How many chunks are passed on together.

_FIRST_LINE = b"age-encryption.org/v1\n"
_STANZA = re.compile(rb"-> X25519 ([A-Za-z0-9+/]{43})\n([A-Za-z0-9+/]{43})\n")
_HEADER = re.compile(
    rb"(?P<covered>%s(?P<stanzas>(?:%s)+)-> longhold-signature (?P<signer>[0-9a-f]{64})\n"
    rb"(?P<signature>[A-Za-z0-9+/]{64}\n[A-Za-z0-9+/]{22})\n---) (?P<mac>[A-Za-z0-9+/]{43})\n(?P<nonce>.{%d})"
    % (re.escape(_FIRST_LINE), _STANZA.pattern, _NONCE),
    re.DOTALL,
)


class UnknownSigner(Damaged):
    """The header is intact, but its signer is not trusted. The object is forged, or our key is wrong."""


class NotARecipient(Exception):
    """The header is intact and trusted, but was not encrypted for our key."""


def encrypt(keys: Keys, name: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
    file_key, nonce = os.urandom(16), os.urandom(_NONCE)
    stanzas = b"".join(_wrap(file_key, recipient) for recipient in keys.public)
    signature = _to_base64(keys.sign(_signed_text(name, stanzas)))
    covered = b"%s%s-> longhold-signature %s\n%s\n%s\n---" % (
        *(_FIRST_LINE, stanzas),
        *(keys.signer.encode(), signature[:64], signature[64:]),
    )
    batch = [b"%s %s\n%s" % (covered, _mac(file_key, covered), nonce)]
    cipher, pieces = _payload_cipher(file_key, nonce), in_pieces(chunks, repeat(CHUNK))
    number, held = 0, next(pieces, b"")  # A chunk is held back until it is known whether it is the last.
    for piece in pieces:
        batch.append(cipher.encrypt(_chunk_nonce(number, False), held, None))
        number, held = number + 1, piece
        if len(batch) == _AT_ONCE:
            yield b"".join(batch)
            batch.clear()
    yield b"".join((*batch, cipher.encrypt(_chunk_nonce(number, True), held, None)))


class Decryptor:
    """Reads ranges of the plain text. It raises `Damaged` before any byte that is not authentic."""

    unit = CHUNK

    def __init__(self, keys: Keys, name: str, read: Read, stored_size: int) -> None:
        header = _HEADER.match(b"".join(read(0, MAX_HEADER)))
        if not header or not is_signed_by(
            signer := header["signer"].decode(),
            _from_base64(header["signature"]),
            _signed_text(name, header["stanzas"]),
        ):
            raise Damaged("its encryption header is damaged, or was not written by longhold")
        if signer not in keys.trusted_signers:
            raise UnknownSigner("it was not signed with the store's key")
        file_key = _unwrap(keys, header["stanzas"])
        if not hmac.compare_digest(_mac(file_key, header["covered"]), header["mac"]):
            raise Damaged("its encryption header is damaged")
        self._read, self._start = read, header.end()
        self._cipher = _payload_cipher(file_key, header["nonce"])
        self._chunks = max(-(-(stored_size - self._start) // _STORED_CHUNK), 1)
        self.size = stored_size - self._start - self._chunks * (_STORED_CHUNK - CHUNK)

    def read(self, offset: int, size: int) -> Iterator[bytes]:
        if (end := min(offset + size, self.size)) <= offset:
            return
        numbers = range(offset // CHUNK, -(-end // CHUNK))
        stored = self._read(self._start + numbers.start * _STORED_CHUNK, len(numbers) * _STORED_CHUNK)
        pieces, batch = in_pieces(stored, repeat(_STORED_CHUNK)), list[bytes]()
        for number in numbers:
            try:
                nonce = _chunk_nonce(number, number == self._chunks - 1)
                plain = self._cipher.decrypt(nonce, next(pieces, b""), None)
            except InvalidTag:
                yield b"".join(batch)
                raise Damaged("a part of its encrypted content is damaged") from None
            batch.append(plain[max(offset - number * CHUNK, 0) : end - number * CHUNK])
            if len(batch) == _AT_ONCE or number == numbers[-1]:
                yield b"".join(batch)
                batch.clear()


def _signed_text(name: str, stanzas: bytes) -> bytes:
    return b"longhold object %s\n%s" % (name.encode(), stanzas)


def _wrap(file_key: bytes, recipient: X25519PublicKey) -> bytes:
    ephemeral = X25519PrivateKey.generate()
    share = ephemeral.public_key().public_bytes_raw()
    wrapped = _wrapping_cipher(ephemeral.exchange(recipient), share, recipient).encrypt(
        bytes(12), file_key, None
    )
    return b"-> X25519 %s\n%s\n" % (_to_base64(share), _to_base64(wrapped))


def _unwrap(keys: Keys, stanzas: bytes) -> bytes:
    key = keys.private
    for stanza in _STANZA.findall(stanzas):
        share, wrapped = map(_from_base64, stanza)
        secret = key.exchange(X25519PublicKey.from_public_bytes(share))
        with suppress(InvalidTag):
            return _wrapping_cipher(secret, share, key.public_key()).decrypt(bytes(12), wrapped, None)
    raise NotARecipient


def _wrapping_cipher(secret: bytes, share: bytes, recipient: X25519PublicKey) -> ChaCha20Poly1305:
    return ChaCha20Poly1305(
        derive(secret, share + recipient.public_bytes_raw(), b"age-encryption.org/v1/X25519")
    )


def _payload_cipher(file_key: bytes, nonce: bytes) -> ChaCha20Poly1305:
    return ChaCha20Poly1305(derive(file_key, nonce, b"payload"))


def _mac(file_key: bytes, covered: bytes) -> bytes:
    return _to_base64(hmac.digest(derive(file_key, b"", b"header"), covered, "sha256"))


def _chunk_nonce(number: int, is_last: bool) -> bytes:
    return (number << 8 | is_last).to_bytes(12)


def _to_base64(raw: bytes) -> bytes:
    return b64encode(raw).rstrip(b"=")


def _from_base64(text: bytes) -> bytes:
    return b64decode(text + b"==")

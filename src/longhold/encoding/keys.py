"""The key file of an encrypted store. It has the format that the program age-keygen writes.

No message in this module may quote the content of that file.
"""

import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import bech32
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from longhold.config.stores import Encoding
from longhold.config.volumes import sync_folder
from longhold.errors import KeyUnusable, UsageError
from longhold.util.names import show

_PRIVATE, _PUBLIC = "age-secret-key-", "age"  # The prefixes in Bech32.
_MAX_FILE_SIZE = 2**16


class Keys:
    def __init__(self, private: X25519PrivateKey, escrow: Sequence[str], signers: Sequence[str]) -> None:
        self.private = private
        self.recipients = list(dict.fromkeys([_recipient_of(private), *escrow]))
        self.public = [public_key(recipient) for recipient in self.recipients]
        self._signing_key = _signing_key_of(private)
        self.signer = self._signing_key.public_key().public_bytes_raw().hex()
        self.trusted_signers = frozenset((self.signer, *signers))

    def sign(self, message: bytes) -> bytes:
        return self._signing_key.sign(message)


def is_signed_by(signer: str, signature: bytes, message: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(signer)).verify(signature, message)
    except (InvalidSignature, ValueError):
        return False
    return True


def derive(secret: bytes, salt: bytes, purpose: bytes) -> bytes:
    return HKDF(hashes.SHA256(), 32, salt, purpose).derive(secret)


def keys_of(encoding: Encoding, store: str) -> Keys:
    """Read the key file. It is read for each object, so a running server notices when it is put back."""
    assert encoding.key_file
    file = f"the key file {show(encoding.key_file)} of the store '{store}'"
    try:
        with open(os.open(encoding.key_file, os.O_RDONLY | os.O_NONBLOCK), "rb") as opened:
            content = opened.read(_MAX_FILE_SIZE) or b""
    except OSError as error:
        raise KeyUnusable(
            f"{file} cannot be read: {error.strerror}",
            "The store cannot be used without its key. Put your copy of the key file at that path.",
        ) from None
    try:
        return _parse(content, encoding)
    except UnicodeDecodeError:
        raise KeyUnusable(f"{file} is not UTF-8 text", "Save the file with the encoding UTF-8.") from None
    except ValueError as error:
        raise KeyUnusable(
            f"{file} {error}",
            "The file must have exactly one line that begins with AGE-SECRET-KEY-1, and must not need a "
            "passphrase.",
        ) from None


@lru_cache(maxsize=16)
def _parse(content: bytes, encoding: Encoding) -> Keys:
    private = []
    for number, line in enumerate(content.decode("utf-8-sig").splitlines(), 1):
        if (text := "".join(line.split())) and not text.startswith("#"):
            if not (secret := _from_bech32(_PRIVATE, text)):
                raise ValueError(f"has no valid private key in line {number}")
            private.append(X25519PrivateKey.from_private_bytes(secret))
    if len(private) != 1:
        raise ValueError("contains more than one key" if private else "contains no key")
    return Keys(private[0], encoding.escrow, encoding.signers)


def create_key_file(path: Path) -> None:
    """Write a new key that only its owner can read. Raise `FileExistsError` if the path is taken."""
    key = X25519PrivateKey.generate()
    content = (
        "# The key of an encrypted longhold store. Keep a copy of this file away from this machine.\n"
        f"# public key: {_recipient_of(key)}\n{_to_bech32(_PRIVATE, key.private_bytes_raw()).upper()}\n"
    )
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    sync_folder(path.parent)


def public_key(recipient: str) -> X25519PublicKey:
    if not (raw := _from_bech32(_PUBLIC, recipient)):
        # The text is not shown, because it may be a private key that was given by mistake.
        raise UsageError(
            "an escrow key is not a valid public key of age",
            "A public key begins with age1. `age-keygen -y FILE` prints it for a key file.",
        )
    return X25519PublicKey.from_public_bytes(raw)


def _signing_key_of(key: X25519PrivateKey) -> Ed25519PrivateKey:
    return Ed25519PrivateKey.from_private_bytes(derive(key.private_bytes_raw(), b"", b"longhold signing key"))


def _recipient_of(key: X25519PrivateKey) -> str:
    return _to_bech32(_PUBLIC, key.public_key().public_bytes_raw())


def _to_bech32(prefix: str, raw: bytes) -> str:
    return bech32.bech32_encode(prefix, bech32.convertbits(raw, 8, 5) or [])


def _from_bech32(prefix: str, text: str) -> bytes | None:
    found, digits = bech32.bech32_decode(text.lower())
    raw = bech32.convertbits(digits, 5, 8, False) if found == prefix and digits else None
    return bytes(raw) if raw and len(raw) == 32 else None

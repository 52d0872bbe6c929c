"""Hash and check passwords with Argon2id."""

import threading
import unicodedata

from longhold.errors import UsageError
from longhold.util.names import is_control

MIN_LENGTH, MAX_LENGTH = 8, 1024
# This prefix marks longhold's own tokens, so that they are never sent to another service to be checked.
TOKEN_PREFIX = "longhold_"

# Computing a hash takes 64 MiB, so only two are computed at a time.
_HASH_SLOTS = threading.Semaphore(2)


def hashed(password: str) -> str:
    from argon2 import PasswordHasher

    if not MIN_LENGTH <= len(password) <= MAX_LENGTH:
        raise UsageError(f"a password must be {MIN_LENGTH} to {MAX_LENGTH:,} characters long")
    if any(map(is_control, password)):
        raise UsageError("the password contains a control character or is not UTF-8 text")
    if password.startswith(TOKEN_PREFIX):
        raise UsageError(f"a password cannot begin with {TOKEN_PREFIX}, because that prefix marks a token")
    with _HASH_SLOTS:
        return PasswordHasher().hash(_normalize(password))


def matches(password: str, stored: str | None) -> bool:
    """Return whether the password matches the stored hash.

    The check takes as long when there is no hash, so that its duration does not reveal which accounts exist.
    """
    from argon2 import PasswordHasher
    from argon2.exceptions import VerificationError

    with _HASH_SLOTS:
        if not stored:
            PasswordHasher().hash("")
            return False
        try:
            return PasswordHasher().verify(stored, _normalize(password))
        except VerificationError:
            return False


def _normalize(password: str) -> str:
    """Normalize the password, because keyboards differ in how they encode accented letters."""
    return unicodedata.normalize("NFC", password)

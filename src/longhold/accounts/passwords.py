"""Passwords, kept as Argon2id hashes."""

import threading
import unicodedata

from longhold.errors import UsageError
from longhold.util.names import is_control

MIN_LENGTH, MAX_LENGTH = 8, 1024
# Marks a token as ours, so that it is never sent to another service to be checked.
TOKEN_PREFIX = "longhold_"

# A hash takes 64 MiB while it is made.
_ROOM = threading.Semaphore(2)


def hashed(password: str) -> str:
    from argon2 import PasswordHasher

    if not MIN_LENGTH <= len(password) <= MAX_LENGTH:
        raise UsageError(f"a password needs {MIN_LENGTH} to {MAX_LENGTH:,} characters")
    if any(map(is_control, password)):
        raise UsageError("the password holds a control character or is not UTF-8")
    if password.startswith(TOKEN_PREFIX):
        raise UsageError(f"a password may not begin with {TOKEN_PREFIX}, as tokens do")
    with _ROOM:
        return PasswordHasher().hash(_normal(password))


def matches(password: str, stored: str | None) -> bool:
    """Takes as long if there is no hash, so that the time does not tell which accounts exist."""
    from argon2 import PasswordHasher
    from argon2.exceptions import VerificationError

    with _ROOM:
        if not stored:
            PasswordHasher().hash("")
            return False
        try:
            return PasswordHasher().verify(stored, _normal(password))
        except VerificationError:
            return False


def _normal(password: str) -> str:
    """Keyboards differ in how they send a letter with an accent."""
    return unicodedata.normalize("NFC", password)

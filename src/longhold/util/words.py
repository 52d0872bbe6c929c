"""The words of a text as search sees them: blind to case and accents."""

import re
import unicodedata

MAX_WORD_BYTES = 128
MAX_FIELD_LENGTH = 64

# Letters whose stroke or ligature Unicode does not take apart.
_PLAIN_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe", "þ": "th"}
)
# Accents, soft hyphens and joiners.
_UNSEEN = ("Mn", "Mc", "Me", "Cf")
# Chinese and Japanese have no blanks, so each of their characters is a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W_{_UNSPACED}]+")


def words_of(text: str) -> list[bytes]:
    if not text.isascii():
        apart = unicodedata.normalize("NFKD", text).casefold()
        text = "".join(char for char in apart if unicodedata.category(char) not in _UNSEEN)
    return [word.encode()[:MAX_WORD_BYTES] for word in _WORD.findall(text.lower().translate(_PLAIN_LETTERS))]


def field_name(name: str) -> str:
    return b"-".join(words_of(name)).decode(errors="ignore")[:MAX_FIELD_LENGTH]

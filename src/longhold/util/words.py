"""Split text into words for the search index, ignoring case and accents."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

MAX_WORD_BYTES = 128
MAX_FIELD_LENGTH = 64

# Letters with a stroke or a ligature that Unicode does not decompose.
_PLAIN_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe", "þ": "th"}
)
# Accents, soft hyphens and joiners.
_IGNORED_CATEGORIES = ("Mn", "Mc", "Me", "Cf")
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = f"[{_UNSPACED}]|[^\\W_{_UNSPACED}]+"  # It is slow to compile, so `re` does that on first use.


def words_of(text: str) -> list[bytes]:
    if not text.isascii():
        apart = unicodedata.normalize("NFKD", text).casefold()
        text = "".join(char for char in apart if unicodedata.category(char) not in _IGNORED_CATEGORIES)
    return [
        word.encode()[:MAX_WORD_BYTES] for word in re.findall(_WORD, text.lower().translate(_PLAIN_LETTERS))
    ]


def field_name(name: str) -> str:
    return b"-".join(words_of(name)).decode(errors="ignore")[:MAX_FIELD_LENGTH]


def words_by_field(texts: Mapping[str, Sequence[str]]) -> list[tuple[bytes, str]]:
    """Return each word with its field, once and in order."""
    return sorted({(word, field) for field in texts for text in texts[field] for word in words_of(text)})

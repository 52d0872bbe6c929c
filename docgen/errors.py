"""The list of error codes, from the error classes."""

from collections import Counter
from collections.abc import Iterator

from docgen.markup import paragraphs
from longhold import errors
from longhold.errors import LongholdError
from longhold.web.problems import STATUSES


def blocks() -> Iterator[str]:
    kinds = [
        kind for kind in vars(errors).values() if isinstance(kind, type) and issubclass(kind, LongholdError)
    ]
    if repeated := [code for code, count in Counter(kind.code for kind in kinds).items() if count > 1]:
        raise ValueError(f"more than one error class has the code {', '.join(repeated)}")
    for kind in sorted(kinds, key=lambda kind: kind.code):
        if len(text := paragraphs(kind.__doc__)) != 2:
            raise ValueError(
                f"the docstring of {kind.__name__} needs two paragraphs: meaning, and what to do"
            )
        parents = " and ".join(f"`{base.__name__}`" for base in kind.__bases__ if base in kinds[1:])
        yield f"## {kind.code}"
        yield text[0]
        yield f"**What to do:** {text[1]}"
        yield (
            f"Exit code: {kind.exit_code}. HTTP status: {_status(kind)}. "
            f"Python class: `{kind.__name__}`{f', a subclass of {parents}' if parents else ''}."
        )


def _status(kind: type[LongholdError]) -> int:
    if kind is errors.RecordNotStored:  # The change has taken effect, so the server does not send an error.
        return 202
    return next((status for base, status in STATUSES.items() if issubclass(kind, base)), 500)

"""Read the text in a request's URL exactly.

The framework replaces each byte that is not UTF-8 with U+FFFD, so it would take two names for one.
"""

from functools import cached_property
from urllib.parse import parse_qsl, unquote_to_bytes

from fastapi import Request
from starlette.datastructures import QueryParams

from longhold.errors import UsageError
from longhold.util.names import as_text, is_unicode, show

# The parameters that hold file names, which may have any byte. Pages use `name` for an account's name.
_FILE_NAMES = frozenset({"path", "under", "pattern", "name", "filepath", "target"})
_FILE_NAMES_IN_PAGES = frozenset({"path"})


class ExactRequest(Request):
    """In `query_params`, a byte that is not UTF-8 is the character \\udcXX, as it is in a JSON body."""

    @cached_property
    def query_params(self) -> QueryParams:
        query = as_text(self.scope["query_string"])
        return QueryParams(parse_qsl(query, keep_blank_values=True, errors="surrogateescape"))


def refuse_bad_text(request: ExactRequest, is_page: bool) -> None:
    file_names = _FILE_NAMES_IN_PAGES if is_page else _FILE_NAMES
    for name, value in request.query_params.multi_items():
        if not is_unicode(name) or not (name in file_names or is_unicode(value)):
            raise UsageError(f"the parameter '{show(name[:100])}' is not UTF-8 text", "Send it in UTF-8.")
    url_path = as_text(unquote_to_bytes(request.scope["raw_path"]))
    if "path" not in request.path_params and not is_unicode(url_path):
        raise UsageError("the path of the URL is not UTF-8 text", "Send it in UTF-8.")

"""Download a holding's PREMIS document."""

from collections.abc import Iterator
from contextlib import suppress

from longhold.client.connection import Connection
from longhold.errors import Unreachable

_END = b"</premis>\n"


def download_premis(connection: Connection, holding_id: int) -> Iterator[bytes]:
    """Return the document's chunks. Raise at once if the server refuses, and later if they break off."""
    response = connection.with_retries(
        lambda: connection.send("GET", f"/holdings/{holding_id}/premis", is_stream=True)
    )

    def chunks() -> Iterator[bytes]:
        tail = b""
        # A proxy may end a broken stream as if it were whole, so only the document's own end counts.
        with suppress(Unreachable), connection.reading(response):
            for chunk in response.stream():
                tail = (tail + chunk)[-len(_END) :]
                yield chunk
        if tail != _END:
            raise Unreachable(
                f"the PREMIS document from {connection.url} is incomplete, because the connection has broken "
                "or the server could not finish the document",
                "Ask for the document again.",
            )

    return chunks()

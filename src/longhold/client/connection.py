"""The connection to a server. It turns error responses into exceptions, and retries if that is safe."""

import json
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Generic, TypeVar, cast
from urllib.parse import urlencode

import msgspec
import urllib3
from urllib3 import BaseHTTPResponse
from urllib3.connection import HTTPConnection

from longhold.errors import (
    BeingRecalled,
    LongholdError,
    NotFound,
    OutcomeUnknown,
    Paused,
    RecordNotStored,
    TryAgain,
    Unauthorized,
    Unreachable,
    UsageError,
    with_code,
)
from longhold.nearline.messages import MEDIA_TYPE
from longhold.service.operation import Operation, Paged, RequestT
from longhold.util.names import show

T = TypeVar("T")

# The seconds to wait before each retry. Any progress restarts the sequence.
DELAYS = (0.2, 1, 2, 5, 10, 20, 30, 30, 60, 60, 60)
_API = "/api/v1"
_CHUNK = 2**20
_TIMEOUT = urllib3.Timeout(connect=20, read=330)
# `connect` also limits a stall in sending. TCP keep-alive detects a server that dies during a slow request.
_SLOW_TIMEOUT = urllib3.Timeout(connect=330, read=None)
_KEEP_ALIVE = [
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 30),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 10),
]


class Connection:
    def __init__(self, url: str, authorization: str, ca_file: str | None) -> None:
        self.url = url
        self._authorization = authorization
        self._has_answered = False
        options = [*HTTPConnection.default_socket_options, *_KEEP_ALIVE]
        self._pool = urllib3.PoolManager(maxsize=8, retries=False, ca_certs=ca_file, socket_options=options)

    def close(self) -> None:
        for key in self._pool.pools.keys():  # noqa: SIM118
            self._pool.pools[key].close()
        self._pool.clear()

    def run(self, operation: Operation[RequestT, T], request: RequestT, **options: object) -> T:
        """Run an operation on the server. Fetch the first page of a list at once, to raise errors early."""
        if not operation.item_type:
            return cast(T, self._request(operation, request, operation.result_type, options))
        page_type: Any = tuple[list[operation.item_type], str | None]  # type: ignore[name-defined]

        def pairs(items: list[object], after: str | None) -> Iterator[tuple[None, object]]:
            while True:
                yield from ((None, item) for item in items)
                if not after:
                    return
                items, after = self._request(operation, request, page_type, {"limit": 1000, "after": after})

        return cast(T, Paged(pairs(*self._request(operation, request, page_type, {}))))

    def _request(
        self, operation: Operation[Any, Any], request: object, result_type: Any, query: Mapping[str, object]
    ) -> Any:
        """Send one request. Retry it after an error only if that cannot make the same change twice."""
        headers = {"Idempotency-Key": str(uuid.uuid4())} if operation.effect == "job" else {}
        send = partial(self._post, f"/operations/{operation.name}", request, query=query, headers=headers)
        try:
            response = self.with_retries(send) if operation.effect in ("read", "job") else send()
        except NotFound as error:
            if str(error).rstrip(".") != "Not Found":
                raise
            hint = (
                "Check the address. If it is correct, the server is older than this client and must "
                "be upgraded."
            )
            raise LongholdError(f"{self.url} does not know this request", hint) from None
        except Unreachable as error:
            # urllib3 counts a refused connection as a timeout too. In both cases nothing was sent.
            if operation.effect == "record" and not isinstance(
                error.__cause__, urllib3.exceptions.ConnectTimeoutError
            ):
                raise OutcomeUnknown.after(error) from error
            raise
        result = self._decode(response, result_type)
        if response.status == 202:
            raise RecordNotStored(RecordNotStored.describe(), result)
        return result

    def call(self, path: str, message: object, result_type: Any = None, **options: Any) -> Any:
        """Send one message of a put, get or diff, and return the server's answer."""
        response = self._post(path, message, **options)
        if response.status == 202:
            raise BeingRecalled("a file", response.json()["id"])
        return self._decode(response, result_type)

    def _post(
        self, path: str, message: object, headers: Mapping[str, str] = {}, **options: Any
    ) -> BaseHTTPResponse:
        try:
            body = msgspec.msgpack.encode(message)
        except UnicodeEncodeError as error:
            raise UsageError(f"'{show(error.object[:300])}' is not valid Unicode") from None
        except OverflowError:
            raise UsageError("a number is too large") from None
        return self.send("POST", path, body=body, headers={"Content-Type": MEDIA_TYPE, **headers}, **options)

    def _decode(self, response: BaseHTTPResponse, result_type: Any) -> Any:
        if response.headers.get("Content-Type") != MEDIA_TYPE:
            raise LongholdError(f"{self.url} does not answer as a longhold server does")
        try:
            return msgspec.msgpack.decode(response.data, type=result_type)
        except msgspec.ValidationError as error:
            raise not_understood(error) from None
        except ValueError:
            raise Unreachable(f"an answer from {self.url} was damaged in transit") from None

    def call_with_retries(self, path: str, message: object, result_type: Any, **options: Any) -> Any:
        """Send a message that is safe to repeat, with retries, and return the answer."""
        return self.with_retries(lambda: self.call(path, message, result_type, **options))

    def download(
        self,
        path: str,
        query: Mapping[str, object],
        byte_range: range,
        etag: str,
        headers: Mapping[str, str] = {},
    ) -> Iterator[bytes]:
        """Return a byte range of a file. Raise at once if the server refuses. Resume after a disconnect."""
        position = byte_range.start

        def request_rest() -> BaseHTTPResponse:
            wanted = {"Range": f"bytes={position}-{byte_range.stop - 1}", "If-Match": etag}
            response = self.send("GET", path, query, headers={**headers, **wanted}, is_stream=True)
            if response.status == 206:
                return response
            with self.reading(response):
                if response.status == 202:
                    raise BeingRecalled("the file", response.json()["id"])
            raise LongholdError(f"{self.url} does not support downloading a part of a file")

        def chunks(response: BaseHTTPResponse) -> Iterator[bytes]:
            nonlocal position
            delays = retry_delays()
            while True:
                try:
                    with self.reading(response):
                        while chunk := response.read1(_CHUNK):
                            position, delays = position + len(chunk), retry_delays()
                            yield chunk
                    return
                except Unreachable as error:
                    wait_before_retry(delays, error)
                response = self.with_retries(request_rest)

        return chunks(self.with_retries(request_rest))

    def with_retries(self, attempt: Callable[[], T]) -> T:
        """Call `attempt` again after each temporary error, unless the server has never answered."""
        delays = retry_delays()
        while True:
            try:
                return attempt()
            except TryAgain as error:
                if not self._has_answered or isinstance(error, BeingRecalled | Paused):
                    raise
                wait_before_retry(delays, error)

    def send(
        self,
        method: str,
        path: str,
        query: Mapping[str, object] = {},
        *,
        body: bytes | Iterable[bytes] | None = None,
        headers: Mapping[str, str] = {},
        is_stream: bool = False,
        is_slow: bool = False,
    ) -> BaseHTTPResponse:
        """Send one HTTP request. If `is_slow`, wait for the response without a time limit."""
        parameters = {key: value for key, value in query.items() if value is not None}
        query_string = urlencode(parameters, doseq=True, errors="surrogateescape")
        with self._translate_errors():
            response = self._pool.request(
                method,
                f"{self.url}{_API}{path}{'?' * bool(query_string)}{query_string}",
                body=body,
                headers={"Authorization": self._authorization, **headers},
                timeout=_SLOW_TIMEOUT if is_slow else _TIMEOUT,
                preload_content=not is_stream,
                redirect=False,
            )
            if response.status >= 300:
                raise self._error_from(response)
        self._has_answered = True
        return response

    @contextmanager
    def reading(self, response: BaseHTTPResponse) -> Iterator[None]:
        """Guard the reading of a streamed body: translate errors, and release the connection afterwards."""
        try:
            with self._translate_errors():
                yield
        except BaseException:
            response.close()
            raise
        finally:
            response.release_conn()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except urllib3.exceptions.HTTPError as error:
            cause = next((arg for arg in (*error.args, error.__cause__) if isinstance(arg, OSError)), None)
            why = getattr(cause, "verify_message", None)
            if why:
                hint = (
                    "If your organisation issues its own certificates, "
                    "log in again with --ca-file and its CA certificate."
                )
                raise LongholdError(f"the certificate of {self.url} is not trusted: {why}", hint) from error
            if getattr(cause, "reason", None) == "WRONG_VERSION_NUMBER":
                raise LongholdError(
                    f"{self.url} does not accept HTTPS",
                    "Check whether its address should start with http://.",
                ) from error
            why = (cause and cause.strerror) or "the connection has broken or timed out"
            raise Unreachable(f"cannot reach {self.url}: {why[:1].lower()}{why[1:]}") from error

    def _error_from(self, response: BaseHTTPResponse) -> LongholdError:
        with suppress(ValueError, KeyError, TypeError):
            problem = json.loads(response.data)
            code, detail = str(problem["code"]), str(problem["detail"])
            detail = detail if detail.isprintable() else show(detail)
            if code == Unauthorized.code and self._authorization.startswith("Bearer"):
                return Unauthorized(detail, f"Run `longhold login {self.url}`.")
            return Unreachable(detail) if response.status == 408 else with_code(code, detail)
        if response.status in (502, 503, 504):
            return Unreachable(
                f"cannot reach {self.url}: its proxy answers with HTTP status {response.status}"
            )
        redirect = (
            f", and redirects to {show(location[:300])}"
            if (location := response.headers.get("location"))
            else ""
        )
        return LongholdError(
            f"{self.url} answers with HTTP status {response.status}{redirect}",
            "Check that this is the address of a longhold server.",
        )


def retry_delays() -> Iterator[float]:
    return iter(DELAYS)


def wait_before_retry(delays: Iterator[float], error: LongholdError) -> None:
    """Sleep for the next delay. Raise the error if no delay is left."""
    if (delay := next(delays, None)) is None:
        raise error
    time.sleep(delay)


def not_understood(error: msgspec.ValidationError) -> LongholdError:
    hint = "If the server is newer, upgrade longhold on this computer."
    return LongholdError(
        f"this client does not understand the server's answer: {show(str(error)[:300])}", hint
    )


class BackgroundCall(Generic[T]):
    """Runs a call in a daemon thread. An executor's thread would keep the process alive after Ctrl-C."""

    def __init__(self, call: Callable[[], T], on_end: Callable[[], None] = lambda: None) -> None:
        self.ended = threading.Event()
        self._error: BaseException | None = None
        threading.Thread(target=self._run, args=(call, on_end), name="longhold-request", daemon=True).start()

    def result(self) -> T:
        self.ended.wait()
        if self._error:
            raise self._error
        return self._value

    def _run(self, call: Callable[[], T], on_end: Callable[[], None]) -> None:
        try:
            self._value = call()
        except BaseException as error:
            self._error = error
        self.ended.set()
        on_end()

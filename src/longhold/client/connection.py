"""HTTP to one server. Its problem documents become errors, and what may be repeated is tried again."""

import json
import socket
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar, cast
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

# Before each further try. Whatever makes progress starts them again.
DELAYS = (0.2, 1, 2, 5, 10, 20, 30, 30, 60, 60, 60)
_API = "/api/v1"
_CHUNK = 2**20
_TIMEOUT = urllib3.Timeout(connect=20, read=330)
# The first also bounds a stall in sending. A server that dies while it works is noticed by the probes.
_PATIENT = urllib3.Timeout(connect=330, read=None)
_PROBES = [
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 30),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 10),
]


class Connection:
    def __init__(self, url: str, authorization: str, ca_file: str | None) -> None:
        self.url = url
        self._authorization = authorization
        self._has_answered = False
        options = [*HTTPConnection.default_socket_options, *_PROBES]
        self._pool = urllib3.PoolManager(maxsize=8, retries=False, ca_certs=ca_file, socket_options=options)

    def close(self) -> None:
        for key in self._pool.pools.keys():  # noqa: SIM118
            self._pool.pools[key].close()
        self._pool.clear()

    def run(self, operation: Operation[RequestT, T], request: RequestT, **options: object) -> T:
        """Run an operation on the server. The first page of a list is fetched at once, to raise early."""
        if not operation.item_type:
            return cast(T, self._run_once(operation, request, operation.result_type, options))
        page_type: Any = tuple[list[operation.item_type], str | None]  # type: ignore[name-defined]

        def pairs(items: list[object], after: str | None) -> Iterator[tuple[None, object]]:
            while True:
                yield from ((None, item) for item in items)
                if not after:
                    return
                items, after = self._run_once(operation, request, page_type, {"limit": 1000, "after": after})

        return cast(T, Paged(pairs(*self._run_once(operation, request, page_type, {}))))

    def _run_once(
        self, operation: Operation[Any, Any], request: object, kind: Any, query: Mapping[str, object]
    ) -> Any:
        """Send the request again after a fault only if that cannot make the same change twice."""
        headers = {"Idempotency-Key": str(uuid.uuid4())} if operation.effect == "job" else {}
        send = partial(self._post, f"/operations/{operation.name}", request, query=query, headers=headers)
        try:
            answer = self.persist(send) if operation.effect in ("read", "job") else send()
        except NotFound as error:
            if str(error).rstrip(".") != "Not Found":
                raise
            hint = "Check the address. If it is right, the server is older than this client: upgrade it."
            raise LongholdError(f"{self.url} does not know this request", hint) from None
        except Unreachable as error:
            # urllib3 counts a refused connection as a timeout too. In both cases nothing was sent.
            if operation.effect == "record" and not isinstance(
                error.__cause__, urllib3.exceptions.ConnectTimeoutError
            ):
                raise OutcomeUnknown.after(error) from error
            raise
        result = self._decode(answer, kind)
        if answer.status == 202:
            raise RecordNotStored(RecordNotStored.describe(), result)
        return result

    def call(self, path: str, message: object, kind: Any = None, **options: Any) -> Any:
        """Send one message of a put, get or diff, and return the server's answer."""
        answer = self._post(path, message, **options)
        if answer.status == 202:
            raise BeingRecalled("a file", answer.json()["id"])
        return self._decode(answer, kind)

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

    def _decode(self, answer: BaseHTTPResponse, kind: Any) -> Any:
        if answer.headers.get("Content-Type") != MEDIA_TYPE:
            raise LongholdError(f"{self.url} does not answer as a longhold server does")
        try:
            return msgspec.msgpack.decode(answer.data, type=kind)
        except msgspec.ValidationError as error:
            raise not_understood(error) from None
        except ValueError:
            raise Unreachable(f"an answer of {self.url} has arrived garbled") from None

    def ask(self, path: str, message: object, kind: Any, is_patient: bool = False) -> Any:
        """A `call` that changes nothing."""
        return self.persist(lambda: self.call(path, message, kind, is_patient=is_patient))

    def download(self, path: str, query: Mapping[str, object], wanted: range, etag: str) -> Iterator[bytes]:
        """It raises at once if the server refuses, and goes on where it was if the connection breaks."""
        position = wanted.start

        def begin() -> BaseHTTPResponse:
            headers = {"Range": f"bytes={position}-{wanted.stop - 1}", "If-Match": etag}
            answer = self.send("GET", path, query, headers=headers, is_stream=True)
            if answer.status == 206:
                return answer
            with self.reading(answer):
                if answer.status == 202:
                    raise BeingRecalled("the file", answer.json()["id"])
            raise LongholdError(f"{self.url} does not give ranges of files")

        def chunks(answer: BaseHTTPResponse) -> Iterator[bytes]:
            nonlocal position
            delays = retry_delays()
            while True:
                try:
                    with self.reading(answer):
                        while chunk := answer.read1(_CHUNK):
                            position, delays = position + len(chunk), retry_delays()
                            yield chunk
                    return
                except Unreachable as error:
                    rest(delays, error)
                answer = self.persist(begin)

        return chunks(self.persist(begin))

    def persist(self, attempt: Callable[[], T]) -> T:
        """A server that has never answered is not waited for."""
        delays = retry_delays()
        while True:
            try:
                return attempt()
            except TryAgain as error:
                if not self._has_answered or isinstance(error, BeingRecalled | Paused):
                    raise
                rest(delays, error)

    def send(
        self,
        method: str,
        path: str,
        query: Mapping[str, object] = {},
        *,
        body: bytes | Iterable[bytes] | None = None,
        headers: Mapping[str, str] = {},
        is_stream: bool = False,
        is_patient: bool = False,
    ) -> BaseHTTPResponse:
        pairs = {key: value for key, value in query.items() if value is not None}
        given = urlencode(pairs, doseq=True, errors="surrogateescape")
        with self._translating():
            answer = self._pool.request(
                method,
                f"{self.url}{_API}{path}{'?' * bool(given)}{given}",
                body=body,
                headers={"Authorization": self._authorization, **headers},
                timeout=_PATIENT if is_patient else _TIMEOUT,
                preload_content=not is_stream,
                redirect=False,
            )
            if answer.status >= 300:
                raise self._fault(answer)
        self._has_answered = True
        return answer

    @contextmanager
    def reading(self, answer: BaseHTTPResponse) -> Iterator[None]:
        """For the body of a stream."""
        try:
            with self._translating():
                yield
        except BaseException:
            answer.close()
            raise
        finally:
            answer.release_conn()

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except urllib3.exceptions.HTTPError as error:
            cause = next((one for one in (*error.args, error.__cause__) if isinstance(one, OSError)), None)
            why = getattr(cause, "verify_message", None)
            if why:
                hint = "If a private authority has issued it, give `longhold login` its --ca-file."
                raise LongholdError(f"the certificate of {self.url} is not trusted: {why}", hint) from error
            if getattr(cause, "reason", None) == "WRONG_VERSION_NUMBER":
                raise LongholdError(
                    f"{self.url} does not speak TLS", "Does its URL begin with http://?"
                ) from error
            why = (cause and cause.strerror) or "the connection has broken or timed out"
            raise Unreachable(f"cannot reach {self.url}: {why[:1].lower()}{why[1:]}") from error

    def _fault(self, answer: BaseHTTPResponse) -> LongholdError:
        with suppress(ValueError, KeyError, TypeError):
            problem = json.loads(answer.data)
            code, detail = str(problem["code"]), str(problem["detail"])
            detail = detail if detail.isprintable() else show(detail)
            if code == Unauthorized.code and self._authorization.startswith("Bearer"):
                return Unauthorized(detail, f"Run `longhold login {self.url}`.")
            return Unreachable(detail) if answer.status == 408 else with_code(code, detail)
        if answer.status in (502, 503, 504):
            return Unreachable(f"cannot reach {self.url}: its proxy answers {answer.status}")
        moved = f", and points to {show(place[:300])}" if (place := answer.headers.get("location")) else ""
        return LongholdError(
            f"{self.url} answers {answer.status}{moved}", "Is that a longhold server's address?"
        )


def retry_delays() -> Iterator[float]:
    return iter(DELAYS)


def rest(delays: Iterator[float], error: LongholdError) -> None:
    """Before another try. If none is left, it raises the error."""
    if (delay := next(delays, None)) is None:
        raise error
    time.sleep(delay)


def not_understood(error: msgspec.ValidationError) -> LongholdError:
    hint = "If the server is newer, upgrade longhold here."
    return LongholdError(f"the server's answer is not understood: {show(str(error)[:300])}", hint)

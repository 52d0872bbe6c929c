import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Background(Generic[T]):
    """A call in a thread. Unlike one in an executor, it does not keep the process alive after Ctrl-C."""

    def __init__(self, call: Callable[[], T], then: Callable[[], None] = lambda: None) -> None:
        self.ended = threading.Event()
        self._fault: BaseException | None = None
        threading.Thread(target=self._run, args=(call, then), name="longhold-request", daemon=True).start()

    def result(self) -> T:
        self.ended.wait()
        if self._fault:
            raise self._fault
        return self._value

    def _run(self, call: Callable[[], T], then: Callable[[], None]) -> None:
        try:
            self._value = call()
        except BaseException as fault:
            self._fault = fault
        self.ended.set()
        then()

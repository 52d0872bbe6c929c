"""A TCP proxy on loopback that cuts connections or changes the bytes that pass through it."""

import socket
import threading
from contextlib import suppress


class Proxy:
    """`alter(data, is_upward)` returns what to pass on, or None to cut the connection."""

    def __init__(self, port):
        self.alter = lambda data, _: data
        self._target = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets, self._threads = [self._listener], []
        self._start(self._accept)

    def cut_after(self, size, upward, times=1):
        """Cut the connection after each `size` bytes in one direction.

        Return a list that grows with each cut.
        """
        left, cuts = size, []

        def alter(data, is_upward):
            nonlocal left
            if is_upward == upward and len(cuts) < times and (left := left - len(data)) < 0:
                left = size
                cuts.append(True)
                return None
            return data

        self.alter = alter
        return cuts

    def close(self):
        _shut_down(self._listener)
        self._threads[0].join()
        _shut_down(*self._sockets)
        for thread in self._threads:
            thread.join()
        for connection in self._sockets:
            connection.close()

    def _start(self, work, *arguments):
        self._threads.append(thread := threading.Thread(target=work, args=arguments, daemon=True))
        thread.start()

    def _accept(self):
        with suppress(OSError):
            while True:
                self._sockets.append(client := self._listener.accept()[0])
                self._sockets.append(server := socket.create_connection(("127.0.0.1", self._target)))
                self._start(self._forward, client, server, True)
                self._start(self._forward, server, client, False)

    def _forward(self, source, target, is_upward):
        with suppress(OSError):
            while (data := source.recv(2**18)) and (data := self.alter(data, is_upward)) is not None:
                target.sendall(data)
        _shut_down(source, target)


def _shut_down(*sockets):
    for connection in sockets:
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)

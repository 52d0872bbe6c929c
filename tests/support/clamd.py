"""A real clamd on loopback, with one signature of our own."""

import os
import shutil
import socket
import subprocess
from contextlib import suppress

import pytest

from longhold.deposit.scan import Clamd, ScannerDown
from tests.support.waiting import wait_for

MARKER = b"longhold-test-marker-5f1c"


class ClamdServer:
    def __init__(self, folder):
        self._program = shutil.which("clamd", path=f"{os.environ['PATH']}:/usr/sbin")
        if not self._program:
            pytest.skip("needs clamd, from the package clamav-daemon")
        self._folder = folder
        self._process = None
        folder.mkdir()
        (folder / "own.ndb").write_text(f"Own.Marker:0:*:{MARKER.hex()}\n")
        # A socket's path must be short, and this one does not depend on the working directory.
        self._descriptor = os.open(folder, os.O_RDONLY)
        self.address = f"/proc/{os.getpid()}/fd/{self._descriptor}/socket"

    def start(self, tcp=False, **options):
        """Start clamd, and return the settings that use it."""
        listen = {"LocalSocket": "socket"}
        if tcp:
            with socket.create_server(("127.0.0.1", 0)) as probe:
                listen = {"TCPAddr": "127.0.0.1", "TCPSocket": probe.getsockname()[1]}
            self.address = f"127.0.0.1:{listen['TCPSocket']}"
        places = {"DatabaseDirectory": self._folder, "TemporaryDirectory": self._folder}
        lines = {"Foreground": "yes", "AlertExceedsMax": "yes", **places, **listen, **options}
        (self._folder / "clamd.conf").write_text("".join(f"{key} {value}\n" for key, value in lines.items()))
        self._process = subprocess.Popen([self._program, "-c", "clamd.conf"], cwd=self._folder)
        wait_for(self._answers)
        return self.settings

    @property
    def settings(self):
        return f'[scan]\nclamd = "{self.address}"\n'

    def _answers(self):
        assert self._process.poll() is None
        with suppress(ScannerDown):
            return Clamd(self.address, 5).version()

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def stop(self):
        self.kill()
        os.close(self._descriptor)

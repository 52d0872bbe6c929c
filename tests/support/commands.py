"""Run the command line: in this process where that is enough, since it is quicker."""

import json
import os
import shutil
import subprocess
import sys
from typing import NamedTuple

import pytest
from click.testing import CliRunner

from longhold.cli import cli
from tests.support.waiting import PATIENCE

# In a user namespace, root's files belong to an ordinary user, to whom permission bits apply.
_AS_USER = ["unshare", "--user", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Commands:
    def __init__(self, home):
        self.home = home
        self._started = []

    def __call__(self, *arguments, code=0, stdin=None):
        """Run a command in this process, and fail unless it exits with `code`."""
        done = CliRunner().invoke(cli, self._words(arguments), input=stdin, catch_exceptions=False)
        return _checked(Result(done.exit_code, done.stdout, done.stderr), code)

    def start(self, *arguments, prefix=(), **options):
        command = [*prefix, sys.executable, "-m", "longhold", *self._words(arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self._started.append(subprocess.Popen(command, **pipes | options))
        return self._started[-1]

    def finish(self, process, code=0):
        out, err = process.communicate(timeout=PATIENCE)
        return _checked(Result(process.returncode, out, err), code)

    def as_user(self, *arguments, code=0):
        if subprocess.run([*_AS_USER, "true"]).returncode:
            pytest.skip("needs an ordinary user, or user namespaces")
        return self.finish(self.start(*arguments, prefix=_AS_USER), code)

    def stop_all(self):
        for process in self._started:
            with process:
                process.kill()

    def _words(self, arguments):
        given = (
            str(argument) if isinstance(argument, int) else os.fsdecode(argument) for argument in arguments
        )
        return ["--home", str(self.home), *given] if self.home else list(given)


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"needs {program}")


def _checked(result, code):
    assert "Traceback" not in (result.err or "")
    assert result.code == code, f"{result.out}\n{result.err}"
    return result

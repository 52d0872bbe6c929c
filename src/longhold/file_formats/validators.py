"""Run a site's own validator, such as JHOVE or veraPDF, on one file and read its verdict."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from longhold.config.formats import ExitCodeValidator, OutputValidator
from longhold.file_formats.findings import Problem, one_line
from longhold.file_formats.processes import Deadline, NoAnswer, TimeIsUp, child_environment

AnyValidator = OutputValidator | ExitCodeValidator

_PLACE = "{file}"
_MAX_OUTPUT = 2**20


class _Result(NamedTuple):
    exit_code: int
    lines: list[str]
    errors: list[str]


def validate(name: str, validator: AnyValidator, file: Path, deadline: Deadline) -> Problem | None:
    command = validator.command
    if not any(_PLACE in argument for argument in command):
        command = [*command, _PLACE]
    try:
        result = _run([argument.replace(_PLACE, str(file)) for argument in command], file.parent, deadline)
    except TimeIsUp:
        return Problem("validator-time", validator=name)
    except NoAnswer as error:
        return Problem("validator-missing", "a program that starts", str(error), name)
    is_valid, words = _verdict(validator, result)
    if is_valid:
        return None
    words = words.replace(str(file), "FILE")  # Depositors must not learn the server's paths.
    if is_valid is None:
        return Problem("no-verdict", "a verdict", words, name)
    return Problem("invalid", "a valid file", f"the verdict {words}", name)


def version_of(validator: AnyValidator, folder: Path, deadline: Deadline) -> str:
    if validator.version_command:
        with suppress(NoAnswer):
            result = _run(validator.version_command, folder, deadline)
            if result.exit_code == 0 and (lines := result.lines or result.errors):
                return one_line(lines[0])
    return "version not known"


def _verdict(validator: AnyValidator, result: _Result) -> tuple[bool | None, str]:
    """Return whether the file is valid, or None for no verdict, and the validator's words."""
    if result.exit_code < 0:
        return None, f"that the validator was ended by signal {-result.exit_code}"
    words = ": ".join([f"exit code {result.exit_code}", *(result.lines or result.errors)[:1]])
    if isinstance(validator, ExitCodeValidator):
        if result.exit_code in validator.invalid:
            return False, words
        return result.exit_code in validator.valid or None, words
    # Only the first verdict counts, because later lines may quote text from the file.
    for number, line in enumerate(result.lines):
        if line.startswith(tuple(validator.invalid)):
            return False, "; ".join(result.lines[number : number + 4])
        if line.startswith(tuple(validator.valid)):
            return result.exit_code == 0 or None, words
    return None, words


def _run(command: list[str], folder: Path, deadline: Deadline) -> _Result:
    with TemporaryFile(dir=folder) as errors:
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=child_environment(),
                process_group=0,
            )
        except OSError as error:
            raise NoAnswer(error.strerror) from error
        with process:
            assert process.stdout
            output = bytearray()
            try:
                while part := deadline.read(process.stdout.fileno()):
                    output += part[: _MAX_OUTPUT - len(output)]
                deadline.wait_for(lambda seconds: _has_ended(process, seconds))
            except BaseException:
                # Validators are often scripts that start Java, so the whole group has to end.
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise
        errors.seek(0)
        return _Result(process.returncode, _lines(output), _lines(errors.read(_MAX_OUTPUT)))


def _has_ended(process: subprocess.Popen[bytes], seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def _lines(output: bytes | bytearray) -> list[str]:
    return list(filter(None, map(str.strip, output.decode(errors="replace").split("\n"))))

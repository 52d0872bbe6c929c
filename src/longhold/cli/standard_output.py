"""`--target -` for the commands that can only build their result in a file or folder."""

import os
import shutil
import sys
import tarfile

import click

from longhold.cli.base import Invocation

STANDARD_OUTPUT = "-"


def check_usage(run: Invocation, **options: bool) -> None:
    """Refuse --json and each of the named options that is set."""
    for name, is_set in {"json": run.as_json, **options}.items():
        if is_set:
            raise click.UsageError(f"--target - cannot be combined with --{name.replace('_', '-')}.")


def refuse_terminal() -> None:
    if sys.stdout.isatty():
        raise click.UsageError(
            "--target - writes a tar file. Redirect it to a file, or pipe it into `tar x`."
        )


def send(path: str) -> None:
    """Write a file as it is, or a folder as a tar file."""
    if os.path.isdir(path):
        with tarfile.open(fileobj=sys.stdout.buffer, mode="w|") as tar:
            tar.add(path, os.path.basename(path))
    else:
        with open(path, "rb") as file:
            shutil.copyfileobj(file, sys.stdout.buffer)
    sys.stdout.buffer.flush()

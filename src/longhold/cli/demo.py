"""The `demo` command."""

import filecmp
import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import click

from longhold.cli.base import Invocation, command
from longhold.errors import LongholdError
from longhold.util.units import count

_EXCLUDED = ("__pycache__", "site-packages", "test", "config-*")
_IDENTIFIER = "urn:example:python-json"


@command
@click.option(
    "--serve",
    is_flag=True,
    help=(
        "Start a web server with a sample archive instead of showing the commands. By default, no server "
        "is started."
    ),
)
@click.option(
    "--port",
    type=click.IntRange(1, 65_535),
    default=8000,
    metavar="N",
    help="Use this port for --serve. The default is 8000.",
)
def demo(run: Invocation, serve: bool, port: int) -> None:
    """See a demonstration in a temporary archive.

    The demo archives Python's standard library, lists the files, restores them, and compares them with the
    originals. It then deposits a package and retrieves it. Each command is printed before it runs.

    The demo does not touch your own archive, and deletes its temporary files when it ends.

    \b
    Examples:
      longhold demo
      longhold demo --serve --port 8080
    """
    if serve:
        from longhold.cli.demo_serve import serve_demo

        serve_demo(run, port)
        return
    tree = Path(sysconfig.get_path("stdlib")).resolve()
    excludes = [f"--exclude={pattern}" for pattern in _EXCLUDED]
    with tempfile.TemporaryDirectory(prefix="longhold-demo-") as scratch:
        _make_bag(tree / "json", Path(scratch, "bag"))
        steps = [
            _run_step(run, scratch, remark, *arguments)
            for remark, *arguments in (
                (
                    "Archive a real folder: Python's standard library.",
                    "put",
                    str(tree),
                    "--label=python",
                    "--tag=kind:demo",
                    *excludes,
                ),
                (
                    "Put the same folder again. Only changes are stored, and there are none.",
                    "put",
                    str(tree),
                    "--label=python",
                    *excludes,
                ),
                ("List the holdings (the named collections of files) in the archive.", "ls"),
                ("List one folder of the holding.", "ls", "python", f"{tree.name}/json"),
                (
                    "Check that every file in the folder is safely archived.",
                    "diff",
                    "python",
                    str(tree),
                    *excludes,
                ),
                ("Restore all the files into a new folder.", "get", "python", "--target=restored"),
                (
                    "Deposit a BagIt package. longhold checks the package and then stores it.",
                    "deposit",
                    "bag",
                ),
                ("Find the package by searching its metadata.", "search", "encod*"),
                ("Retrieve the package as a zip file.", "retrieve", _IDENTIFIER, "--target=dip.zip"),
                ("Check the store for damage.", "verify"),
            )
        ]
        compared = _compare(tree, Path(scratch, "restored", tree.name))
        shutil.unpack_archive(Path(scratch, "dip.zip"), Path(scratch, "dip"))
        compared += _compare(Path(scratch, "bag"), Path(scratch, "dip"))
    if run.as_json:
        run.json(steps=steps, identical_files=compared)
    else:
        run.line(f"All {count(compared, 'restored file')} are identical to their originals, byte for byte.")
        run.line("Now try it on your own data: longhold put PATH")


def _make_bag(source: Path, bag: Path) -> None:
    shutil.copytree(source, bag / "data", ignore=shutil.ignore_patterns("__pycache__"))
    files = sorted((bag / "data").iterdir())
    lines = (f"{hashlib.sha256(file.read_bytes()).hexdigest()}  data/{file.name}\n" for file in files)
    (bag / "manifest-sha256.txt").write_text("".join(lines))
    (bag / "bagit.txt").write_text("BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n")
    (bag / "bag-info.txt").write_text(
        f"External-Identifier: {_IDENTIFIER}\nExternal-Description: Python's JSON encoder and decoder\n"
    )


def _run_step(run: Invocation, scratch: str, remark: str, *arguments: str) -> object:
    command_line = shlex.join(("longhold", *arguments))
    if not run.as_json:
        click.secho(f"# {remark}", dim=True)
        click.secho(f"$ {command_line}", bold=True)
    # The user's own settings must not lead the demo to a real catalog or store.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LONGHOLD_")}
    process = subprocess.run(
        [sys.executable, "-P", "-m", "longhold", "--home=home", *arguments, *["--json"] * run.as_json],
        cwd=scratch,
        env=environment,
        stdout=subprocess.PIPE if run.as_json else None,
    )
    if process.returncode:
        raise LongholdError(
            f"the demo stopped, because `{command_line}` failed with exit code {process.returncode}"
        )
    if run.as_json:
        return {"command": command_line, "result": json.loads(process.stdout)}
    click.echo()
    return None


def _compare(original: Path, restored: Path) -> int:
    """Raise if a restored file differs from its original. Return the number of files."""
    files = [path for path in restored.rglob("*") if path.is_file() and not path.is_symlink()]
    for path in files:
        if not filecmp.cmp(path, original / path.relative_to(restored), shallow=False):
            raise LongholdError(f"the restored file {path.name} differs from its original")
    return len(files)

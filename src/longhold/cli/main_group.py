"""The top-level command: its help, its suggestions, and how an exception becomes an exit code."""

import json
import logging
import os
import sys
from collections import UserDict
from importlib import import_module
from io import TextIOWrapper
from pathlib import Path
from typing import Any

import click

from longhold.cli.exit_codes import EXIT_FAILED, EXIT_INTERRUPTED
from longhold.errors import Interrupted, LongholdError
from longhold.util.advice import did_you_mean
from longhold.util.fast_imports import importing
from longhold.util.names import show

COMPLETE_VARIABLE = "_LONGHOLD_COMPLETE"
# `make reference` writes this file, so that the help need not import every command.
SUMMARIES = Path(__file__).with_name("summaries.json")

# Other tools have these commands, and their spelling does not lead to ours.
_ADVICE_FOR_USUAL_NAMES = {
    name: advice
    for names, advice in {
        "add archive backup create upload": "To archive files, use 'put'.",
        "download dump extract restore": "To restore files, use 'get'.",
        "list show snapshots versions": "To list holdings, files or versions, use 'ls'.",
        "del delete remove": "To delete from the archive, use 'rm'.",
        "forget": "To delete old versions, use 'prune'.",
        "check fsck repair scrub": "To check and repair the stored copies, use 'verify'.",
        "mv rename tag": "To change the label or the tags of a holding, use 'meta'.",
        "ingest": "To archive a package, use 'deposit'.",
        "jobs tickets": "To list jobs and tickets, use 'status'.",
        "init": "The first 'put' or 'deposit' creates the archive.",
        "help": "For help, run `longhold --help`, or add --help after a command.",
    }.items()
    for name in names.split()
}


def summary_of(command: click.Command) -> str:
    """Return the first paragraph of the help. Click's own summary would cut a long one off."""
    return " ".join((command.help or "").partition("\n\n")[0].split())


class _LazyCommands(UserDict[str, Any]):
    """Imports the module of a command only when it is needed, so that each command starts quickly."""

    def __getitem__(self, name: str) -> Any:
        with importing():
            return getattr(import_module(f"longhold.cli.{self.data[name]}"), name.replace("-", "_"))


class MainGroup(click.Group):
    """The top-level command. It turns exceptions into messages and exit codes."""

    def __init__(self, *, groups: dict[str, dict[str, str]], **options: Any) -> None:
        modules = {name: module for group in groups.values() for name, module in group.items()}
        super().__init__(commands=_LazyCommands(modules), **options)
        self._groups = groups

    def main(self, *arguments: Any, **options: Any) -> Any:
        if COMPLETE_VARIABLE in os.environ:
            import_module("longhold.cli.completion")  # This registers our bash completion with click.
        return super().main(*arguments, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width, summaries = max(map(len, self.commands)), json.loads(SUMMARIES.read_bytes())
        for heading, names in self._groups.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), summaries[name]) for name in names])

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        name = args[0]
        if not (name in self.commands or name.startswith("-") or ctx.resilient_parsing):
            advice = _ADVICE_FOR_USUAL_NAMES.get(name.lower()) or did_you_mean(name, self.commands)
            ctx.fail(f"There is no command '{show(name)}'. {advice}".strip())
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> None:
        if isinstance(sys.stdout, TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        if os.environ.get("LONGHOLD_DEBUG"):
            logging.basicConfig()
            logging.getLogger("longhold").setLevel(logging.DEBUG)
        try:
            exit_code = super().invoke(ctx)
            sys.stdout.flush()
        except LongholdError as error:
            exit_code = ctx.obj.fail(error.code, str(error), error.exit_code)
        except KeyboardInterrupt as interrupt:
            message = "the command was interrupted"
            if isinstance(interrupt, Interrupted):
                message += f". {interrupt.advice}"
            ctx.obj.error("interrupted", message)
            exit_code = EXIT_INTERRUPTED
        except OSError as error:
            if isinstance(error, BrokenPipeError) and not (ctx.obj and ctx.obj.changes):
                raise  # Click then exits without a message.
            prefix = (
                f"{show(os.fsencode(error.filename))}: " if isinstance(error.filename, str | bytes) else ""
            )
            exit_code = ctx.obj.fail("system", f"{prefix}{error.strerror or error}", EXIT_FAILED)
        if ctx.obj:
            ctx.obj.release(prints=bool(exit_code))
        ctx.exit(exit_code or 0)

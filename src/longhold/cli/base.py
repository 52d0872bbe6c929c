"""What all commands share: the open archive, common options, error messages and exit codes."""

import logging
import os
import signal
import sys
from collections import UserDict
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from io import TextIOWrapper
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from click.shell_completion import CompletionItem

from longhold.cli.output import Output
from longhold.cli.watchdog import WATCHDOG
from longhold.config.login import Login, in_force
from longhold.errors import Interrupted, LongholdError, UsageError
from longhold.util.names import show

if TYPE_CHECKING:
    from longhold import AnyArchive, Archive

F = TypeVar("F", bound=Callable[..., Any])

EXIT_FAILED = 1
EXIT_PARTIAL = 3
EXIT_INTERRUPTED = 128 + signal.SIGINT
_MAX_COMPLETIONS = 1000
# The commands that do enough work to gain from worker processes.
_PARALLEL_COMMANDS = ("put", "get", "verify", "migrate")


class Invocation(Output):
    """One run of the command line. It opens the archive on first use, and prints the output."""

    def __init__(
        self, context: click.Context, home: Path | None, config: Path | None, may_fork: bool
    ) -> None:
        super().__init__()
        self._may_fork = may_fork and context.invoked_subcommand in _PARALLEL_COMMANDS
        self._context = context
        self.home = home
        self.config = config
        self.setting_overrides: dict[str, object] = {}  # Settings given as options, by their dotted keys.
        self.changes: list[str] = []  # What has taken effect so far, such as "the deletion was made".

    def fail(self, code: str, message: str, exit_code: int) -> int:
        """Print an error and return the exit code, which is "done in part" if a change has taken effect."""
        if self.changes:
            message = f"{' and '.join(self.changes)}, but the rest has failed: {message}"
            exit_code = EXIT_PARTIAL
        try:
            self.error(code, message)
        except OSError:
            # Standard output is broken. Python would flush it again at exit, and change the exit code.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            self.message(f"longhold: {message}")
        return exit_code

    def json(self, **fields: Any) -> None:
        WATCHDOG.is_json_pending = False
        super().json(**fields)

    @cached_property
    def login(self) -> Login | None:
        """Return the login to a server, or None if commands use the archive on this machine."""
        return None if self.home or self.config else in_force()

    @cached_property
    def archive(self) -> "AnyArchive":
        if not self.login:
            return self.local_ignoring_login
        from longhold.client import RemoteArchive  # It is slow to import.

        return self._context.with_resource(RemoteArchive(self.login))

    @property
    def local(self) -> "Archive":
        """Return the archive on this machine, for a command that cannot be sent to a server."""
        if self.login:
            raise UsageError(
                f"you are logged in to {self.login.url}, and this command is for the server's own shell",
                "For an archive on this machine, give --home.",
            )
        return self.local_ignoring_login

    def switch_to_read_only(self) -> None:
        self._may_fork = False
        self.archive = self._context.with_resource(self.local.read_only())

    @property
    def has_several_stores(self) -> bool:
        return len(self.archive.copies().stores) > 1

    @cached_property
    def local_ignoring_login(self) -> "Archive":
        # A command that talks to a server must not load the catalog.
        from longhold.app import worker_process
        from longhold.archive.local import Archive

        archive = self._context.with_resource(
            Archive(self.home, self.config, settings=self.setting_overrides)
        )
        if self._may_fork:
            worker_process.fork_spares(archive.settings)
        return archive


class LazyCommands(UserDict[str, Any]):
    """Imports the module of a command only when it is needed, so that each command starts quickly."""

    def __getitem__(self, name: str) -> Any:
        return getattr(import_module(f"longhold.cli.{self.data[name]}"), name.replace("-", "_"))


class MainGroup(click.Group):
    """The top-level command. It turns exceptions into messages and exit codes."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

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
            message = "stopped"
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
        ctx.exit(exit_code or 0)


def command(function: Callable[..., int | None]) -> click.Command:
    """Make a command that accepts --json, receives the `Invocation` first, and returns its exit code."""

    def set_json(context: click.Context, _: click.Parameter, value: bool) -> None:
        context.obj.as_json = WATCHDOG.is_json_pending = value

    new_command = click.command(click.pass_obj(function))
    help_text = "Print the result as one JSON object."
    new_command.params.append(
        click.Option(["--json"], is_flag=True, expose_value=False, callback=set_json, help=help_text)
    )
    return new_command


class _Label(click.types.StringParamType):
    name = "label"

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        root = ctx.find_root()
        run = Invocation(root, root.params.get("home"), root.params.get("config"), may_fork=False)
        with suppress(LongholdError, OSError), root:
            found = islice(run.archive.holdings(prefix=incomplete), _MAX_COMPLETIONS)
            return [CompletionItem(label) for label in dict.fromkeys(holding.label for holding in found)]
        return []


LABEL = _Label()
# This type only enables completion. Each command reports a bad path itself.
PATH = click.Path(readable=False)


def confirm(question: str) -> bool:
    try:
        return click.confirm(question, err=True)
    except click.Abort as abort:
        if isinstance(abort.__context__, KeyboardInterrupt):
            raise abort.__context__ from None
        if sys.stdin.isatty():
            return False
        click.echo(err=True)
        raise UsageError("there is nobody to ask, so nothing was changed", "Give --yes.") from None


def read_password(stdin: bool, is_new: bool = True) -> str:
    if stdin:
        return sys.stdin.buffer.readline(2**15).decode("utf-8-sig", "surrogateescape").rstrip("\r\n")
    if not sys.stdin.isatty():
        raise UsageError("there is no terminal to ask for the password", "Give --password-stdin.")
    return str(click.prompt("Password", hide_input=True, confirmation_prompt=is_new, err=True))


def tag_option(help_text: str) -> Callable[[F], F]:
    def parse(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
        tags: dict[str, str] = {}
        for tag in given:
            name, colon, value = (part.strip() for part in tag.partition(":"))
            if not colon:
                raise click.BadParameter(f"'{show(tag)}' is not NAME:VALUE")
            if tags.setdefault(name, value) != value:
                raise click.BadParameter(f"'{show(name)}' is given two values")
        return tags

    return click.option(
        "--tag", "-t", "tags", multiple=True, metavar="NAME:VALUE", callback=parse, help=help_text
    )


def queue_options(function: F) -> F:
    follow = click.option(
        "--follow", is_flag=True, help="Leave it to the workers, and wait until it has ended."
    )
    return click.option("--queue", is_flag=True, help="Leave it to the workers, and return.")(
        follow(function)
    )


version_option = click.option(
    "--version", type=click.IntRange(min=1), metavar="N", help="Use this version and not the newest."
)
exclude_option = click.option(
    "--exclude", multiple=True, metavar="GLOB", help="Leave out what matches, such as '*.tmp' or 'cache/'."
)
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask.")
group_option = click.option(
    "--group",
    "-g",
    help="Whose members may read it, if it is new. Default: your Unix group, or your only one.",
)

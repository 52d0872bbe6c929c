"""What all commands share: the open archive, common options and exit codes."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from functools import cached_property, wraps
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import click
from click.shell_completion import CompletionItem

from longhold.cli.exit_codes import EXIT_PARTIAL
from longhold.cli.output import Output
from longhold.cli.watchdog import WATCHDOG
from longhold.config.login import Login, in_force
from longhold.errors import LongholdError, UsageError
from longhold.util.advice import did_you_mean
from longhold.util.dates import parse_date
from longhold.util.fast_imports import importing
from longhold.util.names import show

if TYPE_CHECKING:
    from longhold import AnyArchive, Archive

F = TypeVar("F", bound=Callable[..., Any])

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
        self.is_read_only = False
        self.home = home
        self.config = config
        self.setting_overrides: dict[str, object] = {}  # Settings given as options, by their dotted keys.
        self.changes: list[str] = []  # What has taken effect so far, such as "the deletion was made".

    def fail(self, code: str, message: str, exit_code: int) -> int:
        """Print an error and return the exit code, which is "done in part" if a change has taken effect."""
        if self.changes:
            message = f"{' and '.join(self.changes)}, but the command then failed: {message}"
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
        with importing():
            from longhold.client import RemoteArchive  # It is slow to import.

        return self._context.with_resource(RemoteArchive(self.login))

    @property
    def local(self) -> "Archive":
        """Return the archive on this machine, for a command that cannot be sent to a server."""
        if self.login:
            raise UsageError(
                f"you are logged in to {self.login.url}, but this command cannot be sent to a server",
                "Run it on the server's machine, either after `longhold logout` or with --home DIR.",
            )
        return self.local_ignoring_login

    def note_similar_group(self, group: str | None) -> None:
        """Any text is a valid group for an admin, so a typing error would silently make a new group."""
        known = [usage.group for usage in self.archive.usage()] if group else []
        if group and group not in known and (suggestion := did_you_mean(group, known)):
            self.message(f"note: the group '{show(group)}' has no data in the archive yet. {suggestion}")

    def switch_to_read_only(self) -> None:
        self._may_fork, self.is_read_only = False, True
        self.archive = self._context.with_resource(self.local.read_only())

    @property
    def has_several_stores(self) -> bool:
        return len(self.archive.copies().stores) > 1

    @cached_property
    def local_ignoring_login(self) -> "Archive":
        with importing():  # A command that talks to a server must not load the catalog.
            from longhold.app import worker_process
            from longhold.archive.local import Archive

        archive = self._context.with_resource(
            Archive(self.home, self.config, settings=self.setting_overrides)
        )
        if self._may_fork:
            worker_process.fork_spares(archive.settings)
        return archive


def command(function: Callable[..., int | None]) -> click.Command:
    """Make a command that accepts --json, receives the `Invocation` first, and returns its exit code."""

    def set_json(context: click.Context, _: click.Parameter, value: bool) -> None:
        context.obj.as_json = WATCHDOG.is_json_pending = value

    new_command = click.command(click.pass_obj(function))
    help_text = "Print the result as one JSON object, for use in scripts."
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
    if context := click.get_current_context(silent=True):
        context.obj.release()  # The question needs the text that --quiet has held back.
    try:
        return click.confirm(question, err=True)
    except click.Abort as abort:
        if isinstance(abort.__context__, KeyboardInterrupt):
            raise abort.__context__ from None
        if sys.stdin.isatty():
            return False
        click.echo(err=True)
        raise UsageError(
            "this command asks for confirmation, but no answer could be read, so nothing was changed",
            "Add --yes to confirm without being asked.",
        ) from None


def read_password(stdin: bool, is_new: bool = True) -> str:
    if stdin:
        return sys.stdin.buffer.readline(2**15).decode("utf-8-sig", "surrogateescape").rstrip("\r\n")
    if not sys.stdin.isatty():
        raise UsageError(
            "longhold cannot ask for the password, because standard input is not a terminal",
            "Add --password-stdin to read the password from standard input.",
        )
    return str(click.prompt("Password", hide_input=True, confirmation_prompt=is_new, err=True))


def tag_option(help_text: str) -> Callable[[F], F]:
    def parse(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
        tags: dict[str, str] = {}
        for tag in given:
            name, colon, value = (part.strip() for part in tag.partition(":"))
            if not colon:
                raise click.BadParameter(f"'{show(tag)}' has no colon. Write a tag as NAME:VALUE.")
            if tags.setdefault(name, value) != value:
                raise click.BadParameter(f"The tag '{show(name)}' is given two different values.")
        return tags

    return click.option(
        "--tag", "-t", "tags", multiple=True, metavar="NAME:VALUE", callback=parse, help=help_text
    )


def queue_options(function: F) -> F:
    queue_help = "Let the workers of a running server (`longhold serve`) do the job, and do not wait for it."
    follow_help = "Like --queue, but wait until the job has ended."
    follow = click.option("--follow", is_flag=True, help=follow_help)
    return click.option("--queue", is_flag=True, help=queue_help)(follow(function))


class _Date(click.ParamType[date]):
    name = "date"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> date:
        return parse_date(value)


DATE = _Date()


def as_of_option(function: F) -> F:
    """Add --as-of to a command that has --version. The command gets only the number of the version."""

    @wraps(function)
    def with_version(run: Invocation, as_of: date | None, **options: Any) -> Any:
        if as_of:
            if not (label := options.get("label") or options.get("identifier")):
                raise click.UsageError("--as-of needs the LABEL of a holding.")
            if options["version"]:
                raise click.UsageError("--as-of and --version cannot be combined.")
            options["version"] = run.archive.version_at(label, as_of).number
        return function(run, **options)

    help_text = "Use the version that was the newest on DATE, such as 2026-04-03 or '2026-04-03 14:30'."
    return cast(F, click.option("--as-of", type=DATE, metavar="DATE", help=help_text)(with_version))


def version_option(function: F) -> F:
    help_text = "Use version N instead of the newest version."
    return click.option("--version", type=click.IntRange(min=1), metavar="N", help=help_text)(
        as_of_option(function)
    )


quiet_option = click.option(
    "--quiet",
    "-q",
    is_flag=True,
    expose_value=False,
    callback=lambda context, _, is_set: is_set and context.obj.hold(),
    help="Print nothing if everything was done. Otherwise, print the usual text to standard error.",
)
exclude_option = click.option(
    "--exclude",
    multiple=True,
    metavar="PATTERN",
    help="Leave out the files and folders that match PATTERN, such as '*.tmp' or 'cache/'. "
    "You can repeat this option. longhold does not remember it for later commands.",
)
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask for confirmation.")
group_option = click.option(
    "--group",
    "-g",
    metavar="GROUP",
    help="Let the members of GROUP read the new holding. The default is your Unix group, or on a server "
    "the only group of your account.",
)

"""The command line. Each command parses its arguments, calls the Python API and prints the result."""

from pathlib import Path

import click

from longhold.cli import completion  # noqa: F401  Importing it registers our bash completion with click.
from longhold.cli.base import Invocation, LazyCommands, MainGroup

# `main` passes this as the context object. A program that only embeds the command line must not be forked.
OWN_PROCESS = "own process"

# The module of each command, in the order that the help lists them.
_COMMANDS = {
    "put": "nearline",
    "get": "nearline",
    "ls": "holdings",
    "find": "holdings",
    "diff": "nearline",
    "meta": "holdings",
    "export": "export",
    "login": "login",
    "logout": "login",
    "rm": "deletion",
    "undelete": "deletion",
    "retain": "deletion",
    "usage": "deletion",
    "quota": "deletion",
    "deposit": "deposit",
    "retrieve": "deposit",
    "search": "deposit",
    "asset": "deposit",
    "types": "registries",
    "schemas": "registries",
    "status": "jobs",
    "retry": "jobs",
    "cancel": "jobs",
    "notify": "jobs",
    "verify": "integrity",
    "report": "integrity",
    "events": "integrity",
    "migrate": "tiering",
    "evict": "tiering",
    "stage": "tiering",
    "pin": "tiering",
    "purge": "deletion",
    "rebuild": "recovery",
    "serve": "server",
    "user": "accounts",
    "token": "accounts",
    "audit": "accounts",
    "nlds-config": "accounts",
    "run": "server",
    "workers": "server",
    "health": "diagnostics",
    "stats": "diagnostics",
    "pause": "server",
    "resume": "server",
    "config": "diagnostics",
    "doctor": "diagnostics",
    "catalog": "recovery",
    "completion": "completion",
    "demo": "demo",
}


@click.group(
    cls=MainGroup,
    commands=LazyCommands(_COMMANDS),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option(
    "--home",
    type=click.Path(path_type=Path, readable=False),
    metavar="DIR",
    help="The archive's folder. Default: $LONGHOLD_HOME, else ~/.local/share/longhold.",
)
@click.option(
    "--config",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="The settings, or an NLDS server_config. Default: $LONGHOLD_CONFIG, else longhold.toml in the home.",
)
@click.version_option(package_name="longhold")
@click.pass_context
def cli(context: click.Context, home: Path | None, config: Path | None) -> None:
    """Keep the only copy of your data safe, and get any of it back.

    \b
      longhold put photos                archive a folder
      longhold diff photos photos        may I delete it from disk?
      longhold get photos --target out   bring it back
      longhold deposit thesis.zip        check a package and archive it
      longhold serve                     do all that for others, over HTTP
      longhold login URL                 use another machine's archive

    Exit codes: 0 all done, 1 failed, 2 wrong usage, 3 done in part.
    """
    context.obj = Invocation(context, home, config, may_fork=context.obj == OWN_PROCESS)

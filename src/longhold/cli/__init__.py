"""The command line. Each command parses its arguments, calls the Python API and prints the result."""

from pathlib import Path

import click

from longhold.cli.main_group import MainGroup
from longhold.util.fast_imports import importing

# `main` passes this as the context object. A program that only embeds the command line must not be forked.
OWN_PROCESS = "own process"

# The commands as the help lists them, each with its module.
COMMAND_GROUPS = {
    "Archive and restore files": {
        "put": "put",
        "get": "get",
        "ls": "holdings",
        "find": "holdings",
        "diff": "diff",
        "free": "freeing",
        "meta": "holdings",
        "rm": "deletion",
        "undelete": "deletion",
        "export": "export",
        "mount": "mount",
    },
    "Describe and search": {"describe": "descriptions", "search": "descriptions"},
    "Work with versions": {
        "cat": "versions",
        "changes": "versions",
        "history": "versions",
        "prune": "pruning",
    },
    "Share and hand over": {
        "share": "sharing",
        "unshare": "sharing",
        "embargo": "sharing",
        "handover": "sharing",
    },
    "Use a server": {"login": "login", "logout": "login", "usage": "deletion"},
    "Deposit and retrieve packages": {
        "deposit": "deposit",
        "retrieve": "deposit",
        "asset": "deposit",
        "retain": "deletion",
        "types": "registries",
        "schemas": "registries",
    },
    "Follow jobs": {"status": "jobs", "retry": "jobs", "cancel": "jobs", "notify": "jobs"},
    "Check and repair the archive": {
        "verify": "integrity",
        "identify": "later_checks",
        "scan": "later_checks",
        "report": "integrity",
        "events": "integrity",
        "rebuild": "recovery",
        "catalog": "recovery",
    },
    "Manage stores and copies": {
        "store": "stores",
        "migrate": "tiering",
        "evict": "tiering",
        "import-nlds": "nlds_import",
        "stage": "tiering",
        "pin": "tiering",
        "purge": "deletion",
    },
    "Run a server": {
        "serve": "server",
        "run": "server",
        "workers": "server",
        "health": "diagnostics",
        "stats": "diagnostics",
        "pause": "server",
        "resume": "server",
    },
    "Manage accounts": {
        "user": "users",
        "token": "tokens",
        "quota": "deletion",
        "audit": "audit",
        "nlds-config": "tokens",
    },
    "Set up": {"demo": "demo", "config": "diagnostics", "doctor": "diagnostics", "completion": "completion"},
}


@click.group(
    cls=MainGroup,
    groups=COMMAND_GROUPS,
    epilog="The exit code is 0 if everything was done, 1 if the command failed or found a problem, 2 if the "
    "command line or the settings are wrong, and 3 if only a part was done.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option(
    "--home",
    type=click.Path(path_type=Path, readable=False),
    metavar="DIR",
    help="Use the archive whose home folder is DIR. The default is $LONGHOLD_HOME, or else "
    "~/.local/share/longhold. The first put creates the folder.",
)
@click.option(
    "--config",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="Read the settings from FILE, which may also be the server_config file of NLDS. The default is "
    "$LONGHOLD_CONFIG, or else longhold.toml in the home folder.",
)
@click.version_option(package_name="longhold")
@click.pass_context
def cli(context: click.Context, home: Path | None, config: Path | None) -> None:
    """Keep the only copy of your data safe, and get any of it back.

    longhold keeps files in holdings. A holding is a collection of files with a name, called its label,
    and with numbered versions. To learn about a command, add --help after its name.

    \b
    Examples:
      longhold put photos               # Archive the folder photos.
      longhold free photos ~/photos     # Delete what is safely archived.
      longhold get photos --target out  # Restore it into the folder out.
      longhold deposit thesis.zip       # Check a package and archive it.
    """
    with importing():  # The list of commands is printed without this.
        from longhold.cli.base import Invocation

    context.obj = Invocation(context, home, config, may_fork=context.obj == OWN_PROCESS)

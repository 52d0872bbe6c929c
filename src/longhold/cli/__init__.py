"""The command line. Each command parses its arguments, calls the Python API and prints the result."""

from pathlib import Path

import click

from longhold.cli import completion  # noqa: F401  Importing it registers our bash completion with click.
from longhold.cli.base import Invocation, LazyCommands, MainGroup

# `main` passes this as the context object. A program that only embeds the command line must not be forked.
OWN_PROCESS = "own process"

# The module of each command, in the order that the help lists them.
_COMMANDS = {
    "put": "put_get_diff",
    "get": "put_get_diff",
    "ls": "ls_find_meta",
    "find": "ls_find_meta",
    "diff": "put_get_diff",
    "meta": "ls_find_meta",
    "export": "export",
    "login": "login",
    "logout": "login",
    "rm": "rm_retain_quota",
    "undelete": "rm_retain_quota",
    "retain": "rm_retain_quota",
    "usage": "rm_retain_quota",
    "quota": "rm_retain_quota",
    "deposit": "deposit_retrieve_search",
    "retrieve": "deposit_retrieve_search",
    "search": "deposit_retrieve_search",
    "asset": "deposit_retrieve_search",
    "types": "types_schemas",
    "schemas": "types_schemas",
    "status": "status_retry_cancel",
    "retry": "status_retry_cancel",
    "cancel": "status_retry_cancel",
    "notify": "status_retry_cancel",
    "verify": "verify_report_events",
    "report": "verify_report_events",
    "events": "verify_report_events",
    "migrate": "migrate_evict_stage",
    "evict": "migrate_evict_stage",
    "stage": "migrate_evict_stage",
    "pin": "migrate_evict_stage",
    "purge": "rm_retain_quota",
    "rebuild": "catalog_rebuild",
    "serve": "serve_run_pause",
    "user": "accounts",
    "token": "accounts",
    "audit": "accounts",
    "nlds-config": "accounts",
    "run": "serve_run_pause",
    "workers": "serve_run_pause",
    "health": "config_doctor_health",
    "stats": "config_doctor_health",
    "pause": "serve_run_pause",
    "resume": "serve_run_pause",
    "config": "config_doctor_health",
    "doctor": "config_doctor_health",
    "catalog": "catalog_rebuild",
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

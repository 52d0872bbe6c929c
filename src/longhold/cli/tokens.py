"""The commands `token` and `nlds-config`."""

from typing import Any

import click

from longhold.cli.base import PATH, Invocation, command
from longhold.cli.output import format_time
from longhold.model import as_json
from longhold.util.names import show


@click.group()
def token() -> None:
    """Create, list and revoke API tokens.

    A token is a secret text with which a script signs in to the server instead of using a password.

    \b
    Examples:
      longhold token add ada --name backup
      longhold token ls
    """


@command
@click.argument("account", metavar="USER")
@click.option(
    "--name",
    default="Name the token, to remind you what it is for. The default is 'API token'.",
    help="What it is for.",
)
@click.option(
    "--days",
    type=int,
    metavar="N",
    help="Let the token expire after N days. By default, it works until it is revoked.",
)
def add_token(run: Invocation, account: str, name: str, days: int | None) -> None:
    """Create an API token for an account and print it.

    USER is the account's name. The token has all the permissions of that account. It is printed only once,
    so save it in a safe place.

    \b
    Examples:
      longhold token add grace --name backup --days 365
    """
    new_token, secret = run.archive.tokens.add(account, name, days)
    if run.as_json:
        run.json(**as_json.plain(new_token), secret=secret)
    else:
        run.message(
            "Save this token now, because it cannot be shown again. To revoke it, run "
            f"`longhold token rm {new_token.id}`."
        )
        run.line(secret)


@command
@click.argument("account", required=False, metavar="[USER]")
def list_tokens(run: Invocation, account: str | None) -> None:
    """List the tokens that are still valid.

    With USER, the command lists only that account's tokens. Without USER, an admin sees the tokens of all
    accounts, and other users see their own. The secret text of a token is never shown.

    \b
    Examples:
      longhold token ls
      longhold token ls grace
    """
    tokens = run.archive.tokens.all(account)
    if run.as_json:
        run.json(tokens=map(as_json.plain, tokens))
        return
    rows = (
        (
            str(t.id),
            t.account,
            t.kind,
            t.name,
            *(format_time(at) if at else "never" for at in (t.used, t.expires)),
        )
        for t in tokens
    )
    if not run.table(("ID", "USER", "KIND", "NAME", "LAST USED", "EXPIRES"), rows, right=("ID",)):
        run.message("There are no valid tokens. To create one, run `longhold token add USER`.")


@command
@click.argument("token_id", type=int, metavar="ID")
def revoke_token(run: Invocation, token_id: int) -> None:
    """Revoke a token, so that it stops working at once.

    ID is the token's number, which `longhold token ls` shows.

    \b
    Examples:
      longhold token rm 3
    """
    revoked = run.archive.tokens.remove(token_id)
    run.json(**as_json.plain(revoked)) if run.as_json else run.line(
        f"Revoked token {revoked.id} of {revoked.account}."
    )


@command
@click.argument("account", metavar="USER")
@click.option(
    "--group",
    "-g",
    help=(
        "Make this the client's default group. The option is required if the account has several groups. "
        "The default is the account's only group."
    ),
)
@click.option(
    "--url",
    help=(
        "Tell the client to reach the server at this URL. The default is the setting web.url or, if that "
        "is not set, web.host and web.port."
    ),
)
@click.option(
    "--dir",
    "folder",
    type=PATH,
    required=True,
    metavar="DIR",
    help=(
        "Write the files into this folder: the user's home folder, or a folder that you pass on to the user."
    ),
)
@click.option(
    "--overwrite",
    is_flag=True,
    help="Replace the two files if they already exist. By default, the command stops with an error.",
)
def nlds_config(run: Invocation, account: str, folder: str, **options: Any) -> None:
    """Write the files that an NLDS client needs to connect.

    NLDS is the Near-line Data Store, whose `nlds` command also works with a longhold server. This command
    writes the client's configuration file (.nlds-config) and a token file for the account USER. Run it on
    the server's machine. The client expects both files in the user's home folder.

    \b
    Examples:
      longhold nlds-config grace --group climate --url https://archive.example.org --dir /home/grace
    """
    paths = list(map(show, run.local.nlds_config(account, folder, **options)))
    if run.as_json:
        run.json(config=paths[0], token=paths[1])
    else:
        run.line(
            f"Wrote {' and '.join(paths)}. The NLDS client expects both files in the user's home folder."
        )


for _name, _command in (("add", add_token), ("ls", list_tokens), ("rm", revoke_token)):
    token.add_command(_command, _name)

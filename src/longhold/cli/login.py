"""The commands `login` and `logout`."""

import os
import sys
from contextlib import suppress

import click

from longhold.cli.base import Invocation, command, read_password
from longhold.client import RemoteArchive, signing_in
from longhold.config.login import Login, checked_url, file_of_login, is_in_the_clear, saved
from longhold.errors import LongholdError, NotFound, SettingsError, UsageError
from longhold.model import Account, as_json
from longhold.nearline.arguments import current_user

# These variables override a saved login.
_OVERRIDING_VARIABLES = ("LONGHOLD_URL", "LONGHOLD_HOME", "LONGHOLD_CONFIG")


@command
@click.argument("url", required=False)
@click.option(
    "--user",
    "-u",
    metavar="NAME",
    help=(
        "Sign in as this account. By default, the command asks for the name and suggests your user name on "
        "this machine."
    ),
)
@click.option(
    "--password-stdin", is_flag=True, help="Read the password from standard input instead of asking for it."
)
@click.option(
    "--token-stdin",
    is_flag=True,
    help=(
        "Read an API token from standard input, and sign in with it. You can create a token on the "
        "server's web pages. By default, you sign in with a password."
    ),
)
@click.option(
    "--ca-file",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True),
    help="Trust the certificates in this file. By default, the system's certificates are trusted.",
)
@click.option(
    "--allow-http",
    is_flag=True,
    help="Allow an unencrypted http:// connection to another machine. By default, this is refused.",
)
def login(
    run: Invocation,
    url: str | None,
    user: str | None,
    password_stdin: bool,
    token_stdin: bool,
    ca_file: str | None,
    allow_http: bool,
) -> None:
    """Sign in to a longhold server and use its archive.

    URL is the server's address. After you sign in, commands work on the server's archive, and put and get
    transfer the files between this machine and the server. longhold saves a token on this machine, and
    does not save your password.

    Without URL, the command shows which server and account you are using. To run a single command on an
    archive on this machine, add the option --home before the command's name.

    \b
    Examples:
      longhold login https://archive.example.org --user ada
      longhold login
    """
    if url is None:
        if not run.login and (saved_login := saved()):
            raise NotFound(
                f"your login to {saved_login.url} is not used, because --home, --config, LONGHOLD_HOME or "
                "LONGHOLD_CONFIG selects an archive on this machine"
            )
        if not run.login:
            raise NotFound(
                "you are not logged in, so commands use the archive on this machine",
                "To use a server, run `longhold login URL`.",
            )
        with RemoteArchive(run.login) as archive:
            _print_login(run, archive.place, archive.account)
        return
    url = checked_url(url)
    if is_in_the_clear(url) and not allow_http:
        raise UsageError(
            f"your password or token would be sent to {url} unencrypted",
            "Use an https:// URL, or add the option --allow-http to accept the risk.",
        )
    if token_stdin:
        new = Login(url, read_password(stdin=True).strip(), ca_file)
    else:
        if user is None and sys.stdin.isatty() and not password_stdin:
            user = click.prompt("Account", current_user(), err=True)
        password = read_password(password_stdin, is_new=False)
        new = signing_in.with_password(url, user or current_user(), password, ca_file)
    with RemoteArchive(new) as archive:
        account = archive.account
    with suppress(LongholdError):
        if (old := saved()) and old.token != new.token:
            signing_in.revoke(old)
    signing_in.save(new)
    _print_login(run, url, account)
    for name in filter(os.environ.get, _OVERRIDING_VARIABLES):
        run.message(
            f"The environment variable {name} is set and overrides this login. Unset it to use the login."
        )


@command
def logout(run: Invocation) -> None:
    """Sign out of the server and use the local archive again.

    The command revokes the token that `longhold login` saved, and removes it from this machine.

    \b
    Examples:
      longhold logout
    """
    old = None
    try:
        with suppress(SettingsError):
            old = saved()
        if old:
            signing_in.revoke(old)
    except LongholdError as error:
        run.message(
            "The server could not revoke your token. Revoke it on the server's web pages. The cause was: "
            f"{error}"
        )
    file_of_login().unlink(missing_ok=True)
    if run.as_json:
        run.json(url=old.url if old else None)
    else:
        run.line(f"Logged out of {old.url}." if old else "You were not logged in.")


def _print_login(run: Invocation, url: str, account: Account) -> None:
    if run.as_json:
        run.json(url=url, account=as_json.plain(account))
    else:
        run.line(
            f"Logged in to {url} as {account.name}. Commands use this server until you run `longhold logout`."
        )

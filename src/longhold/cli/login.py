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
@click.option("--user", "-u", metavar="NAME", help="The account. It asks, and suggests your login name.")
@click.option("--password-stdin", is_flag=True, help="Read the password from standard input.")
@click.option(
    "--token-stdin", is_flag=True, help="Read a token from there instead, such as one from the web UI."
)
@click.option(
    "--ca-file",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True),
    help="Trust these certificates, and not the system's.",
)
@click.option("--allow-http", is_flag=True, help="Allow plain HTTP to another machine.")
def login(
    run: Invocation,
    url: str | None,
    user: str | None,
    password_stdin: bool,
    token_stdin: bool,
    ca_file: str | None,
    allow_http: bool,
) -> None:
    """Use a server's archive from now on, or show which.

    The same commands then work there, and put and get carry the files over HTTP. A token is saved, and not
    the password. With --home a command still uses an archive on this machine.

    \b
      longhold login https://archive.example.org --user ada
    """
    if url is None:
        if not run.login and (saved_login := saved()):
            raise NotFound(f"--home, --config or their variables win over your login to {saved_login.url}")
        if not run.login:
            raise NotFound("you are not logged in, so commands use this machine's archive")
        with RemoteArchive(run.login) as archive:
            _print_login(run, archive.place, archive.account)
        return
    url = checked_url(url)
    if is_in_the_clear(url) and not allow_http:
        raise UsageError(f"{url} would get your password in the clear", "Use https://, or give --allow-http.")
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
        run.message(f"{name} is set, and wins over this login.")


@command
def logout(run: Invocation) -> None:
    """Revoke the login's token, and use this machine's archive again."""
    old = None
    try:
        with suppress(SettingsError):
            old = saved()
        if old:
            signing_in.revoke(old)
    except LongholdError as error:
        run.message(f"The token was not revoked, so do that in the web UI: {error}")
    file_of_login().unlink(missing_ok=True)
    if run.as_json:
        run.json(url=old.url if old else None)
    else:
        run.line(f"Logged out of {old.url}." if old else "You were not logged in.")


def _print_login(run: Invocation, url: str, account: Account) -> None:
    if run.as_json:
        run.json(url=url, account=as_json.plain(account))
    else:
        run.line(f"Logged in to {url} as {account.name}. Commands go there until `longhold logout`.")

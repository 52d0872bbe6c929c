"""The commands `user`, `token`, `audit` and `nlds-config`."""

import shlex
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, get_args

import click

from longhold.accounts.authenticators import configured
from longhold.cli.base import PATH, F, Invocation, command, confirm, read_password
from longhold.cli.output import format_time
from longhold.model import Account, Permission, SignIn, as_json
from longhold.util.names import show
from longhold.util.units import count

_RECENT = 50


@click.group()
def user() -> None:
    """Manage the server's accounts."""


@click.group()
def token() -> None:
    """Manage API tokens."""


def _account_options(is_new: bool) -> Callable[[F], F]:
    options = [
        click.option(
            "--permission",
            "-p",
            "permissions",
            type=click.Choice(get_args(Permission)),
            multiple=True,
            required=is_new,
            help="May be repeated. api_restricted may not delete; monitor sees only the dashboard.",
        ),
        click.option(
            "--group", "-g", "groups", multiple=True, help="It reads this group's holdings. May be repeated."
        ),
        click.option(
            "--manages", multiple=True, metavar="GROUP", help="It also changes this group's holdings."
        ),
        click.option("--sign-in", type=click.Choice(get_args(SignIn)), help="Who knows it. Default: local."),
        click.option(
            "--system-user", metavar="USER", help="Whose rights its puts and gets have. Default: NAME."
        ),
        click.option("--email", metavar="ADDRESS", help="Where it is told of its jobs."),
        click.option("--notify/--no-notify", default=None, help="Mail it when one of its long jobs ends."),
        click.option("--password-stdin", is_flag=True, help="Read the password from standard input."),
    ]

    def decorate(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


@command
@click.argument("name")
@_account_options(is_new=True)
@click.option("--no-password", is_flag=True, help="It signs in with tokens only.")
def add_user(run: Invocation, name: str, password_stdin: bool, no_password: bool, **fields: Any) -> None:
    """Add an account. It asks for the password.

    With no --group, the account gets a group of its own name.

    \b
      longhold user add ada --permission admin
      longhold user add grace --permission api --group climate --sign-in ldap
    """
    fields |= {"sign_in": fields["sign_in"] or "local", "notify": bool(fields["notify"])}
    needs_password = password_stdin or (fields["sign_in"] == "local" and not no_password)
    password = read_password(password_stdin) if needs_password else None
    _print_account(run, run.archive.users.add(name, password=password, **fields))


@command
@click.argument("name")
@_account_options(is_new=False)
@click.option("--manages-none", is_flag=True, help="It manages no group.")
@click.option("--password", "ask_password", is_flag=True, help="Ask for a new password.")
@click.option(
    "--disable/--enable",
    "disabled",
    default=None,
    help="Disabling stops all sign-ins, and ends the account's sessions and tokens for good.",
)
@click.option("--revoke-tokens", is_flag=True, help="Revoke all its tokens. A new password alone keeps them.")
def change_user(
    run: Invocation,
    name: str,
    password_stdin: bool,
    ask_password: bool,
    manages_none: bool,
    revoke_tokens: bool,
    **fields: Any,
) -> None:
    """Change an account.

    Permissions or groups that are given replace all that it had. What is left out stays.
    """
    updates: dict[str, Any] = {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in fields.items()
        if value not in (None, ())
    }
    updates |= {"manages": []} if manages_none else {}
    if not (updates or password_stdin or ask_password or revoke_tokens):
        raise click.UsageError("say what to change")
    before = run.archive.users.get(name)
    password = read_password(password_stdin) if password_stdin or ask_password else None
    # Count the tokens first, because a new password may end this command's own sign-in.
    keeps_tokens = (
        password is not None
        and not revoke_tokens
        and updates.get("disabled", before.disabled) == before.disabled
    )
    kept_tokens = sum(token.kind == "api" for token in run.archive.tokens.all(name)) if keeps_tokens else 0
    if kept_tokens and not password_stdin:
        revoke_tokens = confirm(f"Also revoke {count(kept_tokens, 'API token')} of {name}?")
    updates |= {"revoke_tokens": True} if revoke_tokens else {}
    _print_account(run, run.archive.users.change(name, password=password, **updates))
    if kept_tokens and not revoke_tokens:
        run.message(
            f"The new password has not revoked {count(kept_tokens, 'API token')} of {name}. "
            f"To revoke them all, run `longhold user set {shlex.quote(name)} --revoke-tokens`."
        )


@command
def list_users(run: Invocation) -> None:
    """List the accounts and their groups."""
    accounts = run.archive.users.all()
    if run.as_json:
        run.json(users=map(as_json.plain, accounts))
    elif not _print_accounts(run, accounts):
        run.message("There is no account. `longhold user add NAME --permission admin` makes the first.")


@command
@click.argument("name")
def remove_user(run: Invocation, name: str) -> None:
    """Remove an account and its tokens.

    Its holdings stay, and belong to whoever gets the name next. `user set NAME --disable` keeps it taken.
    """
    run.archive.users.remove(name)
    run.json(name=name) if run.as_json else run.line(f"Removed the account {name}. Its holdings stay.")


@command
@click.argument("account", metavar="USER")
@click.option("--name", default="API token", help="What it is for.")
@click.option("--days", type=int, metavar="N", help="How long it lasts. Default: until it is revoked.")
def add_token(run: Invocation, account: str, name: str, days: int | None) -> None:
    """Make a token with all the account's rights, and print it."""
    new_token, secret = run.archive.tokens.add(account, name, days)
    if run.as_json:
        run.json(**as_json.plain(new_token), secret=secret)
    else:
        run.message(f"It is not shown again. `longhold token rm {new_token.id}` revokes it.")
        run.line(secret)


@command
@click.argument("account", required=False, metavar="[USER]")
def list_tokens(run: Invocation, account: str | None) -> None:
    """List the tokens that are in force."""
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
        run.message("There is no token.")


@command
@click.argument("token_id", type=int, metavar="ID")
def revoke_token(run: Invocation, token_id: int) -> None:
    """Revoke a token."""
    revoked = run.archive.tokens.remove(token_id)
    run.json(**as_json.plain(revoked)) if run.as_json else run.line(
        f"Revoked token {revoked.id} of {revoked.account}."
    )


@command
@click.option("--user", "actor", help="Only what this user did.")
@click.option("--event", help="Only this kind, such as sign_in_failed.")
@click.option("--all", "show_all", is_flag=True, help=f"Not only the last {_RECENT}.")
def audit(run: Invocation, actor: str | None, event: str | None, show_all: bool) -> None:
    """Show sign-ins, changes and deletions, newest first."""
    lines = islice(run.archive.audit(actor=actor, event=event), None if show_all else _RECENT)
    if run.as_json:
        run.json(lines=map(as_json.plain, lines))
        return
    rows = (
        (
            f"{line.time.astimezone():%Y-%m-%d %H:%M:%S}",
            line.actor,
            line.address or "command",
            line.event,
            line.subject,
            line.detail,
        )
        for line in lines
    )
    if not run.table(("TIME", "USER", "FROM", "EVENT", "SUBJECT", "DETAIL"), rows):
        run.message("Nothing is logged.")


@command
@click.argument("account", metavar="USER")
@click.option("--group", "-g", help="The client's default group. Needed if the account has several.")
@click.option(
    "--url", help="The server, as the client reaches it. Default: web.url, else web.host and web.port."
)
@click.option(
    "--dir",
    "folder",
    type=PATH,
    required=True,
    metavar="DIR",
    help="The user's home, or a folder to hand over.",
)
@click.option("--overwrite", is_flag=True, help="Replace the files if they are there.")
def nlds_config(run: Invocation, account: str, folder: str, **options: Any) -> None:
    """Write a ready .nlds-config and token for NLDS's client.

    \b
      longhold nlds-config grace --group climate --url https://archive.example.org --dir ~grace
    """
    paths = list(map(show, run.local.nlds_config(account, folder, **options)))
    if run.as_json:
        run.json(config=paths[0], token=paths[1])
    else:
        run.line(f"Wrote {' and '.join(paths)}. The client looks for both in $HOME.")


def _print_account(run: Invocation, account: Account) -> None:
    run.json(**as_json.plain(account)) if run.as_json else _print_accounts(run, [account])
    if not run.login and account.sign_in not in {method.kind for method in configured(run.local.settings)}:
        run.message(f"[{account.sign_in}] is not set here, so nobody can sign in that way.")


def _print_accounts(run: Invocation, accounts: Iterable[Account]) -> bool:
    rows = (
        (
            account.name,
            ", ".join(account.permissions),
            ", ".join(
                f"{group} (manager)" if group in account.manages else group for group in account.groups
            ),
            "disabled" if account.disabled else account.sign_in,
            account.system_user,
        )
        for account in accounts
    )
    return run.table(("NAME", "PERMISSIONS", "GROUPS", "SIGN-IN", "SYSTEM USER"), rows)


for _name, _command in (("add", add_user), ("set", change_user), ("ls", list_users), ("rm", remove_user)):
    user.add_command(_command, _name)
for _name, _command in (("add", add_token), ("ls", list_tokens), ("rm", revoke_token)):
    token.add_command(_command, _name)

"""The command `user`."""

import shlex
from collections.abc import Callable, Iterable
from typing import Any, get_args

import click

from longhold.accounts.authenticators import configured
from longhold.cli.base import F, Invocation, command, confirm, read_password
from longhold.cli.choice import SuggestingChoice
from longhold.errors import RecordNotStored
from longhold.model import Account, Permission, SignIn, as_json
from longhold.util.advice import did_you_mean
from longhold.util.names import show
from longhold.util.units import count


@click.group()
def user() -> None:
    """Create, change, list and remove the server's accounts.

    People and programs need an account to use the web pages, the HTTP API or `longhold login`. Commands
    that open the archive's home folder directly need no account.

    \b
    Examples:
      longhold user add ada --permission admin
      longhold user ls
    """


def _account_options(is_new: bool) -> Callable[[F], F]:
    def default(for_new_account: str) -> str:
        return f"The default is {for_new_account if is_new else 'no change'}."

    options = [
        click.option(
            "--permission",
            "-p",
            "permissions",
            type=SuggestingChoice(get_args(Permission)),
            multiple=True,
            required=is_new,
            help="Give the account this permission. You can repeat this option."
            + ("" if is_new else " The default is no change."),
        ),
        click.option(
            "--group",
            "-g",
            "groups",
            multiple=True,
            help=(
                "Make the account a member of this group, so that it can read the group's holdings. You "
                "can repeat this option. "
            )
            + default("one group with the account's name"),
        ),
        click.option(
            "--manages",
            multiple=True,
            metavar="GROUP",
            help=(
                "Make the account a manager of this group, so that it can also change the group's "
                "holdings. You can repeat this option. "
            )
            + default("none"),
        ),
        click.option(
            "--sign-in",
            type=SuggestingChoice(get_args(SignIn)),
            help="Choose where the password is checked: local means by longhold itself. " + default("local"),
        ),
        click.option(
            "--system-user",
            metavar="USER",
            help=(
                "Apply this Unix user's file permissions when the account puts or gets files on the "
                "server's own disks. "
            )
            + default("the account's name"),
        ),
        click.option(
            "--email",
            metavar="ADDRESS",
            help="Send mail about the account's jobs to this address. " + default("no address"),
        ),
        click.option(
            "--notify/--no-notify",
            default=None,
            help="Choose whether the account gets a mail when one of its long jobs ends. "
            + default("no mail"),
        ),
        click.option(
            "--password-stdin",
            is_flag=True,
            help="Read the password from standard input instead of asking for it.",
        ),
    ]

    def decorate(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


@command
@click.argument("name")
@_account_options(is_new=True)
@click.option(
    "--no-password",
    is_flag=True,
    help=(
        "Create the account without a password, so that it can sign in only with tokens. By default, the "
        "command asks for a password."
    ),
)
def add_user(run: Invocation, name: str, password_stdin: bool, no_password: bool, **fields: Any) -> None:
    """Create an account on the server.

    NAME is the name with which the user signs in. For an account with local sign-in, the command asks for
    a password.

    \b
    The permissions are:
      admin           Can do everything, in every group.
      api             Can put, get, deposit, retrieve, search, tag and delete.
      api_restricted  Can do the same as api, but cannot delete.
      monitor         Can see the dashboard and the metrics, but no holdings.

    Members of a group can read each other's holdings. You do not need to create a group first: it exists
    as soon as an account is in it.

    \b
    Examples:
      longhold user add ada --permission admin
      longhold user add grace --permission api --group climate --sign-in ldap
    """
    fields |= {"sign_in": fields["sign_in"] or "local", "notify": bool(fields["notify"])}
    needs_password = password_stdin or (fields["sign_in"] == "local" and not no_password)
    password = read_password(password_stdin) if needs_password else None
    notes = _notes_on_new_groups(run, name, [*fields["groups"], *fields["manages"]])
    _print_account(run, run.archive.users.add(name, password=password, **fields))
    for note in notes:
        run.message(note)


@command
@click.argument("name")
@_account_options(is_new=False)
@click.option(
    "--manages-none",
    is_flag=True,
    help="Stop the account from managing any group. By default, it keeps the groups that it manages.",
)
@click.option(
    "--password",
    "ask_password",
    is_flag=True,
    help="Ask for a new password. By default, the password stays the same.",
)
@click.option(
    "--disable/--enable",
    "disabled",
    default=None,
    help=(
        "Disable or enable the account. A disabled account cannot sign in. Its sessions and tokens end, "
        "and enabling the account does not restore them. The default is no change."
    ),
)
@click.option(
    "--revoke-tokens",
    is_flag=True,
    help=(
        "Revoke all the account's tokens. By default, API tokens keep working, even after a change of "
        "password."
    ),
)
def change_user(
    run: Invocation,
    name: str,
    password_stdin: bool,
    ask_password: bool,
    manages_none: bool,
    revoke_tokens: bool,
    **fields: Any,
) -> None:
    """Change an account's password, permissions or other details.

    NAME is the account to change. Anything that you do not specify stays the same. The options
    --permission, --group and --manages each replace the account's whole list, so repeat the values that
    you want to keep.

    \b
    The permissions are:
      admin           Can do everything, in every group.
      api             Can put, get, deposit, retrieve, search, tag and delete.
      api_restricted  Can do the same as api, but cannot delete.
      monitor         Can see the dashboard and the metrics, but no holdings.

    \b
    Examples:
      longhold user set grace --group climate --group ocean
      longhold user set grace --password
    """
    updates: dict[str, Any] = {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in fields.items()
        if value not in (None, ())
    }
    updates |= {"manages": []} if manages_none else {}
    if not (updates or password_stdin or ask_password or revoke_tokens):
        raise click.UsageError(
            "no change was specified. Add at least one option, such as --group or --password."
        )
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
    notes = _notes_on_new_groups(run, name, [*fields["groups"], *fields["manages"]])
    _print_account(run, run.archive.users.change(name, password=password, **updates))
    for note in notes:
        run.message(note)
    if kept_tokens and not revoke_tokens:
        run.message(
            f"The new password has not revoked {count(kept_tokens, 'API token')} of {name}. "
            f"To revoke them all, run `longhold user set {shlex.quote(name)} --revoke-tokens`."
        )


@command
def list_users(run: Invocation) -> None:
    """List the accounts with their permissions and groups.

    SIGN-IN shows where the account's password is checked, or that the account is disabled. SYSTEM USER is
    the Unix user whose file permissions apply when the account puts or gets files on the server's own
    disks.

    \b
    Examples:
      longhold user ls
    """
    accounts = run.archive.users.all()
    if run.as_json:
        run.json(users=map(as_json.plain, accounts))
    elif not _print_accounts(run, accounts):
        run.archive.usage()  # This raises if the accounts are missing because the catalog is lost.
        run.message(
            "There are no accounts yet. To create the first one, run "
            "`longhold user add NAME --permission admin`."
        )


@command
@click.argument("name")
def remove_user(run: Invocation, name: str) -> None:
    """Remove an account and its tokens.

    NAME is the account to remove. It must not own any holdings: hand them over first with `longhold
    handover`, or disable the account instead with `longhold user set NAME --disable`. The grants to the
    account, and the links that it has made, are ended.

    \b
    Examples:
      longhold user rm grace
    """
    try:
        run.archive.users.remove(name)
    except RecordNotStored:  # No store has the end of its grants yet.
        run.changes.append("the account was removed")
        raise
    run.json(name=name) if run.as_json else run.line(
        f"Removed the account {name} and its tokens. Its holdings remain in the archive."
    )


def _notes_on_new_groups(run: Invocation, name: str, groups: list[str]) -> list[str]:
    """Return a note for each group that has no member yet and looks like a misspelling of one that has."""
    known = {group for account in run.archive.users.all() for group in account.groups} if groups else set()
    return [
        f"Note: the group '{show(group)}' is new. {suggestion} "
        f"You can correct the account's groups with `longhold user set {shlex.quote(name)}`."
        for group in dict.fromkeys(groups)
        if group not in known and (suggestion := did_you_mean(group, sorted(known)))
    ]


def _print_account(run: Invocation, account: Account) -> None:
    run.json(**as_json.plain(account)) if run.as_json else _print_accounts(run, [account])
    if not run.login and account.sign_in not in {method.kind for method in configured(run.local.settings)}:
        run.message(
            f"This account cannot sign in through {account.sign_in} yet, because the settings have no "
            f"[{account.sign_in}] section."
        )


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

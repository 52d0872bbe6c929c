"""The commands `user`, `token`, `audit` and `nlds-config`."""

import shlex
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, get_args

import click

from longhold.accounts.authenticators import configured
from longhold.cli.base import PATH, F, Invocation, command, confirm, read_password
from longhold.cli.choice import SuggestingChoice
from longhold.cli.output import format_time
from longhold.model import PAUSE_REASONS, Account, Permission, SignIn, as_json
from longhold.util.advice import did_you_mean
from longhold.util.names import show
from longhold.util.units import count

_RECENT = 50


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


@click.group()
def token() -> None:
    """Create, list and revoke API tokens.

    A token is a secret text with which a script signs in to the server instead of using a password.

    \b
    Examples:
      longhold token add ada --name backup
      longhold token ls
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
        run.message(
            "There are no accounts yet. To create the first one, run "
            "`longhold user add NAME --permission admin`."
        )


@command
@click.argument("name")
def remove_user(run: Invocation, name: str) -> None:
    """Remove an account and its tokens.

    NAME is the account to remove. Its holdings remain in the archive, and will belong to any later account
    with the same name. To prevent that, disable the account instead, with `longhold user set NAME
    --disable`.

    \b
    Examples:
      longhold user rm grace
    """
    run.archive.users.remove(name)
    run.json(name=name) if run.as_json else run.line(
        f"Removed the account {name} and its tokens. Its holdings remain in the archive."
    )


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
@click.option("--user", "actor", help="Show only what this user did. By default, all users are shown.")
@click.option(
    "--event", help="Show only events of this kind, such as sign_in_failed. By default, all kinds are shown."
)
@click.option(
    "--all",
    "show_all",
    is_flag=True,
    help=f"Show all entries. By default, only the newest {_RECENT} are shown.",
)
def audit(run: Invocation, actor: str | None, event: str | None, show_all: bool) -> None:
    """Show who signed in, and who changed or deleted what.

    The command prints the audit log, newest entry first. FROM is the network address of the request, or
    "command" if the action did not come over the network. The user "system" stands for longhold's own
    automatic actions.

    \b
    Examples:
      longhold audit --user grace
      longhold audit --event sign_in_failed --all
    """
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
            _detail_in_words(line.detail),
        )
        for line in lines
    )
    if not run.table(("TIME", "USER", "FROM", "EVENT", "SUBJECT", "DETAIL"), rows):
        names = [account.name for account in run.archive.users.all()] if actor else []
        suggestion = did_you_mean(actor, names) if actor and actor not in names else ""
        run.message(
            f"The audit log has no {'matching ' if actor or event else ''}entries. {suggestion}".rstrip()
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


def _notes_on_new_groups(run: Invocation, name: str, groups: list[str]) -> list[str]:
    """Return a note for each group that has no member yet and looks like a misspelling of one that has."""
    known = {group for account in run.archive.users.all() for group in account.groups} if groups else set()
    return [
        f"Note: the group '{show(group)}' is new. {suggestion} "
        f"You can correct the account's groups with `longhold user set {shlex.quote(name)}`."
        for group in dict.fromkeys(groups)
        if group not in known and (suggestion := did_you_mean(group, sorted(known)))
    ]


def _detail_in_words(detail: str) -> str:
    """Return the detail of an audit line, with the code of a pause's reason replaced by its description."""
    for code, words in PAUSE_REASONS.items():
        if detail.partition(";")[0] == f"reason: {code}":
            return detail.replace(code, words, 1)
    return detail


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
for _name, _command in (("add", add_token), ("ls", list_tokens), ("rm", revoke_token)):
    token.add_command(_command, _name)

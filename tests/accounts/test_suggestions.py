"""Suggestions for mistyped account names, permissions, groups and roles."""

import pytest

from longhold.accounts.principal import Principal
from longhold.accounts.sign_in import SignInService
from longhold.errors import NotFound, Unauthorized, UsageError
from longhold.model import Account
from longhold.service import accounts
from longhold.service.context import RequestContext, Submission
from tests.support.web import PASSWORD


@pytest.fixture
def grace(archive):
    return archive.users.add("grace", ["api"], groups=["climate"])


@pytest.mark.parametrize(
    "command", ["user set grase --disable", "user rm grase", "token add grase", "token ls grase"]
)
def test_an_admin_is_offered_the_similar_account_name(grace, longhold, command):
    assert "no account 'grase'. Did you mean 'grace'?" in longhold(*command.split(), code=1).err


def test_a_name_that_resembles_no_account_gets_the_advice_to_create_it(grace, longhold):
    error = longhold("user", "rm", "xyz", code=1).err
    assert "`longhold user add`" in error
    assert "Did you mean" not in error


def test_only_an_admin_is_offered_account_names(grace, archive):
    without_account = Principal(Account("grase", ["api_restricted"], ["x"], [], "jasmin", "grase"), "::1")
    context = RequestContext(archive._app, without_account, Submission("api"))
    for attempt in (
        lambda: list(accounts.list_tokens(context, accounts.ListTokens("grase"))),
        lambda: accounts.add_token(context, accounts.AddToken("backup")),
        lambda: accounts.change_own_account(context, accounts.ChangeOwnAccount(notify=False)),
        lambda: SignInService(archive._catalog, archive.settings).by_password("grase", PASSWORD, "::1"),
    ):
        with pytest.raises((NotFound, Unauthorized)) as refusal:
            attempt()
        assert "grace" not in str(refusal.value)


def test_the_audit_log_offers_the_similar_account_name(grace, longhold):
    assert "Did you mean 'grace'?" in longhold("audit", "--user", "grase").err
    assert "Did you mean" not in longhold("audit", "--user", "grace").err


@pytest.mark.parametrize(
    ("command", "meant"),
    [
        ("user add ada -p admn", "admin"),
        ("user set ada --sign-in ladp", "ldap"),
        ("run loadr", "loader"),
        ("health loadr", "loader"),
    ],
)
def test_a_mistyped_permission_sign_in_method_or_role(longhold, command, meant):
    assert f"Did you mean '{meant}'" in longhold(*command.split(), code=2).err


def test_a_mistyped_permission_in_python(archive):
    with pytest.raises(UsageError, match=r"no permission 'admn'\. Did you mean 'admin'"):
        archive.users.add("ada", ["admn"])


@pytest.mark.parametrize(
    "command",
    [
        "user add ada -p api --no-password --group climte",
        "user add ada -p api --no-password --manages climte",
        "user set grace --group climte",
    ],
)
def test_a_new_group_that_resembles_another_is_accepted_with_a_note(grace, archive, longhold, command):
    result = longhold(*command.split(), "--json")
    assert "the group 'climte' is new. Did you mean 'climate'?" in result.err
    assert archive.users.get(result.json["name"]).groups == ["climte"]


@pytest.mark.parametrize("group", ["climate", "physics"])
def test_a_known_or_clearly_different_group_gets_no_note(grace, longhold, group):
    assert not longhold("user", "add", "ada", "-p", "api", "--no-password", "--group", group).err

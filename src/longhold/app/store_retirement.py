"""Retire a store: stop writing to it, make sure that the others have its data, and then forget it.

The files in the store are never changed, so a store that is broken or lost can be retired too.
"""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from longhold.app.application import App
from longhold.app.store_changes import forget_store
from longhold.catalog import Transaction, audit, journal, packs, scrub_state, store_states, tiers
from longhold.catalog.packs import StoredPack
from longhold.config.editing import SettingsDraft, editing
from longhold.config.stores import place_of
from longhold.errors import Conflict, LongholdError, NotFound, SettingsError
from longhold.integrity.scrub_schedule import VerifyRequest
from longhold.journal import identity
from longhold.journal.divergence import Forked, StoreAhead
from longhold.model import BAD_STATES, Actor, Progress
from longhold.packio.checking import check_without_reading
from longhold.repository import Repository
from longhold.repository.holding_names import name_holdings
from longhold.tiering.migrate import MigrateRequest
from longhold.util.advice import did_you_mean
from longhold.util.names import show

# A put that began before the store left the policy may still add packs to it.
_ROUNDS = 3
# These findings of a check show a fault that the state of the copies does not.
_BLOCKING_CODES = ("bad-record", "shared-file", "store-down")


class RetiredStore(Struct):
    name: str
    location: str
    copied_packs: int
    remaining: list[str]  # The permanent stores that are left.


def retire_store(app: App, actor: Actor, name: str, progress: Progress | None) -> RetiredStore:
    """If this fails, the store gets its old place in the policy back."""
    app.check_readable()
    with editing(app.source) as draft:
        remaining, original = _leave_policy(draft, name), draft.original
        location, interim = place_of(draft.before.stores[name])[1], draft.text
        draft.save()
    try:
        copied = _hand_over(app, actor, name, progress)
    except BaseException:
        with suppress(LongholdError), editing(app.source) as draft:
            if draft.original == interim:
                draft.revert_to(original)
                draft.save()
        raise
    with editing(app.source) as draft:
        if draft.original == interim:
            draft.revert_to(original)
        draft.remove_store(name)
        draft.set_copies(remaining)
        draft.save()
    return RetiredStore(name, location, copied, remaining)


def _leave_policy(draft: SettingsDraft, name: str) -> list[str]:
    """Take the store out of the policy, so that it is only read. Return the other permanent stores."""
    before = draft.before
    if name not in before.stores:
        hint = f"{did_you_mean(name, before.stores)} The stores are: {', '.join(before.stores)}."
        raise NotFound(f"there is no store named '{show(name)}'", hint.lstrip())
    if not (remaining := [other for other in before.policy.copies if other != name]):
        raise Conflict(
            f"the store '{name}' is the only permanent store, so it cannot be retired",
            "Add another store first (`longhold store add`).",
        )
    if (needed := before.policy.min_copies or 0) > len(remaining):
        raise Conflict(
            f"the store '{name}' was not retired, because policy.min_copies asks for {needed} copies",
            "Add another store first, or lower that setting.",
        )
    draft.keep_default_store()
    draft.remove_from_policy(name)
    draft.set_copies(remaining)
    after = draft.settings
    if not draft.defines(name) or name in after.policy.stores or after.stores != before.stores:
        raise SettingsError(
            f"the store '{name}' or the copy policy is not set in {show(str(draft.path))}",
            "Move those settings into that file first. `longhold config` shows where each one comes from.",
        )
    return remaining


def _hand_over(app: App, actor: Actor, name: str, progress: Progress | None) -> int:
    """Return how many packs were copied."""
    if fault := app.settings_fault:
        raise SettingsError(fault)
    repo, began, copied = app.repo, tiers.microseconds(), 0
    _refuse_unknown_changes(repo, name)
    with repo.catalog.reading() as tx:
        has_archive = bool(journal.last_number(tx))
    if has_archive:
        _verify_others(app, actor, progress)
    for _ in range(_ROUNDS):
        failures = []
        if has_archive:
            job = app.run(app.queue.submit("migrate", actor.name, None, MigrateRequest()), progress)
            copied += job.tally.packs
            failures = [found.reason for found in app.queue.findings(job.id) if found.severity == "failed"]
            _refuse_unlisted_last_copy(repo, name)
        with repo.catalog.writing(patient=True) as tx:
            if not (short := next(_not_handed_over(repo, tx, name, began), None)):
                forget_store(tx, name)
                store_states.set_retired(tx, name, True)
                audit.add(tx, actor, "store_retired", name, "")
                return copied
        if failures:
            break
    assert short
    other, stored = short
    lacking = f"data of {name_holdings(repo, [stored.holding_id])}" if stored else "the change records"
    raise Conflict(
        f"the store '{name}' was not retired, because the store '{other}' has no verified copy of {lacking}",
        f"{failures[0][0].upper()}{failures[0][1:]}"
        if failures
        else "If that store is on tape, try again when it has written the data to tape.",
    )


def _refuse_unknown_changes(repo: Repository, name: str) -> None:
    """Other errors pass, because a store that is broken or lost can be retired."""
    try:
        identity.check(repo, repo.stores[name])
    except (StoreAhead, Forked) as error:
        raise Conflict(
            f"the store '{name}' was not retired, because it has changes that this home does not know",
            "Bring those changes into the catalog first (`longhold rebuild`).",
        ) from error
    except LongholdError:
        pass


def _refuse_unlisted_last_copy(repo: Repository, name: str) -> None:
    """Raise if data has no good copy on record, and the store may have it all the same.

    A store that was added again can have packs that the catalog does not list. A removable store can have
    the old form of a pack that a purge has rewritten.
    """
    is_up = (store := repo.stores[name]).health().up
    with repo.catalog.reading() as tx:
        is_listed, has_old_packs = packs.any_in(tx, name), any(packs.with_copy_in(tx, name, ["obsolete"], 0))
    for stored in repo.packs():
        with repo.catalog.reading() as tx:
            copies = packs.copies_of(tx, stored.number)
        if any(copy.state == "good" or copy.store == name for copy in copies):
            continue
        may_have_it = check_without_reading(repo, stored, store) != "missing" if is_up else not is_listed
        if may_have_it or has_old_packs:
            raise Conflict(
                f"the store '{name}' was not retired, because it may have the last good copy of data of "
                f"{name_holdings(repo, [stored.holding_id])}",
                "Keep its files. Connect the store, and run `longhold rebuild` and `longhold verify "
                "--repair`. If you do not need the lost files, delete them from the archive first.",
            )


def _verify_others(app: App, actor: Actor, progress: Progress | None) -> None:
    repo = app.repo
    for name in repo.required:
        if (health := repo.stores[name].health()).is_away:
            raise Conflict(
                f"no store was retired, because {health.reason}. Only removable stores would be left, so "
                "each of them must have all the data",
                health.advice,
            )
    app.prepare_and_recover()
    request = VerifyRequest(
        None, repair=True, except_in=[name for name in repo.stores if name not in repo.required]
    )
    job = app.run(app.queue.submit("verify", actor.name, None, request), progress)
    for finding in app.queue.findings(job.id):
        if finding.severity == "failed" and finding.code in _BLOCKING_CODES:
            raise Conflict(f"no store was retired, because {finding.reason}")


def _not_handed_over(
    repo: Repository, tx: Transaction, name: str, began: int
) -> Iterator[tuple[str, StoredPack | None]]:
    """Yield each required store with a pack that it must get first, or with None if it lacks records."""
    after = 0
    while page := packs.with_copy_in(tx, name, ["good", *BAD_STATES], after):
        for stored in page:
            copies, checks = packs.copies_of(tx, stored.number), scrub_state.last_checks(tx, stored.number)
            verified, is_lost = (
                tiers.verified_in(tx, stored.number),
                packs.loss_of(tx, stored.number) is not None,
            )
            good = {copy.store for copy in copies if copy.state == "good" and checks[copy.store][0] >= began}
            for other in repo.required:
                # Of a pack that is beyond repair, the other store needs only what is left.
                if other not in good & verified and (not is_lost or packs.could_gain(copies, other)):
                    yield other, stored
        after = page[-1].number
    last = journal.stored_up_to(tx, name) or 0
    yield from ((other, None) for other in repo.required if (journal.stored_up_to(tx, other) or 0) < last)

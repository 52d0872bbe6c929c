"""The steps of the model test. Each predicts its outcome, runs, and is followed by the same checks."""

import functools
import re
import shutil
from contextlib import contextmanager, suppress
from copy import deepcopy
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from longhold.errors import NotFound
from tests.support import promises, trees
from tests.support.faults import lose_catalog
from tests.support.model import checks
from tests.support.model.expected import Deletion, Expected, Holding, is_under
from tests.support.model.merging import adopt_merge
from tests.support.model.site import Site
from tests.support.model.stores import FOLDERS, Stores
from tests.support.model.user_files import UserFiles


class NotNow(Exception):
    """The step makes no sense in this state. It has changed nothing."""


class Backup(NamedTuple):
    expected: Expected
    records: dict
    live_packs: dict
    intact: set
    may_be_lost: set
    has_permanent_loss: bool
    has_rot: bool


def require(condition):
    if not condition:
        raise NotNow


def step(method):
    @functools.wraps(method)
    def checked(self, *arguments, **options):
        result = method(self, *arguments, **options)
        self._check()
        return result

    return checked


def _pick(items, choice):
    require(items)
    return list(items)[choice % len(items)]


class Model:
    """It starts with the holding "red" in each permanent store, and a backup of the home."""

    def __init__(self, folder, has_tape=False):
        self.user_files = UserFiles(folder)
        self.site = Site(folder, has_tape)
        self.stores = Stores(self.site.home, self.site.names, self.user_files.contents)
        self.expected = Expected()
        self.may_be_lost = set()  # Content whose last intact copy the model has destroyed.
        self.has_permanent_loss = (
            False  # Some pack has lost something in all its copies, so jobs may stay partial.
        )
        self.has_rot = False  # Until a repair has seen each store.
        self.has_broken_structure = False  # The rot has hit a record, an index or a whole pack.
        self.is_rot_unseen = False  # Until a verify has seen each store.
        self.owes_records = False  # The catalog may have records that the first store lacks.
        self.states = {}  # For each record, what the model expected after the step that wrote it.
        self.backup = None
        self._clock_hazards = set()
        self.ahead = None  # After a restore: what the store "two" knows, if the catalog knows less.
        self.put("red", "a/b b=a/b c")
        self.migrate()
        if not has_tape:
            self.back_up()

    def close(self):
        self.site.archive.close()

    # What users do

    @step
    def put(self, label, changes, snapshot=False, crash=None):
        tree = self.user_files.change(label, changes)
        if not (job := self._write("put", tree, label, snapshot=snapshot, crash=crash)):
            return
        self.site.require_done(job)
        if not (holding := self.expected.labelled(label)):
            holding = self.expected.holdings[self.site.archive.holding(label).uid] = Holding(label, label)
        directories = {str(path.relative_to(tree)) for path in tree.rglob("*") if path.is_dir()}
        files = holding.after_put(trees.files_in(tree), directories, snapshot or holding.has_gaps)
        # The repeated put stores a file again, in a version of its own, if a read has failed or if no single
        # store has both the file's entry and the content that it shares.
        may_store_again = crash and (crash[0] == "fail" or self.stores.not_in(self.site.first))
        for version in self.site.archive.versions(label) if may_store_again else ():
            if version.number == job.version - 1 > max(holding.versions, default=0):
                holding.versions[version.number] = files
        assert holding.versions.setdefault(job.version, files) == files or holding.has_gaps

    @step
    def get(self, choice=-1):
        unreachable = self.stores.not_in(*self.stores.plugged)
        for holding in self.expected.shown().values():
            number = _pick(sorted(holding.versions), choice)
            checks.check_get(self.site, holding, number, self.may_be_lost, unreachable, not self.ahead)

    @step
    def diff(self, label, read_back=False):
        """Return whether diff says that the files are safe to delete."""
        require(self.expected.labelled(label) and not self._meets_the_other_history())
        tree = self.user_files.folder / label
        is_safe = self.site.call("diff", label, tree, read_back=read_back)
        # Without reading, diff cannot know of rot that no verify has seen.
        is_blind = self.is_rot_unseen and not read_back
        for name in self.site.permanent if is_safe else ():
            assert name != self.stores.unplugged, f"diff said yes while '{name}' was unplugged"
            if not (is_blind and self.has_broken_structure):
                excused = self.stores.not_in(name) | self.may_be_lost if is_blind else ()
                files = checks.without(trees.files_in(tree), excused)
                checks.check_store_alone(self.stores.folder(name), label, label, files)
        return is_safe

    @step
    def free(self, label, changes):
        """Change some files without a put, and free the folder. Each store must have what was deleted."""
        require(self.expected.labelled(label) and not self.ahead)
        before = trees.files_in(tree := self.user_files.change(label, changes))
        self.site.call("free", label, tree, may_fail=["store-unavailable"] * bool(self.stores.unplugged))
        tree.mkdir(exist_ok=True)
        left = trees.files_in(tree)
        assert left.items() <= before.items(), "free has changed or renamed a file"
        deleted = {path: content for path, content in before.items() if path not in left}
        for name in self.site.permanent if deleted else ():
            assert name != self.stores.unplugged, f"free deleted files while '{name}' was unplugged"
            checks.check_store_alone(self.stores.folder(name), label, label, deleted)
        return deleted

    @step
    def tag(self, choice, crash=None):
        holding = self._holding(choice)[1]
        if self._write("update", holding.label, tags={"n": str(choice)}, crash=crash):
            holding.tags["n"] = str(choice)

    @step
    def retain(self, choice):
        holding = self._holding(choice)[1]
        self._note_clock_hazard("period")
        until = datetime.now(UTC) + timedelta(days=self.site.clock_days + 10)
        is_shorter = holding.retained_until and until < holding.retained_until
        if self._write("retain", holding.label, until, refusal="retained" if is_shorter else None):
            holding.retained_until = until

    @step
    def delete_path(self, choice, path, is_due):
        uid, holding = self._holding(choice)
        require(not holding.has_gaps and any(is_under(file, path) for file, _ in holding.files()))
        self._delete(Deletion(uid, is_due, path=path), [self.user_files.folder / holding.tree / path])

    @step
    def delete_version(self, choice, version, is_due):
        uid, holding = self._holding(choice)
        require(len(holding.versions) > 1)
        number = _pick(sorted(holding.versions), version)
        self._delete(Deletion(uid, is_due, version=number), version=number)

    @step
    def delete_holding(self, choice, is_due):
        self._delete(Deletion(self._holding(choice)[0], is_due))

    def _holding(self, choice):
        """Choose a holding. While the catalog is behind, a holding that it shows may have changed or gone."""
        require(not self._meets_the_other_history() or self._refusal())
        return _pick(self.expected.shown().items(), choice)

    def _delete(self, deletion, *arguments, **options):
        holding = self.expected.holdings[deletion.uid]
        if not deletion.is_due:
            self._note_clock_hazard("period")
        options["settings"] = {"deletion.grace_days": 0 if deletion.is_due else 7}
        options["refusal"] = "retained" if holding.retained_until else None
        if done := self._write("delete", holding.label, *arguments, **options):
            self.expected.delete(done.id, deletion)

    @step
    def undelete(self, choice):
        require(not self._meets_the_other_history() or self._refusal())
        number = _pick(self.expected.deletions, choice)
        if self._write(
            "undelete", number, refusal=None if self.expected.can_undelete(number) else "conflict"
        ):
            self.expected.undelete(number)

    # What operators do

    @step
    def purge(self, crash=None):
        if job := self._write("purge", crash=crash):
            self.expected.purge()
            # A store that was restored from its backup may lack rewritten packs until the next migration.
            if not (self.backup and any(store.short for store in self.site.archive.copies().stores)):
                self._require_done_if_healthy(job)
            if job.state == "done" and self._is_healthy() and not self.site.drained and not self.was_merged:
                everything = promises.bytes_in(*map(self.stores.folder, self.stores.names))
                purged = set(self.user_files.contents.values()) - self.expected.contents()
                assert [content for content in purged if content in everything] == [], (
                    "purged content is still stored"
                )
                if "blue" not in {holding.label for holding in self.expected.holdings.values()}:
                    online = promises.bytes_in(*map(self.stores.folder, ("one", "two")))
                    assert not re.search(rb'["/ ]blue["/\n]', online), "a purged name is still stored"

    @step
    def migrate(self, crash=None):
        if job := self._write("migrate", crash=crash, needs_first_store=False):
            self._require_done_if_healthy(job)

    @step
    def evict(self, crash=None):
        require(sources := self.site.cache + [self.site.drained] * bool(self.site.drained))
        may_fail = ["store-unavailable"] * (self.stores.unplugged in sources)
        self._write("evict", everything=True, crash=crash, may_fail=may_fail, needs_first_store=False)

    @step
    def verify(self):
        if job := self._write("verify", needs_first_store=False):
            self.is_rot_unseen &= bool(self.stores.unplugged)
            if job.state == "done" and not self.site.cache:
                wanted = self.stores.live_packs(*self.stores.names).keys()
                for name in self.site.permanent:
                    assert wanted <= self.stores.sound_packs(name), f"verify saw no fault in '{name}'"

    @step
    def repair(self, full=None, crash=None):
        """`full` is the name of a store, and the number of writes after which its disk is full."""
        require(not (full and self.ahead))
        options = {
            "may_fail": ["disk-full"] * bool(full and full[0] == self.site.first),
            "needs_first_store": False,
        }
        before = {name: self._intact_in(name) for name in self.site.permanent}
        job = self._write("verify", repair=True, full=full, crash=None if full else crash, **options)
        for name, contents in before.items():
            kept = contents & self.expected.contents() <= self._intact_in(name)
            assert kept, f"the repair destroyed intact files in '{name}'"
        if job and not (full or self.stores.unplugged):
            self.is_rot_unseen = False
            if not (self.has_permanent_loss or self.site.drained):
                self.has_rot = self.has_broken_structure = False

    @step
    def drain(self, name):
        """Drain the named store. None makes both stores permanent again."""
        require(not self.site.cache and not self.ahead and name != self.site.drained)
        self.site.drained, self.owes_records = name, True
        self.site.reopen()

    @step
    def rebuild(self, without_catalog=False, crash=None):
        require(
            not self.stores.unplugged and (self.ahead or self.stores.can_rebuild_from(*self.stores.names))
        )
        is_forked = self._is_forked()
        before = None if self.ahead or self.owes_records else self._everything()
        if without_catalog:
            self._note_clock_hazard("lost timers")
            self.site.archive.close()
            lose_catalog(self.site.home)
            self.is_rot_unseen = self.has_rot
        result = self.site.call("rebuild", crash=crash)
        assert self.has_permanent_loss or [one for one in result.findings if one.severity != "note"] == []
        assert before is None or before == self._everything()
        if is_forked:
            observed = checks.observe(self.site.archive, self.user_files)
            pending, both = (
                [deletion.id for deletion in self.site.archive.deletions()],
                [self.expected, self.ahead],
            )
            self.expected = adopt_merge(observed, pending, both, self.backup.expected, self.may_be_lost)
            self.was_merged = True
        elif self.ahead:
            self.expected = self.ahead
        self.ahead = None

    @step
    def back_up(self):
        """Copy the catalog and the store "one"."""
        require(not (self.site.cache or self.ahead or self.owes_records or self.has_broken_structure))
        require(self.stores.unplugged != "one")
        self.site.archive.close()
        shutil.rmtree(copy := self.site.home.parent / "backup", ignore_errors=True)
        shutil.copytree(self.site.home, copy, ignore=shutil.ignore_patterns(FOLDERS["two"]))
        self.backup = Backup(
            deepcopy(self.expected),
            self.stores.records(self.site.first),
            self.stores.live_packs(self.site.first),
            self.stores.intact(*self.stores.names),
            set(self.may_be_lost),
            self.has_permanent_loss,
            self.has_rot,
        )

    # What goes wrong

    @step
    def restore(self, unplug_two=False):
        """The home is lost, and its backup takes its place. The store "two" stays as it is."""
        require(self.backup and not self.has_broken_structure and self.stores.unplugged != "one")
        self._note_clock_hazard("lost timers")
        backup, stores = self.backup, self.stores
        if unplug_two and not stores.unplugged:
            stores.unplug("two")
        before = stores.intact(*stores.names) | backup.intact
        self.site.archive.close()
        for path in self.site.home.iterdir():
            if path.name != FOLDERS["two"]:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        shutil.copytree(self.site.home.parent / "backup", self.site.home, dirs_exist_ok=True)
        self.site.reopen()
        self.expected, self.ahead = deepcopy(backup.expected), None
        newest = list(stores.records("two").values())[-1]
        if newest not in backup.records.values():
            self.ahead = deepcopy(self.states[newest])
        self.may_be_lost |= backup.may_be_lost
        self.has_permanent_loss |= backup.has_permanent_loss
        self.is_rot_unseen = self.has_rot = self.has_rot or backup.has_rot
        self.owes_records = True
        named = backup.live_packs | stores.live_packs("two")
        self._note_losses({pair for pair in before if pair[0] in named})
        for pack_id in named.keys() - stores.pack_ids(*stores.names):
            self.has_permanent_loss = True
            self.may_be_lost |= stores.listed_in([pack_id])
            for history in filter(None, (self.expected, self.ahead)):
                if holding := history.holdings.get(named[pack_id]):
                    holding.has_gaps = True

    @step
    def rot(self, name, part, choice):
        """Damage a `part` of the store: "file", "header", "index", "pack" or "record"."""
        is_structure = part in ("index", "pack", "record")
        require(name in self.stores.names and not (is_structure and self.ahead))
        require(name != "tape" or part == "file")
        with self._losing():
            require(self.stores.damage(name, part, choice))
        self.has_rot = self.is_rot_unseen = True
        self.has_broken_structure |= is_structure
        self.has_permanent_loss |= part == "index" and not self.stores.can_rebuild_from(*self.stores.names)
        self.has_permanent_loss |= part == "pack" and not self.stores.can_rebuild_from(*self.stores.names)

    @step
    def bad_sectors(self, name, choice, without_catalog=False, crash=None):
        """Damage objects within the reach of their parity. A repair must restore each byte."""
        require(self._is_healthy() and not (self.ahead or self.site.drained or self.owes_records))
        if without_catalog:
            self._note_clock_hazard("lost timers")
        self.stores.copies(*self.stores.names)
        require(before := self.stores.damage_sectors(name, choice, self.expected.holdings))
        if without_catalog:
            self.site.archive.close()
            lose_catalog(self.site.home)
            self.site.call("rebuild")
        for holding in self.expected.shown().values():
            checks.check_get(self.site, holding, max(holding.versions), set(), set(), True)
        self.site.call("verify", repair=True, crash=crash)
        # A repair also finishes what an interrupted purge has begun, and so may remove a pack.
        assert [path for path, body in before.items() if path.exists() and path.read_bytes() != body] == []

    @step
    def lose_store(self, name):
        """Follow docs/guides/replace-a-disk.md. With tape, both folder stores are lost."""
        require(not (self.stores.unplugged or self.site.drained or self.ahead))
        if self.site.cache:
            require(self._is_healthy())
            self.migrate()
        else:
            require(self.stores.can_rebuild_from("two" if name == "one" else "one"))
        with self._losing():
            for lost in ("one", "two") if self.site.cache else [name]:
                shutil.rmtree(self.stores.folder(lost))
        self.backup = None
        self.site.call("rebuild", force=True)
        # As the next put would, this sets the first store up again.
        self.site.archive._app.prepare_to_write()
        self.migrate()

    @step
    def unplug(self, name):
        require(not self.stores.unplugged and self.stores.folder(name).exists())
        self.stores.unplug(name)

    @step
    def replug(self):
        require(self.stores.unplugged)
        self.stores.replug()

    @step
    def set_clock(self, days):
        """Make the wall clock wrong by this many days from now on."""
        self._note_clock_hazard("wrong clock")
        self.site.clock_days = days

    def _note_clock_hazard(self, hazard):
        """With all three, nobody can tell whether a grace or retention period is over, as the manual says."""
        require(len(self._clock_hazards | {hazard}) < 3)
        self._clock_hazards.add(hazard)

    @contextmanager
    def _losing(self):
        before = self.stores.intact(*self.stores.names)
        yield
        self._note_losses(before)

    def _note_losses(self, before):
        lost = {content for _, content in before - self.stores.intact(*self.stores.names)}
        self.may_be_lost |= lost
        self.has_permanent_loss |= bool(lost)

    # Predictions

    was_merged = False

    def _write(self, method, *arguments, refusal=None, needs_first_store=True, **options):
        """Make a call that writes records. `refusal` is the one that the holdings' state calls for."""
        is_first_down = self.stores.unplugged == self.site.first
        # Records that only the catalog has would start a history that the model cannot see.
        require(not (self.ahead and is_first_down))
        if stopped := self._refusal(needs_first_store):
            refusal = stopped
        elif self._meets_the_other_history():
            self.expected, self.ahead = self.ahead, None
        if not stopped:
            self.owes_records = is_first_down or bool(options.get("full"))
        return self.site.call(method, *arguments, refusal=refusal, **options)

    def _refusal(self, needs_first_store=True):
        if self.stores.unplugged == self.site.first and needs_first_store:
            return "store-unavailable"
        if self._meets_the_other_history() and (
            self.site.first == "two" or self._is_forked() or not self.stores.can_rebuild_from("one", "two")
        ):
            return "catalog-mismatch"
        return None

    def _meets_the_other_history(self):
        return self.ahead and self.stores.unplugged != "two"

    def _is_forked(self):
        one, two = self.stores.records("one"), self.stores.records("two")
        return self.ahead and any(two.get(number, body) != body for number, body in one.items())

    def _intact_in(self, name):
        return {content for _, content in self.stores.intact(name)}

    def _is_healthy(self):
        return not (self.stores.unplugged or self.has_rot or self.has_permanent_loss)

    def _require_done_if_healthy(self, job):
        if self._is_healthy():
            self.site.require_done(job)

    # Checks

    def _everything(self):
        return promises.contents(self.site.archive), promises.bookkeeping(self.site.archive)

    def _notice_catch_up(self):
        """A listing may bring the catalog up to date, as a write does."""
        if self._meets_the_other_history() and not self._refusal():
            for holding in self.expected.shown().values():
                with suppress(NotFound):
                    list(self.site.archive.entries(holding.label))
            if self.stores.records("two").items() <= self.stores.records("one").items():
                self.expected, self.ahead = self.ahead, None

    def _check(self):
        self._notice_catch_up()
        wanted = self.expected.contents() | (self.ahead.contents() if self.ahead else set())
        intact = {content for _, content in self.stores.intact(*self.stores.names)}
        assert wanted - self.may_be_lost <= intact, "longhold destroyed the last intact copy of a file"
        observed = checks.observe(self.site.archive, self.user_files)
        checks.check_listing(observed, self.expected.shown(), self.may_be_lost)
        pending = [deletion.id for deletion in self.site.archive.deletions()]
        assert pending == list(self.expected.deletions), "other deletions are pending than in the model"
        state = deepcopy(self.expected)
        for name in self.stores.names:
            for body in self.stores.records(name).values():
                self.states.setdefault(body, state)

    def recover(self):
        """Do all that the manual advises. Each store alone must then give back each file that is not lost."""
        if self.stores.unplugged:
            self.replug()
        if self.ahead:
            self.rebuild()
        if self.site.drained:
            self.drain(None)
        self.migrate()
        self.repair()
        self.purge()
        self.migrate()
        shown = self.expected.shown()
        for holding in shown.values():
            for number in holding.versions:
                checks.check_get(self.site, holding, number, self.may_be_lost, set(), True)
        if self._is_healthy():
            self.site.require_done(self.site.call("verify"))
            promises.check_no_litter(self.stores.folder("two"))
            promises.check_store_is_enough(self.site.archive, FOLDERS["two"])
            checks.check_restore_script(self.stores.folder("two"), self.user_files, shown)
        elif self.stores.can_rebuild_from(*self.stores.names):
            for holding in shown.values():
                files = checks.without(holding.versions[max(holding.versions)], self.may_be_lost)
                for name in self.site.permanent:
                    checks.check_store_alone(self.stores.folder(name), holding.label, holding.tree, files)
        self.put("red", "z", snapshot=True)
        self.migrate()
        assert self.diff("red", read_back=True) or self.has_permanent_loss, "diff said no to a sound archive"

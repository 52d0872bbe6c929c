"""The archive under test: its settings, and calls to it that may crash, meet a full disk or be refused."""

from longhold import Archive, LongholdError
from longhold.errors import DiskFull, JobFailed
from longhold.stores.wrapper import StoreWrapper
from tests.support.crashes import Scenario, cut_short
from tests.support.model import clock
from tests.support.model.stores import FOLDERS
from tests.support.store_servers import toml


class _Filling(StoreWrapper):
    """A store whose disk is full after the given number of writes."""

    def __init__(self, inner, writes):
        super().__init__(inner)
        self._writes = writes

    def write(self, key, chunks, max_size):
        self.inner.write(key, self._while_there_is_room(chunks), max_size)

    def replace(self, key, chunks, max_size):
        self.inner.replace(key, self._while_there_is_room(chunks), max_size)

    def _while_there_is_room(self, chunks):
        self._writes -= 1
        if self._writes < 0:
            raise DiskFull(f"the store '{self.name}' has no room left")
        yield from chunks


class _Call(Scenario):
    def __init__(self, clock_days, method, arguments, options):
        self._call = clock_days, method, arguments, options

    def run(self, archive, folder):
        clock_days, method, arguments, options = self._call
        with clock.wrong_by(clock_days):
            result = getattr(archive, method)(*arguments, **options)
            if method == "free":
                return list(result)
            return result.safe if method == "diff" else result


class Site:
    """The stores are "one" and "two". With tape, "one" is a cache and "tape" is a third store."""

    def __init__(self, folder, has_tape):
        self.home = folder / "home"
        self.cache = ["one"] * has_tape
        self.names = ["one", "two"] + ["tape"] * has_tape
        self.removable = {}  # The settings of further stores, by name.
        self.drained = None
        self.clock_days = 0
        self.home.mkdir()
        self.archive = self._open()

    @property
    def permanent(self):
        return [name for name in self.names if name not in (*self.cache, self.drained)]

    @property
    def first(self):
        return (self.cache + self.permanent)[0]

    @property
    def is_any_unplugged(self):
        return (self.home.parent / "unplugged").exists()

    def reopen(self):
        self.archive.close()
        self.archive = self._open()

    def _open(self):
        stores = {name: {"kind": "directory", "path": FOLDERS[name]} for name in self.names}
        if "tape" in stores:
            stores["tape"] |= {"kind": "hsm", "mount": "/"}
        policy = {"cache": self.cache, "copies": [*self.permanent, *self.removable], "poll_seconds": 0.01}
        policy["drain"] = [self.drained] if self.drained else []
        (self.home / "longhold.toml").write_text(
            toml(**stores, **self.removable, policy=policy, packs={"max_entries": 3})
        )
        return Archive(self.home)

    def call(
        self, method, *arguments, refusal=None, may_fail=(), crash=None, full=None, settings=None, **options
    ):
        """Return the call's result, or None if it raised an error that the model predicts.

        The call must fail if `refusal` has an error code. It may fail with the codes in `may_fail`.
        With a way and a point as `crash`, another process first makes the same call and is cut short.
        """
        call = _Call(self.clock_days, method, arguments, options)
        if crash and not refusal:
            self.archive.close()
            cut_short(call, self.home.parent, *crash)
        try:
            if full or settings:
                with Archive(self.home, settings=settings, wrap_store=_filling(full)) as archive:
                    result = call.run(archive, None)
            else:
                result = call.run(self.archive, None)
        except LongholdError as error:
            code = self.archive.job(error.job_id).error_code if isinstance(error, JobFailed) else error.code
            if code in (refusal, *may_fail):
                return None
            raise AssertionError(f"{method} failed with {code}, and not as predicted: {error}") from error
        assert not refusal, f"{method} was not refused with {refusal}"
        return result

    def require_done(self, job):
        findings = [finding.reason for finding in self.archive.findings(job.id) if finding.severity != "note"]
        assert job.state == "done", f"{job.kind} ended as {job.state}: {findings}"


def _filling(full):
    name, writes = full or (None, 0)
    return lambda store: _Filling(store, writes) if store.name == name else store

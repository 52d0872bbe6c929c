"""Put and get through a server. With `queue`, its workers do that on its own file system."""

from contextlib import closing

from longhold.archive.base import Tags
from longhold.client.base import ServerArchive
from longhold.client.fetching import fetch, survey
from longhold.client.on_server import OnServer
from longhold.client.sending import Sender, await_turn
from longhold.client.transfer import Transfer, carry_out, key_of
from longhold.errors import StoreUnavailable
from longhold.fs.guard import TRUSTING
from longhold.fs.paths import Roots
from longhold.model import Job, Progress
from longhold.nearline import arguments, messages
from longhold.nearline.arguments import AnyPath, Paths
from longhold.nearline.previews import PutPreview
from longhold.nearline.put_plan import Planner, PutOptions, extent_of
from longhold.nearline.survey import Inspector
from longhold.service import holdings, nearline, storage
from longhold.service.operation import ById
from longhold.util.names import check_tags, check_text


class NearlineCalls(ServerArchive):
    def put(
        self,
        paths: Paths,
        label: str | None = None,
        *,
        group: str | None = None,
        tags: Tags | None = None,
        exclude: Paths = (),
        snapshot: bool = False,
        verify: bool = False,
        rehash: bool = False,
        queue: bool = False,
        progress: Progress | None = None,
    ) -> Job:
        check_tags(tags := dict(tags or {}))
        if group is not None:
            check_text("group", group)
        with Roots(arguments.resolved(paths)) as roots:
            terms, scheme, key = self._terms(roots, label, exclude, snapshot, rehash)
            if queue:
                request = nearline.Put(
                    list(roots), terms.label, None, group, tags, scheme.excludes, snapshot, verify, rehash
                )
                return self.call(nearline.put, request)
            if verify and terms.holding:
                self._read_back(terms.holding, progress)

            def work(transfer: Transfer) -> int:
                with closing(Inspector(TRUSTING, transfer.advance)) as looker:
                    turn = await_turn(transfer, extent_of(looker, roots))
                    assert turn.version
                    planner = Planner(self._newest(turn.holding), looker, roots, turn.version, scheme)
                    return Sender(transfer, terms.packs).send_all(planner, turn.has_quota)

            opening = messages.PutOpening(key, terms.label, group, tags, verify)
            return self._await(carry_out(self, self._connection, opening, work, progress), progress)

    def preview_put(
        self,
        paths: Paths,
        label: str | None = None,
        *,
        exclude: Paths = (),
        snapshot: bool = False,
        rehash: bool = False,
    ) -> PutPreview:
        roots = Roots(arguments.resolved(paths))
        try:
            terms, scheme, _ = self._terms(roots, label, exclude, snapshot, rehash)
            return PutPreview(terms.label, self._newest(terms.holding), roots, scheme)
        except BaseException:
            roots.close()
            raise

    def get(
        self,
        label: str,
        paths: Paths = (),
        *,
        target: AnyPath,
        version: int | None = None,
        full_paths: bool = False,
        overwrite: bool = False,
        queue: bool = False,
        progress: Progress | None = None,
    ) -> Job:
        with self.warned():  # The job has the warnings too.
            archived = self.archived(label, version)
        holding, number = archived.holding.id, archived.version.number
        placement = self._placement(archived.version, target, full_paths, overwrite)
        wanted = list(arguments.encoded(paths))
        if queue:
            request = nearline.Get(
                holding, placement.directory, archived.spelled(wanted), number, full_paths, overwrite
            )
            return self.call(nearline.get, request)
        listing = archived.select(wanted)
        planned, is_offline = survey(archived, listing)
        if is_offline:
            self.stage(label, wanted, version=number, progress=progress)

        def work(transfer: Transfer) -> int:
            transfer.tally, transfer.is_planning = transfer.tally + planned, False
            fetch(transfer, archived, listing, placement)
            return 0

        opening = messages.GetOpening(key_of(wanted, placement), holding, number)
        return self._await(carry_out(self, self._connection, opening, work, progress), progress)

    def _terms(
        self, roots: Roots, label: str | None, exclude: Paths, snapshot: bool, rehash: bool
    ) -> tuple[messages.PutSettings, PutOptions, bytes]:
        source, digest = arguments.summarise(roots)
        if label is not None:
            check_text("label", label)
        excludes = arguments.exclude_patterns(exclude)
        terms = self._connection.ask(
            "/transfers/terms", messages.PutSettingsRequest(label, source), messages.PutSettings
        )
        scheme = PutOptions(excludes, self._own.marks(), terms.max_file_bytes, snapshot, rehash)
        return terms, scheme, key_of(digest, excludes, snapshot)

    def _read_back(self, holding_id: int, progress: Progress | None) -> None:
        """What this finds damaged is then sent again."""
        job = self.run_job(storage.verify, storage.Verify(holding_id), progress)
        for finding in self.findings(job.id):
            if finding.code == "store-down":
                raise StoreUnavailable(
                    f"nothing was put, as job {job.id} could not read all back: {finding.reason}"
                )

    def _newest(self, holding_id: int | None) -> OnServer | None:
        if holding_id is None:
            return None
        holding = self.call(holdings.get_holding, ById(holding_id))
        return OnServer(self._connection, holding, holding.newest, for_put=True)

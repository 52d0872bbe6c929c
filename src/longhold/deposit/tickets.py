"""Create and find tickets."""

from msgspec import Struct

from longhold.catalog import Catalog, Transaction, jobs, tickets
from longhold.catalog.tickets import TicketProgress
from longhold.errors import Conflict, NotFound
from longhold.jobs.queue import JobQueue
from longhold.model import Holding, Ticket
from longhold.model.deposits import DepositOptions


class Upload(Struct):
    """The origin of a package that the scheduler found or the server received."""

    folder: bytes
    receipts: bytes | None  # None for a client of the server, which asks for its ticket instead.
    token: str


class DepositRequest(Struct):
    file_name: bytes
    owner: str
    group: str
    identifier: str | None = None
    upload: Upload | None = None
    # The depositor may add to other owners' assets in these groups. An account has those it manages.
    manages: list[str] | None = None
    is_admins: bool = False
    # False if `group` is only the depositor's default. The group of an existing asset then applies.
    is_group_chosen: bool = True
    options: DepositOptions = DepositOptions()

    def may_add_to(self, asset: Holding) -> bool:
        groups = [self.group] if self.manages is None else self.manages
        is_open_to_group = asset.group in groups and not asset.is_embargoed
        return self.is_admins or asset.owner == self.owner or is_open_to_group


def add_ticket(
    tx: Transaction,
    queue: JobQueue,
    kind: str,
    request: DepositRequest,
    notes: TicketProgress,
    previous: int | None = None,
) -> int:
    """Create a ticket. Loaders process an upload, and this process handles any other package as its user."""
    upload, identifier = request.upload, request.identifier
    job_id = queue.add(tx, kind, request.owner, identifier, request, for_roles=upload is not None)
    jobs.change(tx, job_id, group_name=request.group)
    token = upload.token if upload else None
    tickets.add(tx, job_id, request.file_name, notes, identifier=identifier, token=token, previous=previous)
    return job_id


def get_ticket(catalog: Catalog, job_id: int) -> Ticket:
    with catalog.reading() as tx:
        if 0 < job_id < 2**63 and (ticket := tickets.get(tx, job_id)):
            return ticket
    raise NotFound(f"there is no ticket {job_id}")


def check_is_last(catalog: Catalog, job_id: int) -> None:
    if following := get_ticket(catalog, job_id).next:
        raise Conflict(
            f"the package of job {job_id} was deposited again as job {following}",
            f"Look at that job instead (`longhold status {following}`).",
        )

"""The PREMIS document of a whole holding, with its versions, files, events and agents."""

from collections.abc import Iterator

from longhold.catalog import Catalog, entries, holdings, journal, provenance
from longhold.deposit import premis
from longhold.errors import TryAgain
from longhold.journal.holding_events import HoldingEvent, all_events, user_behind
from longhold.model import Holding
from longhold.util.iterate import batched

_PARTS_IN_A_CHUNK = 200


def premis_chunks(catalog: Catalog, holding: Holding) -> Iterator[bytes]:
    """Yield the document in pieces. After an error, its last end tag is missing, so it is not valid XML."""
    return ("".join(parts).encode() for parts in batched(_parts(catalog, holding), _PARTS_IN_A_CHUNK))


def _parts(catalog: Catalog, holding: Holding) -> Iterator[str]:
    """Each page is read in a transaction of its own. What is added in the meantime is left out."""
    uid = holding.uid
    with catalog.reading() as tx:
        last_record = journal.last_number(tx)
        versions = [number for _, number in provenance.first_records(tx, holding.id)]
        holdings.by_id(tx, holding.id)  # It may have just been deleted.
    yield premis.START
    yield premis.holding_xml(uid, holding.label, is_persistent=holding.door == "deposit")
    yield from (premis.version_xml(uid, number) for number in versions)
    newest = max(versions)
    for entry in entries.beneath(catalog.reading, holding.id, None, b"/"):
        if entry.has_content and entry.since <= newest:
            yield premis.file_xml(uid, entry)
    agents: dict[premis.Agent, None] = {}
    for found in all_events(catalog, holding):
        if found.place[0] > last_record:
            break
        own = premis.agents_of(found.event, user_behind(catalog, holding, found))
        agents |= dict.fromkeys(own)
        subject = f"{uid}/{found.version}" if found.version else uid
        yield premis.event_xml(_event_identifier(subject, found), found.event, subject, own)
    yield from map(premis.agent_xml, agents)
    with catalog.reading() as tx:
        if provenance.has_deletion_or_undelete_after(tx, holding.id, last_record):
            raise TryAgain(
                f"the PREMIS document of '{holding.label}' is incomplete, because files were deleted or "
                "undeleted while it was written",
                "Ask for the document again.",
            )
    yield premis.END


def _event_identifier(subject: str, found: HoldingEvent) -> str:
    """An event of a deposit has the same identifier as in the PREMIS file that is stored with the package."""
    record, position = found.place
    return f"{subject}#{position + 1}" if found.version else f"{subject}#{record}.{position + 1}"

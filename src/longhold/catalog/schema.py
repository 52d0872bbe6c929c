"""The tables. Every change here needs a migration, and a new `REVISION`."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, ForeignKey, Index, Integer, MetaData, Table, column, false

from longhold.catalog.columns import Blob, Id, Prose, Time, short_bytes, text
from longhold.util.words import MAX_FIELD_LENGTH, MAX_WORD_BYTES

REVISION = "0007"
VERSION_TABLE = "longhold_alembic_version"
FOLDER_KEY_LENGTH = 700

metadata = MetaData()


def _table(name: str, *parts: Any, **options: Any) -> Table:
    return Table(f"longhold_{name}", metadata, *parts, **options)


def _key(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _serial() -> Column[int]:
    return Column("id", Id, primary_key=True)


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _flag(name: str) -> Column[bool]:
    return Column(name, Boolean, nullable=False, server_default=false())


def _amount(name: str) -> Column[int]:
    return Column(name, BigInteger, nullable=False, server_default="0")


def _job() -> Column[int]:
    return Column("job_id", Id, ForeignKey("longhold_jobs.id", ondelete="CASCADE"), nullable=False)


# This table has one row.
archive = _table("archive", _key("slot", Integer), Column("id", text(32)))

stores = _table(
    "stores",
    _key("name", text(64)),
    _required("last_record", BigInteger),
    # The storage format that the store's `archive.json` and README are known to describe.
    Column("format", Integer),
)

# When each removable store was last seen connected.
connections = _table("connections", _key("store", text(64)), _required("seen", Time))

# A process that still has the old settings must not write to these stores.
retired_stores = _table("retired_stores", _key("store", text(64)))

records = _table("records", _key("number", Id), _required("body", Blob))

# The tables from here to `events` are derived from the records. A holding's id and a pack's number are the
# number of the record that created them, so a rebuild gives the same ids.

holdings = _table(
    "holdings",
    _key("id", Id),
    _required("uid", text(32)),
    _required("label", text(255)),
    _required("owner", text(255)),
    _required("group_name", text(255)),
    _required("created", Time),
    _required("door", text(16)),
    _required("newest_version", Integer),
    _amount("last_number"),
    Column("retain_until", Time),
    Column("legal_hold", text(255)),
    # A later virus scan has found all files of the versions up to this one clean.
    _amount("clean_version"),
    _amount("infected"),
    Index("longhold_holdings_owner", "owner", "id"),
    Index("longhold_holdings_group", "group_name", "id"),
    Index("longhold_holdings_uid", "uid", unique=True),
    Index("longhold_holdings_label", "label", "owner", unique=True),
)

tags = _table(
    "tags",
    _key("holding_id", Id),
    _key("name", text(255)),
    _required("value", text(255)),
    Index("longhold_tags_value", "name", "value"),
)

# A grant names its holding by uid too, because it can be ended while the holding is deleted.
grants = _table(
    "grants",
    _key("holding", text(32)),
    _key("kind", text(16)),
    _key("name", text(255)),
    _required("holding_id", Id),
    _required("granted_by", text(255)),
    _required("created", Time),
    Column("expires", Time),
    # The SHA-256 of a link's secret.
    Column("digest", text(64)),
    Index("longhold_grants_grantee", "kind", "name", "holding_id"),
    Index("longhold_grants_digest", "digest"),
)

# A deleted holding keeps its row until it is purged, so that its jobs stay closed too.
embargoes = _table(
    "embargoes",
    _key("holding_id", Id),
    _required("holding", text(32)),
    _required("until", Time),
    Index("longhold_embargoes_holding", "holding", unique=True),
)

# The Dublin Core of holdings and files. See descriptions.py.
descriptions = _table(
    "descriptions",
    _key("holding_id", Id),
    _key("path_key", short_bytes(16)),
    _key("aip", Integer),
    _required("number", BigInteger),
    _required("record", Id),
    _required("path", Blob),
    _required("body", Blob),
    Index("longhold_descriptions_number", "holding_id", "number", unique=True),
)

# This table has at most one row.
nlds_site = _table("nlds_site", _key("slot", Integer), _required("server_config", Blob))

# Here and in `nlds_files`, the id is NLDS's. The rows outlast a purge, so that nothing is imported twice.
nlds_holdings = _table(
    "nlds_holdings",
    _key("id", Id),
    _required("holding_id", Id),
    _required("keeps_id", Boolean),
    Column("digest", text(64)),
    Index("longhold_nlds_holdings_holding", "holding_id"),
)

nlds_transactions = _table("nlds_transactions", _key("uuid", text(255)), _required("fingerprint", text(255)))

# NLDS's buckets and tars. The id is a hash of the address.
nlds_places = _table(
    "nlds_places",
    _key("id", Id),
    _required("address", Blob),
    Column("adler32", BigInteger),
    # The number of files that the check of a tar has found in it.
    Column("members", BigInteger),
    _required("state", text(16)),
)

nlds_files = _table(
    "nlds_files",
    _key("id", Id),
    _required("holding_id", Id),
    # A hash of the transaction's UUID. It shows whether NLDS has given the id to another file.
    _required("transaction_key", Id),
    Column("bucket", Id),
    Column("tar", Id),
    Column("tar_offset", BigInteger),
    Column("size", BigInteger),
    Column("sha256", short_bytes(32)),
    Index("longhold_nlds_files_holding", "holding_id"),
    Index("longhold_nlds_files_tar", "tar"),
)

versions = _table(
    "versions",
    _key("holding_id", Id),
    _key("number", Integer),
    _required("created", Time),
    _required("source", Blob),
    _required("base", Blob),
    _required("finished", Boolean),
    _required("files", BigInteger),
    _required("links", BigInteger),
    _required("directories", BigInteger),
    _required("size", BigInteger),
    _required("unreadable_packs", Integer),
    Column("reference", text(255)),
    Column("note", text(255)),
    Column("moved_from", Blob),
    Index("longhold_versions_reference", "reference"),
)

packs = _table(
    "packs",
    _key("number", Id),
    _required("holding_id", Id),
    _required("version", Integer),
    _required("id", text(32)),
    _required("size", BigInteger),
    _required("adler32", BigInteger),
    _required("index_offset", BigInteger),
    _required("index_size", BigInteger),
    _required("index_sha256", text(64)),
    # The number of the original pack, if this pack results from one or more repacks.
    _amount("origin"),
    Column("group_name", text(255)),
    _amount("content"),
    # In this order: the pack holds bytes that no entry refers to; a rebuild could not read its index.
    _flag("has_strays"),
    _flag("is_unlisted"),
    # The table `endings` has the rows of this pack.
    _flag("knows_endings"),
    # The index lists entries that were purged. Unlike `dirty`, this stays set until the pack is retired.
    _flag("lists_purged"),
    # The number of files in the index whose content is still in NLDS.
    _amount("in_nlds"),
    # In this order: the record that purged something in the pack; the pack that this one has yet to replace;
    # the record that retired the pack.
    Column("dirty", Id),
    Column("replaces", Id),
    Column("retired", Id),
    Index("longhold_packs_origin", "origin"),
    Index("longhold_packs_dirty", "dirty"),
    Index("longhold_packs_replaces", "replaces"),
    Index("longhold_packs_id", "id", unique=True),
    Index("longhold_packs_holding", "holding_id", "number"),
)

folders = _table(
    "folders",
    _serial(),
    _required("holding_id", Id),
    _required("sort_key", short_bytes(FOLDER_KEY_LENGTH)),
    _required("path", Blob),
    # True if the folder has had entries, and is not only an ancestor such as "/". Each holding has its own
    # rows for such ancestors.
    _flag("is_filled"),
    Index("longhold_folders_in_holding", "holding_id", "sort_key", unique=True),
    Index("longhold_folders_key", "is_filled", "sort_key", "holding_id", unique=True),
)


def _entry_columns() -> list[Column[Any]]:
    return [
        _key("folder_id", Id),
        _key("name", short_bytes(1024)),
        _key("since", Integer),
        Column("until", Integer),
        _required("pack", Id),
        _required("kind", text(9)),
        _required("size", BigInteger),
        _required("mode", Integer),
        _required("uid", BigInteger),
        _required("gid", BigInteger),
        _required("mtime", BigInteger),
        _required("mtime_nsec", Integer),
        _required("ctime_ns", BigInteger),
        _required("inode", BigInteger),
        Column("sha256", short_bytes(32)),
        _required("position", BigInteger),
        _required("flags", Integer),
        # The fields that most entries leave empty. See entries.py.
        Column("extras", Blob),
        # Repeats that field of the extras, so that a purge can find the references to a pack.
        Column("content_pack", Id),
    ]


def _references_index(table: str) -> Index:
    # The same option for PostgreSQL would make every command load that dialect.
    is_set = column("content_pack").is_not(None)
    return Index(f"longhold_{table}_references", "content_pack", sqlite_where=is_set)


entries = _table(
    "entries",
    *_entry_columns(),
    Index("longhold_entries_named", "name", "folder_id", "since"),
    _references_index("entries"),
    sqlite_with_rowid=False,
)

# Deleted entries, during their grace period.
trash = _table(
    "trash",
    *_entry_columns(),
    _required("deletion", Id),
    Index("longhold_trash_deletion", "deletion"),
    _references_index("trash"),
    sqlite_with_rowid=False,
)

endings = _table("endings", _key("pack", Id), _key("place", Integer), _required("path", Blob))

# Where a holding has each content, and keys that rule out most other content. See contents.py.
contents = _table(
    "contents",
    _key("holding_id", Id),
    _key("sha256", short_bytes(32)),
    _key("pack", Id),
    _key("position", BigInteger),
    _required("size", BigInteger),
    sqlite_with_rowid=False,
)

content_keys = _table(
    "content_keys", _key("holding_id", Id), _key("content_key", BigInteger), sqlite_with_rowid=False
)

# The entries that a deleted newest version had ended, and that are current again.
reopened = _table(
    "reopened",
    _key("deletion", Id),
    _key("folder_id", Id),
    _key("name", short_bytes(1024)),
    _key("since", Integer),
    _required("until", Integer),
)

deletions = _table(
    "deletions",
    _key("id", Id),
    _required("holding_id", Id),
    _required("label", text(255)),
    _required("owner", text(255)),
    _required("group_name", text(255)),
    _required("state", text(16)),
    _required("due", Time),
    _required("last_number", Integer),
    _required("body", Blob),
    # The rows that the deletion has removed from other tables, kept for an undelete.
    Column("stash", Blob),
    Index("longhold_deletions_state", "state", "id"),
    Index("longhold_deletions_holding", "holding_id", "id"),
)

packages = _table(
    "packages",
    _key("holding_id", Id),
    _key("version", Integer),
    _required("aip", Integer),
    _required("body", Blob),
    _flag("is_unscanned"),
    # Set only for an accrual, whose version has other packages' files too.
    Column("files", BigInteger),
)

words = _table(
    "words",
    _key("word", short_bytes(MAX_WORD_BYTES)),
    _key("field", text(MAX_FIELD_LENGTH)),
    _key("holding_id", Id),
    # The package, or one of the two values for other sources that search_index.py defines.
    _key("aip", Integer),
    # For a checksum, the pack whose index has it. For a file's description, its `number`. Otherwise 0.
    _key("pack", Id),
    Index("longhold_words_of_aip", "holding_id", "aip", "word"),
    sqlite_with_rowid=False,
)

fields = _table("fields", _key("name", text(MAX_FIELD_LENGTH)))

usage = _table("usage", _key("group_name", text(255)), _required("used", BigInteger))

# Totals of the files of all versions, by PRONOM id or else by file name extension.
format_totals = _table(
    "census",
    _key("door", text(16)),
    _key("format", text(255)),
    _required("files", BigInteger),
    _required("size", BigInteger),
)

# What has happened to a holding since it was stored.
events = _table(
    "events",
    _key("record", Id),
    _key("place", Integer),
    _required("holding_id", Id),
    _required("topic", text(16)),
    _required("body", Blob),
    Index("longhold_events_holding", "holding_id", "record", "place"),
    Index("longhold_events_topic", "topic", "record"),
)

# Checks and repairs of copies, kept until a record summarises them.
checks = _table(
    "checks",
    _serial(),
    _required("holding_id", Id),
    _required("store", text(64)),
    _required("method", text(16)),
    _required("time", Time),
)

# How far the scrub has come through a store's records or keys, and when it last started.
cursors = _table(
    "cursors",
    _key("store", text(64)),
    _key("what", text(16)),
    Column("place", Prose),
    _required("began", Time),
)

# The packs that could not be repaired, and how many of their files are in no copy.
losses = _table("losses", _key("pack", Id), _required("files", Integer))

quotas = _table("quotas", _key("group_name", text(255)), _required("size", BigInteger))

claims = _table(
    "claims", _key("job_id", Id), _required("group_name", text(255)), _required("size", BigInteger)
)

copies = _table(
    "copies",
    _key("pack", Id),
    _key("store", text(64)),
    _required("state", text(16)),
    Column("verified", Time),
    # When the copy was made or last read, in microseconds since 1970.
    _amount("used"),
    # When the copy was last checked in any way, and last read in full. In microseconds, or 0 for never.
    _amount("checked"),
    _amount("read_back"),
    # "good" or "damaged", or NULL if the copy has never had parity.
    Column("parity", text(16)),
    Index("longhold_copies_checked", "store", "checked", "pack"),
    Index("longhold_copies_read_back", "store", "read_back", "pack"),
    Index("longhold_copies_state", "state", "pack"),
    Index("longhold_copies_used", "store", "used", "pack"),
)

# The objects in tape stores: bundles, their index bundles, and ledgers.
tape_objects = _table(
    "shelved",
    _key("store", text(64)),
    _key("object_key", text(255)),
    _required("size", BigInteger),
    _required("adler32", BigInteger),
    _required("written", Time),
    _required("on_tape", Boolean),
    # The bundle must be replaced: it is damaged, or holds a pack that is retired or now in another bundle.
    _flag("is_stale"),
    # A rebuild found a pack in the bundle that no record names, so the bundle is never removed.
    _flag("has_unknown"),
    # The time in a bundle's manifest, by which a rebuild puts the bundles in order.
    Column("manifest_time", Time),
    # Where the parity file begins in a bundle that has one.
    Column("parity_offset", BigInteger),
    Index("longhold_shelved_stale", "is_stale"),
    Index("longhold_shelved_buffered", "store", "on_tape"),
)

# Where each pack is in a bundle. The pack gets a row in `copies` only when the bundle is on tape.
bundled = _table(
    "bundled",
    _key("pack", Id),
    _key("store", text(64)),
    _required("bundle", text(32)),
    _required("position", BigInteger),
    Index("longhold_bundled_bundle", "store", "bundle"),
)

# Where packs will be when the bundle that replaces a stale bundle is on tape.
rebundled = _table(
    "rebundled",
    _key("pack", Id),
    _key("store", text(64)),
    _required("bundle", text(32)),
    _required("position", BigInteger),
)

recalls = _table("recalls", _key("store", text(64)), _key("object_key", text(255)), _required("asked", Time))

needs = _table(
    "needs",
    _key("job_id", Id),
    _key("pack", Id),
    _required("state", text(16)),
    _required("since", Time),
    _required("rounds", Integer),
    _required("passed", Prose),
    Column("store", text(64)),
    Column("object_key", text(255)),
    Index("longhold_needs_pack", "pack"),
)

# The purged deletions whose names have been erased from this catalog.
erasures = _table("erasures", _key("deletion", Id))

# The records that a store may still have with names that the catalog has erased.
rewrites = _table("rewrites", _key("store", text(64)), _key("number", Id))

pins = _table("pins", _key("holding_id", Id))

# When a grace period or a retention period began, by the wall clock and by the time since the machine's boot.
# The subject is the id of the deletion, or of the retained holding.
timers = _table(
    "timers",
    _key("subject", Id),
    _required("ends", Time),
    _required("started", Time),
    _required("boot", text(64)),
    _required("uptime", BigInteger),
)

# Files whose content a diff found changed although their size and times were not. A put reads them again.
changed_files = _table("changed_files", _key("holding_id", Id), _key("fingerprint", short_bytes(32)))

damage = _table("damage", _key("pack", Id), _key("store", text(64)), _key("position", BigInteger))

jobs = _table(
    "jobs",
    _serial(),
    _required("kind", text(32)),
    _required("state", text(16)),
    _required("owner", text(255)),
    Column("label", text(255)),
    Column("version", Integer),
    _required("request", Blob),
    _required("fingerprint", text(64)),
    # What the job's first task has decided for the other tasks.
    Column("context", Blob),
    # At most one job holds a lock of a given name.
    Column("lock_name", text(64)),
    # The command that runs the job (NULL if the roles run it), and the job's last sign of life.
    Column("runner", text(255)),
    _required("seen", Time),
    _required("tally", Blob),
    _required("created", Time),
    Column("ended", Time),
    Column("error", Prose),
    Column("error_code", text(32)),
    Column("group_name", text(255)),
    Column("name", text(255)),
    Column("reference", text(255)),
    Column("origin", text(32)),
    Column("holding", text(32)),
    # The number of the newest record when the job was made.
    Column("last_record", Id),
    Index("longhold_jobs_owner", "owner", "id"),
    Index("longhold_jobs_group", "group_name", "id"),
    Index("longhold_jobs_reference", "reference", "owner", unique=True),
    Index("longhold_jobs_in_state", "state", "id"),
    Index("longhold_jobs_label", "label", "id"),
    Index("longhold_jobs_of_kind", "kind", "id"),
    Index("longhold_jobs_kind", "kind", "name", "id"),
    Index("longhold_jobs_holding", "holding", "id"),
    Index("longhold_jobs_error", "error_code", "id"),
    Index("longhold_jobs_fingerprint", "fingerprint"),
    Index("longhold_jobs_lock", "lock_name", unique=True),
)

steps = _table(
    "steps",
    _serial(),
    _job(),
    _required("time", Time),
    _required("name", text(32)),
    _required("detail", Prose),
    Index("longhold_steps_job", "job_id", "id"),
)

findings = _table(
    "findings",
    _serial(),
    _job(),
    _required("severity", text(16)),
    _required("code", text(32)),
    Column("path", Blob),
    _required("reason", Prose),
    Column("expected", Prose),
    Column("found", Prose),
    Column("requirement", text(32)),
    Index("longhold_findings_job", "job_id", "id"),
)

# Lists too long for memory, in pages: the paths given to a put, the directories that a get made.
job_pages = _table(
    "job_pages",
    _serial(),
    _job(),
    _required("body", Blob),
    Index("longhold_job_pages_job", "job_id", "id"),
)

# A task has a row only until it is done.
tasks = _table(
    "tasks",
    _serial(),
    _job(),
    _required("step", text(16)),
    # While a worker holds the task, `due` is the end of its lease.
    _required("due", Time),
    Column("token", text(32)),
    Column("worker", text(255)),
    _required("failures", Integer),
    Column("waiting_for", Prose),
    _required("files_done", BigInteger),
    _required("size_done", BigInteger),
    # The role that runs the task (NULL if a command runs the job), and the task's position in its queue.
    Column("role", text(32)),
    _amount("turn"),
    Index("longhold_tasks_turn", "role", "turn", "job_id"),
    Index("longhold_tasks_job", "job_id", "id"),
    Index("longhold_tasks_token", "token", unique=True),
)

# Payloads have their own table, because a task's row is rewritten at each renewal of its lease.
payloads = _table(
    "payloads",
    Column("task_id", Id, ForeignKey(tasks.c.id, ondelete="CASCADE"), primary_key=True, autoincrement=False),
    _required("body", Blob),
)

reservations = _table(
    "reservations",
    _key("store", text(64)),
    _key("object_key", text(255)),
    _required("token", text(32)),
)

tickets = _table(
    "tickets",
    Column("job_id", Id, ForeignKey(jobs.c.id, ondelete="CASCADE"), primary_key=True, autoincrement=False),
    _required("file_name", short_bytes(1024)),
    Column("identifier", text(255)),
    # The name of the folder in which the upload waits. Linked tickets share the token.
    Column("token", text(32)),
    Column("previous", Id),
    Column("next", Id),
    # The ticket has ended, its receipt is written, and its upload is removed or in the error area.
    _required("settled", Boolean),
    _required("notes", Blob),
    Index("longhold_tickets_file_name", "file_name"),
    Index("longhold_tickets_identifier", "identifier"),
    Index("longhold_tickets_token", "token"),
    Index("longhold_tickets_settled", "settled"),
)

# Who holds a role that only one process may have, and until when.
leaders = _table("leaders", _key("role", text(32)), _required("worker", text(255)), _required("until", Time))

pauses = _table(
    "pauses",
    _key("role", text(32)),
    _required("what", text(32)),
    _required("reason", text(64)),
    _required("since", Time),
)

kv_cache = _table("board", _key("name", text(255)), _required("value", Blob), Column("expires", Time))

file_types = _table("file_types", _key("id", text(255)), _required("description", text(255)))

xml_schemas = _table(
    "xml_schemas", _key("name", text(255)), _required("namespace", Prose), _required("body", Blob)
)

accounts = _table(
    "accounts",
    _key("name", text(255)),
    _required("permissions", text(64)),
    _required("sign_in", text(16)),
    _required("system_name", text(255)),
    _required("disabled", Boolean),
    # The hash of a local account's password, or the account's id at an OpenID provider.
    Column("proof", text(255)),
    Column("email", text(255)),
    _flag("notify"),
)

memberships = _table(
    "memberships",
    _key("account", text(255)),
    _key("group_name", text(255)),
    _required("manages", Boolean),
)

tokens = _table(
    "tokens",
    _serial(),
    _required("digest", text(64)),
    _required("account", text(255)),
    _required("kind", text(16)),
    _required("name", text(255)),
    _required("created", Time),
    Column("expires", Time),
    Column("used", Time),
    # The refresh token that an access token came from.
    Column("parent", Id),
    Index("longhold_tokens_digest", "digest", unique=True),
    Index("longhold_tokens_account", "account", "id"),
)

audit = _table(
    "audit",
    _serial(),
    _required("time", Time),
    _required("actor", text(255)),
    _required("event", text(32)),
    _required("subject", Prose),
    _required("detail", Prose),
    Column("address", text(255)),
    Index("longhold_audit_actor", "actor", "id"),
    Index("longhold_audit_event", "event", "id"),
)

pending_chown = _table("lent", _key("mark", text(64)), _required("uid", BigInteger))

# Running totals, updated with each change so that nothing has to be counted. See totals.py.
totals = _table(
    "totals",
    _key("store", text(64)),
    _key("what", text(16)),
    _required("number", BigInteger),
    _required("size", BigInteger),
)

# What the jobs of one kind did in the `width` seconds from `start`, in seconds since 1970.
activity = _table(
    "activity",
    _key("width", Integer),
    _key("start", BigInteger),
    _key("kind", text(32)),
    *(_required(name, BigInteger) for name in ("done", "failed", "files", "size")),
)

alerts = _table("alerts", _key("name", text(255)), _required("body", Blob))

outbox = _table("outbox", _serial(), _required("due", Time), _required("body", Blob))

# The addresses to notify when a job ends.
followers = _table("followers", _key("job_id", Id), _key("address", text(255)))

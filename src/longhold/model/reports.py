"""The preservation report and the health overview, as plain values."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from longhold.model import Alert, Door, Event, Finding, HealthCheck, Heartbeat, Pause, Use, Workload
from longhold.model.nlds import Unconverted


class StoreReport(Struct, frozen=True):
    store: str
    use: Use
    is_tape: bool
    packs: Annotated[
        int, Meta(description="The number of packs (tar files) that have a good copy in this store.")
    ]
    size: int
    short: Annotated[
        int,
        Meta(description="The number of packs that this store must have, but of which it has no good copy."),
    ]
    damaged: int
    records_owed: Annotated[
        int, Meta(description="The number of change records that have not been copied to this store yet.")
    ]
    check_days: Annotated[
        float, Meta(description="The interval, in days, at which each copy in this store should be checked.")
    ]
    never_checked: int
    overdue: Annotated[
        int, Meta(description="The number of copies whose last check is more than `check_days` days old.")
    ]
    oldest_check: datetime | None
    oldest_read: datetime | None
    protected_packs: Annotated[
        int,
        Meta(description="The number of good copies that have parity data, with which they can be repaired."),
    ]
    protected_size: int
    is_away: Annotated[bool, Meta(description="Whether this is a removable store that is not connected.")]
    is_down: Annotated[bool, Meta(description="Whether the store should be reachable, but is not.")]


class Incident(Struct, frozen=True):
    holding: int
    label: str | None
    event: Event


class Format(Struct, frozen=True):
    door: Annotated[
        Door,
        Meta(
            description=(
                "How the files were stored: `nearline` means by a put, and `deposit` means in a package."
            )
        ),
    ]
    format: Annotated[
        str,
        Meta(
            description=(
                "A PRONOM identifier, a file extension with its dot, or an empty string if neither is known."
            )
        ),
    ]
    files: int
    size: int
    name: Annotated[str | None, Meta(description="The format's name in PRONOM.")] = None


class Unscanned(Struct, frozen=True):
    aips: Annotated[
        int, Meta(description="The number of archived packages that were not completely scanned for viruses.")
    ]
    files_in_aips: int
    files_put: Annotated[
        int,
        Meta(description="The number of files that were put, and that no complete virus scan has covered."),
    ]


class Report(Struct, frozen=True):
    time: datetime
    concerns: list[str]
    holdings: int
    packs: int
    size: int
    stores: list[StoreReport]
    damage_found: Annotated[int, Meta(description="The number of events that record a failed check.")]
    repairs: Annotated[int, Meta(description="The number of events that record a successful repair.")]
    lost_files: int
    lost: Annotated[
        list[Finding], Meta(description="The first 1,000 files of which no store has a good copy.")
    ]
    incidents: Annotated[
        list[Incident], Meta(description="The newest 50 events that record damage, a repair or a loss.")
    ]
    unscanned: Unscanned
    in_nlds: Unconverted
    formats: Annotated[list[Format], Meta(description="The 200 most common file formats.")]
    last_backup: datetime | None


Level = Literal["well", "warning", "alarm"]


class StoreState(Struct):
    name: str
    kind: str
    use: Use
    is_tape: bool
    packs: Annotated[
        int, Meta(description="The number of packs (tar files) that have a good copy in this store.")
    ]
    size: int
    short: Annotated[
        int,
        Meta(description="The number of packs that this store must have, but of which it has no good copy."),
    ]
    damaged: int
    records_owed: Annotated[
        int, Meta(description="The number of change records that have not been copied to this store yet.")
    ]
    fault: str | None
    checked: HealthCheck | None
    is_away: Annotated[bool, Meta(description="Whether this is a removable store that is not connected.")]


class Overview(Struct):
    level: Level
    headline: str
    ready_for_ingest: bool
    holdings: int
    packs: int
    size: int
    alerts: list[Alert]
    pauses: list[Pause]
    workers: Annotated[
        list[Heartbeat] | None, Meta(description="The running workers, or null while Redis is down.")
    ]
    tasks: dict[str, Workload]
    stores: list[StoreState]
    services: dict[str, HealthCheck]
    failed_by_outage: int
    unsent_mail: int
    has_one_copy: Annotated[
        bool,
        Meta(description="Whether the archive keeps only one permanent copy. This does not change `level`."),
    ]


class StoreStatus(Struct, frozen=True):
    name: str
    kind: str
    location: str
    use: Use
    state: Annotated[
        Literal["online", "away", "down", "new"],
        Meta(description="`away` is a removable store that is not connected. A `new` store has no data yet."),
    ]
    fault: Annotated[str | None, Meta(description="Why the store is down.")]
    is_first: Annotated[bool, Meta(description="Whether new data is written to this store first.")]
    is_tape: bool
    removable: bool
    encrypted: bool
    compressed: bool
    packs: Annotated[
        int, Meta(description="The number of packs (tar files) that have a good copy in this store.")
    ]
    size: Annotated[int, Meta(description="The size of those packs, before any compression.")]
    short: Annotated[
        int,
        Meta(description="The number of packs that this store must have, but of which it has no good copy."),
    ]
    damaged: int
    records_owed: Annotated[
        int, Meta(description="The number of change records that have not been copied to this store yet.")
    ]
    has_purged_data: Annotated[bool, Meta(description="Whether purged data has yet to be removed from it.")]
    last_check: Annotated[datetime | None, Meta(description="When any of its copies was last checked.")]
    last_seen: Annotated[datetime | None, Meta(description="When a removable store was last connected.")]


class Stores(Struct, frozen=True):
    stores: list[StoreStatus]

"""The commands `migrate`, `evict`, `stage` and `pin`."""

import click

from longhold.cli.base import LABEL, Invocation, command, queue_options, quiet_option, version_option
from longhold.cli.job_output import report_queued, run_job
from longhold.cli.output import format_copies
from longhold.model import as_json


@command
@quiet_option
def migrate(run: Invocation) -> int:
    """Copy new data to every store that must have a copy.

    A put or deposit writes its data to the first store. This command copies the data to the other stores
    that must have a copy (policy.copies), and checks each new copy. It also replaces copies that are known
    to be damaged. The output counts packs. A pack is a tar file in a store that contains some of a
    holding's files.

    A running server (`longhold serve`) makes the copies automatically. For a tape store, the server first
    waits for enough packs to fill a bundle (several packs written to tape as one file), but at most for
    policy.bundle_hours. This command sends a bundle at once, even if it is not full.

    \b
    Examples:
      longhold migrate
    """
    return run_job(run, lambda progress: run.archive.migrate(progress=progress))


@command
@click.argument("label", type=LABEL, required=False)
@click.option(
    "--all",
    "everything",
    is_flag=True,
    help=(
        "Remove everything that can safely be removed, however full the cache is. By default, the command "
        "stops when the cache has enough free space."
    ),
)
def evict(run: Invocation, label: str | None, everything: bool) -> int:
    """Free space in the cache, or empty a store that you replace.

    If a cache store (policy.cache) is more than 85% full, the command removes data from it until it is 70%
    full. The settings policy.evict_above and policy.evict_to change these limits. The data that has not
    been used for the longest time is removed first. The command also empties the stores that are listed in
    policy.drain.

    With LABEL, only the data of that holding is removed, however full the cache is.

    Data is removed only if every permanent store (policy.copies) has a good copy of it, so all files can
    still be restored. Data that a running job needs is kept, and a pinned holding (`longhold pin`) stays in
    the cache. The output counts packs. A pack is a tar file in a store that contains some of a holding's
    files.

    \b
    Examples:
      longhold evict
      longhold evict photos
    """
    return run_job(run, lambda progress: run.archive.evict(label, everything=everything, progress=progress))


@command
@click.argument("label", type=LABEL)
@click.argument("paths", nargs=-1, metavar="[PATH...]")
@version_option
@queue_options
def stage(
    run: Invocation, label: str, paths: tuple[str, ...], version: int | None, queue: bool, follow: bool
) -> int:
    """Recall files from tape, so that a later get need not wait.

    The command recalls the files of the holding LABEL from tape, and copies them to the cache if there is a
    cache with enough space. To recall only some files, add their paths or shell patterns such as '*.nc'.

    This step is optional, because `longhold get` also recalls the files that it needs.

    \b
    Examples:
      longhold stage photos
      longhold stage photos '*.jpg' --queue
    """
    if queue or follow:
        return report_queued(run, run.archive.stage(label, paths, version=version, queue=True), follow)
    return run_job(run, lambda progress: run.archive.stage(label, paths, version=version, progress=progress))


@command
@click.argument("label", type=LABEL)
@click.option(
    "--off",
    is_flag=True,
    help=(
        "Remove the pin, so that the holding can be removed from the cache again. By default, the pin is set."
    ),
)
def pin(run: Invocation, label: str, off: bool) -> None:
    """Keep a holding in the cache, so that it is quick to restore.

    After the holding LABEL is pinned, neither `longhold evict` nor the server removes its data from the
    cache.

    Pinning does not recall anything. Data that is only on tape comes back to the cache with the next
    `longhold get` or `longhold stage`.

    \b
    Examples:
      longhold pin photos
      longhold pin photos --off
    """
    run.archive.pin(label, not off)
    copies = run.archive.copies(label)
    if run.as_json:
        run.json(label=label, copies=as_json.plain(copies))
    else:
        state = (
            "is not pinned, and can be removed from the cache"
            if off
            else "is pinned, and will not be removed from the cache"
        )
        run.line(f"The holding '{label}' {state}. Copies: {format_copies(copies)}.")

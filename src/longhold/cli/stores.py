"""The command `store`."""

import click

from longhold.cli.base import PATH, Invocation, command
from longhold.cli.exit_codes import EXIT_PARTIAL
from longhold.cli.output import STORE_PURPOSES, ProgressBar, format_size, format_time
from longhold.errors import UsageError
from longhold.model import as_json
from longhold.model.reports import StoreStatus
from longhold.util.names import show
from longhold.util.units import count

endpoint_option = click.option(
    "--endpoint",
    metavar="URL",
    help="Use the S3 server at URL for an s3:// location. The default is $AWS_ENDPOINT_URL.",
)
signer_option = click.option(
    "--signer",
    "signers",
    multiple=True,
    metavar="SIGNER",
    help="With an escrow key: accept the data that SIGNER wrote. `longhold store add` has printed this "
    "value.",
)


@click.group()
def store() -> None:
    """Add, list or retire the places where copies are kept.

    A store is a place where longhold keeps a copy of the archive, such as a folder, a USB disk or a cloud
    service. A running server follows the changes without a restart.

    \b
    Examples:
      longhold store add usb /media/ada/archive --removable
      longhold store ls
    """


@command
@click.argument("name")
@click.argument("location", type=PATH)
@click.option(
    "--removable",
    is_flag=True,
    help="The folder is on a disk that is not always connected. No command waits for it while it is away.",
)
@click.option(
    "--away-days",
    type=click.FloatRange(min=0, min_open=True),
    metavar="N",
    help="Raise an alert when the removable disk has been away for more than N days. The default is 30.",
)
@click.option("--compress", is_flag=True, help="Compress the data in this store with zstd.")
@click.option(
    "--encrypt", is_flag=True, help="Encrypt the data in this store with age. This needs --key-file."
)
@click.option(
    "--key-file",
    type=PATH,
    metavar="FILE",
    help="Encrypt with the key in FILE. If FILE does not exist, a new key is created there.",
)
@click.option(
    "--escrow",
    multiple=True,
    metavar="PUBLIC_KEY",
    help="Also encrypt for this public key of age, so that its holder can read the store if your key is "
    "lost. You can repeat this option.",
)
@signer_option
@click.option(
    "--first",
    is_flag=True,
    help="Write new data to this store first. By default, the new store gets copies from the present ones.",
)
@endpoint_option
@click.option(
    "--no-tape", is_flag=True, help="The root:// server has only disks. By default, it is taken for tape."
)
def add(
    run: Invocation,
    name: str,
    location: str,
    removable: bool,
    away_days: float | None,
    compress: bool,
    encrypt: bool,
    key_file: str | None,
    escrow: tuple[str, ...],
    signers: tuple[str, ...],
    first: bool,
    endpoint: str | None,
    no_tape: bool,
) -> int:
    """Add a store that gets a copy of everything.

    The command tests that it can write, read and delete at LOCATION. It then adds the store to the settings
    file under NAME, and keeps your comments in that file. Afterwards, `longhold migrate` or a running server
    copies the data. Encryption and compression cannot be changed later.

    \b
    LOCATION is one of these:
      FOLDER                A new or empty folder.
      rclone:REMOTE:FOLDER  A folder on a remote that `rclone config` has set up.
      s3://BUCKET/FOLDER    An S3 bucket. The keys are taken from the variables
                            AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
      root://HOST//FOLDER   An XRootD server.

    \b
    Examples:
      longhold store add usb /media/ada/archive --removable
      longhold store add cloud rclone:b2:my-bucket --encrypt --key-file ~/longhold.key --compress
    """
    if (encrypt or key_file is not None) and not key_file:
        raise UsageError(
            "an encrypted store needs a file for its key",
            "Add --key-file FILE. If FILE does not exist, longhold creates a new key there.",
        )
    added = run.local.add_store(
        name,
        location,
        removable=removable,
        away_days=away_days,
        compress=compress,
        key_file=key_file,
        escrow=escrow,
        signers=signers,
        first=first,
        endpoint=endpoint,
        tape=not no_tape,
    )
    run.changes.append("the store was added")
    exit_code = EXIT_PARTIAL * any(finding.severity != "note" for finding in added.findings)
    for finding in added.findings:
        run.message(f"warning: {finding.reason}")
    if added.key_file:
        run.message(
            f"{'Created a new key in' if added.key_created else 'The store uses the key in'} "
            f"{show(added.key_file)}.\nWITHOUT THIS KEY, THE STORE IS USELESS: nobody can read its data.\n"
            "Keep a copy of the key file somewhere other than this machine, such as in a password manager "
            "or on paper."
        )
    if escrow or signers:
        run.message(
            "Give this line to the holder of each escrow key, who needs it for a rebuild: --signer "
            f"{added.signer}"
        )
    if run.as_json:
        run.json(**{**as_json.plain(added), "findings": map(as_json.finding, added.findings)})
        return exit_code
    outcome = "Done in part" if exit_code else "Done"
    run.line(f"{outcome}: added the store '{name}' ({show(added.location)}) to {show(added.settings_file)}.")
    if not exit_code:
        run.message(
            "To copy the archive's data to it, run `longhold migrate`. A running server does that by itself."
        )
    return exit_code


@command
def ls(run: Invocation) -> None:
    """List the stores with their state, and what each one lacks.

    The state is online, away (a removable disk that is not connected), down, or new (nothing has been written
    yet). The size is that of the data before any compression. A pack is a tar file of archived data, and a
    change record is a small file that describes one change to the archive.

    \b
    Examples:
      longhold store ls
    """
    stores = run.archive.stores()
    if run.as_json:
        run.json(stores=map(as_json.plain, stores))
        return
    rows = (
        (
            found.name,
            _describe_state(found),
            _describe_use(found),
            format_size(found.size),
            _describe_lack(found),
            format_time(found.last_check) if found.last_check else "never",
            show(found.location),
        )
        for found in stores
    )
    run.table(("STORE", "STATE", "USE", "SIZE", "LACKS", "LAST CHECKED", "LOCATION"), rows, right=("SIZE",))
    for found in stores:
        if found.fault:
            run.message(f"The store '{found.name}' is down: {found.fault}")
        if found.use == "none" and found.size:
            run.message(
                f"The store '{found.name}' gets no new data. To finish retiring it, run `longhold store "
                f"retire {found.name}`. To use it again, add it to policy.copies."
            )


def _describe_state(found: StoreStatus) -> str:
    if found.state == "away" and found.last_seen:
        return f"away since {found.last_seen.astimezone():%Y-%m-%d}"
    return found.state


def _describe_use(found: StoreStatus) -> str:
    traits = {"tape": found.is_tape, "encrypted": found.encrypted, "compressed": found.compressed}
    use = "removable" if found.removable and found.use == "copy" else STORE_PURPOSES[found.use]
    return ", ".join([use, *(trait for trait, is_so in traits.items() if is_so)])


def _describe_lack(found: StoreStatus) -> str:
    parts = []
    if found.short:
        parts.append(count(found.short, "pack") + (f" ({found.damaged:,} damaged)" if found.damaged else ""))
    if found.records_owed:
        parts.append(count(found.records_owed, "change record"))
    return ", ".join(parts + ["deletions"] * found.has_purged_data) or "nothing"


@command
@click.argument("name")
def retire(run: Invocation, name: str) -> None:
    """Stop using a store, once the other stores have its data.

    The command reads and checks the copies in the other permanent stores, and makes any that are missing.
    Only then does it remove the store NAME from the settings.
    Removable stores do not have to be connected, unless no other kind would be left.

    The files in the retired store are not changed or deleted. You can also retire a store that is broken or
    lost, if the other stores have everything.

    \b
    Examples:
      longhold store retire old-disk
    """
    with ProgressBar(run) as bar:
        retired = run.local.retire_store(name, progress=bar.show_job)
    run.changes.append("the store was retired")
    if len(retired.remaining) == 1:
        run.message(
            f"note: the archive now keeps only one permanent copy, in the store '{retired.remaining[0]}'"
        )
    if run.as_json:
        run.json(**as_json.plain(retired))
        return
    run.line(
        f"Done: retired the store '{name}', after verifying the copies in the other stores and adding "
        f"{count(retired.copied_packs, 'copy', 'copies')} of packs."
    )
    run.message(
        f"longhold no longer uses or purges the files at {show(retired.location)}. You can delete them."
    )


for subcommand in (add, ls, retire):
    store.add_command(subcommand)

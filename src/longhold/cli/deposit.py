"""The commands `deposit`, `retrieve` and `asset`."""

from collections.abc import Iterator
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import click

from longhold.cli import standard_output
from longhold.cli.base import (
    LABEL,
    PATH,
    Invocation,
    as_of_option,
    command,
    group_option,
    queue_options,
)
from longhold.cli.descriptions import PACKAGE_TYPES, shortened
from longhold.cli.exit_codes import EXIT_PARTIAL
from longhold.cli.findings import print_all
from longhold.cli.job_output import (
    exit_code,
    job_json,
    print_result,
    report_queued,
    run_job,
    run_with_progress,
)
from longhold.cli.output import format_time
from longhold.cli.sync_warnings import warns_if_stale
from longhold.model import Job, Progress, as_json
from longhold.model.descriptions import stated_by, title_in
from longhold.util.names import show, unquote


@command
@click.argument("packages", type=PATH, nargs=-1, required=True, metavar="PACKAGE...")
@click.option(
    "--id",
    "identifier",
    metavar="NAME",
    help="Archive the package under this persistent identifier. Plain files need this option or "
    "--id-from-name. By default, the identifier in the package is used, or a new one is made from the "
    "package's file name.",
)
@click.option(
    "--id-from-name",
    is_flag=True,
    help="Archive plain files under the name of their folder or file, so that you can deposit many at once. "
    "If the name is taken, a suffix is added.",
)
@group_option
@click.option(
    "--check",
    is_flag=True,
    help="Only check the packages, and store nothing. By default, a package that passes the checks is "
    "stored.",
)
@click.option(
    "--add",
    is_flag=True,
    help="Add the package to an existing holding as an accrual, so that the holding's earlier files stay "
    "current. By default, the package replaces them in a new version.",
)
@click.option(
    "--lenient",
    is_flag=True,
    help="Store the package even if it breaks requirements of E-ARK, or if a checksum list among plain files "
    "does not match. The findings are kept with it. A file that does not match a bag's manifest or a METS "
    "file still refuses the package.",
)
@click.option(
    "--zip-encoding",
    metavar="NAME",
    help="Read the names in a zip file in this encoding if the file does not state one, for example cp850, "
    "cp866 or cp932. The default is the setting deposit.zip_encoding.",
)
def deposit(
    run: Invocation, packages: tuple[str, ...], identifier: str | None, group: str | None, **options: Any
) -> int:
    """Check packages and store them in the archive.

    Each PACKAGE is a folder, or a tar, zip or 7z file. It contains a BagIt bag, an E-ARK package, a koala
    package (Universal Object Format) or plain files. With --id, PACKAGE can also be any other single file.

    longhold checks the package's structure and checksums, and scans it for viruses if a scanner is set up.
    The package is either stored completely, or refused with a list of the problems that were found. Your
    original is not changed or removed.

    A stored package becomes part of an asset, which is a holding that is named by the package's identifier.
    A later package with the same identifier becomes a new version of that asset, in which it
    replaces the earlier package or, with --add, joins it. The job for each package is
    called a ticket, and `longhold status` shows its steps and findings.

    The exit code is 0 if every package was accepted, and 1 if none was. It is 3 if only some were accepted,
    or if the virus scanner could not scan all of an accepted package.

    \b
    Examples:
      longhold deposit thesis.zip --check
      longhold deposit scans/ --id urn:nbn:de:example-7
    """
    if identifier is not None and len(packages) > 1 and not options["add"]:
        raise click.UsageError(
            "--id names one holding, so it can be used with several packages only together with --add. To "
            "give each package a holding of its own, use --id-from-name."
        )
    run.note_similar_group(group)
    exit_codes = set()

    def start(path: str, progress: Progress) -> Job:
        return run.archive.deposit(path, identifier, group=group, progress=progress, **options).job

    def jobs() -> Iterator[Job]:
        for path in packages:
            if packages[1:] and not run.as_json:
                run.message(f"Package {show(path)}:")
            job = run_with_progress(run, partial(start, path))
            exit_codes.add(exit_code(job))
            yield job

    if run.as_json:
        ended = list(jobs())
        run.json(tickets=(job_json(run, job) for job in ended))
    for job in ended if run.as_json else jobs():
        print_result(run, job)
    return exit_codes.pop() if len(exit_codes) == 1 else EXIT_PARTIAL


@command
@click.argument("identifier", type=LABEL, metavar="ID")
@click.option(
    "--target",
    type=PATH,
    required=True,
    metavar="FILE",
    help="Write the package to this file. The name must end in .zip or .tar, which chooses the format. "
    "Use - to write a tar file to standard output.",
)
@click.option(
    "--aip",
    "--package",
    type=click.IntRange(min=1),
    metavar="N",
    help="Retrieve the package with this number, for example an earlier edition. "
    "The default is the newest package, together with those to which it was added as an accrual.",
)
@click.option(
    "--version",
    type=click.IntRange(min=1),
    metavar="N",
    help="Get the package with the metadata that it had in version N. "
    "You need this only for a koala package whose metadata was updated later.",
)
@as_of_option
@click.option(
    "--metadata-only",
    is_flag=True,
    help="Retrieve only the package's metadata files. By default, the content files are included too.",
)
@click.option(
    "--overwrite",
    is_flag=True,
    help="Replace the target file if it exists. By default, an existing file is kept and the command fails.",
)
@queue_options
def retrieve(run: Invocation, identifier: str, queue: bool, follow: bool, **options: Any) -> int:
    """Retrieve a deposited package as a zip or tar file.

    ID is the identifier under which the package was deposited. You get the files as they were deposited,
    with the newest metadata. Every file is checked against its SHA-256 checksum.

    If several packages were deposited under ID, you get the newest. `longhold asset ID` lists the package
    numbers and the versions. To choose an earlier one, use --package. If packages were added as accruals, you
    get all of them, each in a folder of its own.

    With --queue or --follow, a background worker (role `retriever`) builds the file in the archive's download
    area (download.path), and the command prints where the file is. In that case, --target must be a file
    name without a folder.

    \b
    Examples:
      longhold retrieve urn:nbn:de:example-7 --target scans.zip
      longhold retrieve urn:nbn:de:example-7 --package 1 --target first.tar
    """
    if options["target"] == standard_output.STANDARD_OUTPUT:
        standard_output.check_usage(run, queue=queue, follow=follow)
        return _retrieve_to_standard_output(run, identifier, options)
    if queue or follow:
        return report_queued(run, run.archive.retrieve(identifier, queue=True, **options), follow)
    return run_job(run, lambda progress: run.archive.retrieve(identifier, progress=progress, **options))


def _retrieve_to_standard_output(run: Invocation, identifier: str, options: dict[str, Any]) -> int:
    standard_output.refuse_terminal()
    with TemporaryDirectory(prefix="longhold-") as folder:
        options["target"] = f"{folder}/package.tar"
        job = run_with_progress(
            run, lambda progress: run.archive.retrieve(identifier, progress=progress, **options)
        )
        if job.state in ("done", "partial"):
            standard_output.send(options["target"])
            print_all(run.message, run.archive.findings(job.id))
        else:
            print_result(run, job)
    return exit_code(job)


@command
@click.argument("identifier", type=LABEL, metavar="ID")
@warns_if_stale
def asset(run: Invocation, identifier: str) -> None:
    """Show the packages that were deposited under an identifier.

    An asset is a holding that was made from deposited packages, and ID is its identifier. Each version of the
    asset is a new package, an accrual, or new metadata for an earlier package. A package has the number of
    the version that added it.

    For each version, the command shows the file that was deposited, and the events that the archive recorded,
    such as the virus check and the comparison of checksums (fixity check). To list the asset's files, run
    `longhold ls ID`.

    \b
    Examples:
      longhold asset urn:nbn:de:example-7
    """
    packages = run.archive.packages(identifier)
    if run.as_json:
        run.json(identifier=identifier, packages=map(as_json.package, packages))
        return
    for package in packages:
        what = "package" if package.aip == package.version else "new metadata for package"
        source = (
            f"{PACKAGE_TYPES.get(package.profile, package.profile)}, from {show(unquote(package.file_name))}"
        )
        source += f", an accrual in {package.folder}" if package.adds_to else ""
        title = shortened(title_in(stated_by(package.description)))
        run.line(f"Version {package.version}: {what} {package.aip} ({source})  {title}".rstrip())
        for event in package.events:
            run.line(f"  {format_time(event.time)}  {event.type:21}  {event.outcome:11}  {event.detail}")

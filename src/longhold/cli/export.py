"""The `export` command."""

import re
from typing import get_args

import click

from longhold.cli.base import EXIT_PARTIAL, LABEL, PATH, Invocation, command, version_option
from longhold.cli.job_output import closing_line
from longhold.cli.output import ProgressBar, format_contents, format_finding
from longhold.export import Form
from longhold.model import as_json
from longhold.util.names import show
from longhold.util.units import count

_UNSAFE = re.compile(r"[^\w.-]")


@command
@click.argument("label", type=LABEL)
@click.option(
    "--as",
    "form",
    type=click.Choice(get_args(Form)),
    required=True,
    help="Write the export in this format: a BagIt bag or an OCFL object.",
)
@click.option(
    "--target",
    type=PATH,
    metavar="FOLDER",
    help="Create the export as this folder, which must not exist yet. The default is LABEL.bagit or "
    "LABEL.ocfl in the current folder.",
)
@version_option
def export(run: Invocation, label: str, form: Form, target: str | None, version: int | None) -> int:
    """Export a holding as a BagIt bag or an OCFL object.

    BagIt and OCFL (Oxford Common File Layout) are standard folder layouts that can be read and checked
    without longhold. LABEL is the label of a holding, or the identifier of a deposited package.

    A bag contains one version of the holding: the newest, or the version that you choose with --version. An
    OCFL object contains that version and all earlier versions.

    The exported files are in the folder data/. Neither format can store symbolic links, file permissions,
    owners or tags, so the export lists these in the folder longhold/, next to data/.

    \b
    Examples:
      longhold export photos --as bagit
      longhold export urn:nbn:de:example-7 --as ocfl --target out/example-7
    """
    with ProgressBar(run) as bar:
        result = run.archive.export(
            label,
            form,
            target=_UNSAFE.sub("_", label)[:60] + f".{form}" if target is None else target,
            version=version,
            progress=lambda so_far: bar.show(count(so_far.files, "file"), so_far.size),
        )
    if run.as_json:
        run.json(**as_json.plain(result) | as_json.name("target", result.target))
    else:
        for finding in result.findings:
            run.message(format_finding(finding))
        versions = (
            f"version {result.versions[0]}"
            if len(result.versions) == 1
            else count(len(result.versions), "version")
        )
        text = (
            f"exported {format_contents(result.tally)} from {versions} of '{label}' to {show(result.target)}"
        )
        run.line(closing_line(text, result.tally, ""))
    return EXIT_PARTIAL if result.tally.is_partial else 0

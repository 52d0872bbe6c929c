"""The `export` command."""

import re
from tempfile import TemporaryDirectory
from typing import get_args

import click

from longhold.cli import standard_output
from longhold.cli.base import LABEL, PATH, Invocation, command, version_option
from longhold.cli.exit_codes import EXIT_PARTIAL
from longhold.cli.findings import print_all
from longhold.cli.job_output import closing_line
from longhold.cli.output import ProgressBar, format_contents
from longhold.export import Exported, Form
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
    "LABEL.ocfl in the current folder. Use - to write the folder to standard output as a tar file.",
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
    default_name = _UNSAFE.sub("_", label)[:60] + f".{form}"
    if target == standard_output.STANDARD_OUTPUT:
        standard_output.check_usage(run)
        standard_output.refuse_terminal()
        with TemporaryDirectory(prefix="longhold-") as folder:
            result = _export(run, label, form, f"{folder}/{default_name}", version)
            standard_output.send(f"{folder}/{default_name}")
        print_all(run.message, result.findings)
        run.message(_summary(result, label, "standard output"))
    else:
        result = _export(run, label, form, default_name if target is None else target, version)
        if run.as_json:
            run.json(**as_json.plain(result) | as_json.name("target", result.target))
        else:
            print_all(run.message, result.findings)
            run.line(_summary(result, label, show(result.target)))
    return EXIT_PARTIAL if result.tally.is_partial else 0


def _export(run: Invocation, label: str, form: Form, target: str, version: int | None) -> Exported:
    with ProgressBar(run) as bar:
        return run.archive.export(
            label,
            form,
            target=target,
            version=version,
            progress=lambda so_far: bar.show(count(so_far.files, "file"), so_far.size),
        )


def _summary(result: Exported, label: str, place: str) -> str:
    numbers = result.versions
    versions = f"version {numbers[0]}" if len(numbers) == 1 else count(len(numbers), "version")
    text = f"exported {format_contents(result.tally)} from {versions} of '{label}' to {place}"
    return closing_line(text, result.tally, "")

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
    "--as", "form", type=click.Choice(get_args(Form)), required=True, help="The standard to follow."
)
@click.option(
    "--target", type=PATH, metavar="DIR", help="The directory to make. Default: LABEL.bagit or LABEL.ocfl."
)
@version_option
def export(run: Invocation, label: str, form: Form, target: str | None, version: int | None) -> int:
    """Write a holding out as a BagIt bag or an OCFL object.

    A bag has one version. An OCFL object has all of them, up to --version. Links, modes, owners and tags,
    for which neither has a place, are in the folder longhold/ beside data/.

    \b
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
        text = f"wrote {format_contents(result.tally)} from {versions} of '{label}' to {show(result.target)}"
        run.line(closing_line(text, result.tally, ""))
    return EXIT_PARTIAL if result.tally.is_partial else 0

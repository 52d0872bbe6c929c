import re
from typing import get_args

import click

from longhold.cli.base import EXIT_PARTIAL, LABEL, PATH, Invocation, command, version_option
from longhold.cli.output import contents, finding_line
from longhold.cli.progress import Bar
from longhold.cli.report import sentence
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
    with Bar(run) as bar:
        done = run.archive.export(
            label,
            form,
            target=_UNSAFE.sub("_", label)[:60] + f".{form}" if target is None else target,
            version=version,
            progress=lambda so_far: bar.show(count(so_far.files, "file"), so_far.size),
        )
    if run.as_json:
        run.json(**as_json.plain(done) | as_json.name("target", done.target))
    else:
        for finding in done.findings:
            run.say(finding_line(finding))
        what = (
            f"version {done.versions[0]}" if len(done.versions) == 1 else count(len(done.versions), "version")
        )
        run.line(
            sentence(
                f"wrote {contents(done.tally)} from {what} of '{label}' to {show(done.target)}",
                done.tally,
                "",
            )
        )
    return EXIT_PARTIAL if done.tally.is_partial else 0

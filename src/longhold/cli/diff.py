import click

from longhold.cli.base import EXIT_FAILED, LABEL, PATH, Invocation, command, exclude_option, version_option
from longhold.cli.output import contents
from longhold.cli.progress import Bar
from longhold.model import as_json
from longhold.nearline.diff import Comparison, by_cause
from longhold.util.names import show


@command
@click.argument("label", type=LABEL)
@click.argument("path", type=PATH)
@version_option
@exclude_option
@click.option("--quick", is_flag=True, help="Check that the copies exist, but do not read them back.")
def diff(
    run: Invocation, label: str, path: str, version: int | None, exclude: tuple[str, ...], quick: bool
) -> int:
    """Answer "may I delete this from disk?".

    Compares all under PATH with the holding by content, and reads the archive's copies back. Exits with
    0 only if all of it is archived, with every copy that the policy asks for.

    \b
      longhold diff photos photos && rm -r photos
    """
    with Bar(run) as bar:
        comparison = run.archive.diff(
            label,
            path,
            version=version,
            exclude=exclude,
            read_back=not quick,
            progress=None if run.as_json else lambda read: bar.show(f"{read.files:,} files", read.size),
        )
        if run.as_json:
            _print_json(run, comparison)
        else:
            if comparison.archived_path != comparison.path:
                run.say(f"Comparing it with {show(comparison.archived_path)} in the archive.")
            for cause in by_cause(comparison):
                bar.clear()
                run.line(f"{cause.first.state:13}  {cause.subject}: {cause.first.reason}")
    if not run.as_json:
        run.line(_answer(comparison, run.archive.user, bool(exclude)))
    return 0 if comparison.safe else EXIT_FAILED


def _print_json(run: Invocation, comparison: Comparison) -> None:
    run.json(
        label=comparison.holding.label,
        owner=comparison.holding.owner,
        version=comparison.version.number,
        **as_json.name("path", comparison.path),
        **as_json.name("archived_path", comparison.archived_path),
        differences=(
            {"state": d.state, **as_json.name("path", d.path), "reason": d.reason} for d in comparison
        ),
        matched=lambda: as_json.plain(comparison.matched),
        safe=lambda: comparison.safe,
    )


def _answer(comparison: Comparison, user: str, has_excludes: bool) -> str:
    path, place = (
        show(comparison.path),
        f"version {comparison.version.number} of '{comparison.holding.label}'",
    )
    if comparison.holding.owner != user:
        place += f" (owned by {comparison.holding.owner})"
    if comparison.safe:
        proviso = ", if you do not need what was excluded" if has_excludes else ""
        return f"Yes, you may delete {path}{proviso}: {place} has its {contents(comparison.matched)}."
    obstacles = (
        f"{number:,} {state}" for state, number in comparison.counts.items() if state != "only-archived"
    )
    return f"No, do not delete {path}: against {place}, {', '.join(obstacles)}."

"""The commands `types` and `schemas`."""

import click

from longhold.cli.base import PATH, Invocation, command
from longhold.util.names import show


@click.group()
def types() -> None:
    """Manage the known file types.

    With deposit.unknown_types = "refuse", a package with any other type is refused.
    """


@command
def types_ls(run: Invocation) -> None:
    """List the known file types."""
    known = run.archive.file_types.all()
    if run.as_json:
        run.json(types=[file_type._asdict() for file_type in known])
    elif not run.table(("ID", "DESCRIPTION"), known):
        run.message("No file type is known.")


@command
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@click.option("--description", "-d", default="", help="What the type is, for people.")
@click.pass_context
def types_add(context: click.Context, run: Invocation, ids: tuple[str, ...], description: str) -> None:
    """Add PRONOM ids, media types, or the format ids of mets.xml.

    \b
      longhold types add fmt/95 -d PDF/A-1a
    """
    for type_id in ids:
        run.archive.file_types.add(type_id, description)
    context.invoke(types_ls)


@command
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@click.pass_context
def types_rm(context: click.Context, run: Invocation, ids: tuple[str, ...]) -> None:
    """Remove file types. What is archived stays."""
    for type_id in ids:
        run.archive.file_types.remove(type_id)
    context.invoke(types_ls)


@click.group()
def schemas() -> None:
    """Manage the XML schemas.

    A package's XML is validated if a schema for its namespace is registered. None is ever fetched.
    """


@command
def schemas_ls(run: Invocation) -> None:
    """List the registered schemas."""
    registered = run.archive.schemas.all()
    if run.as_json:
        run.json(schemas=[{"name": schema.name, "namespace": schema.namespace} for schema in registered])
    elif not run.table(
        ("NAME", "NAMESPACE"), ((schema.name, show(schema.namespace)) for schema in registered)
    ):
        run.message("No schema is registered.")


@command
@click.argument("files", type=PATH, nargs=-1, required=True, metavar="FILE...")
@click.pass_context
def schemas_add(context: click.Context, run: Invocation, files: tuple[str, ...]) -> None:
    """Register schemas, together with those that they import.

    \b
      longhold schemas add mets.xsd xlink.xsd
    """
    run.archive.schemas.add(*files)
    context.invoke(schemas_ls)


@command
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
@click.pass_context
def schemas_rm(context: click.Context, run: Invocation, names: tuple[str, ...]) -> None:
    """Remove schemas."""
    run.archive.schemas.remove(*names)
    context.invoke(schemas_ls)


for name, types_command, schemas_command in (
    ("ls", types_ls, schemas_ls),
    ("add", types_add, schemas_add),
    ("rm", types_rm, schemas_rm),
):
    types.add_command(types_command, name)
    schemas.add_command(schemas_command, name)

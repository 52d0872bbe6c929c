"""The commands `types` and `schemas`."""

import click

from longhold.cli.base import PATH, Invocation, command
from longhold.util.names import show


@click.group()
def types() -> None:
    """Manage the file types that deposited packages may contain.

    The list of known file types matters only if the setting deposit.unknown_types is "refuse". A package is
    then refused if one of its content files has a type that is not in the list. By default, every file type
    is accepted.

    \b
    Examples:
      longhold types ls
      longhold types add fmt/95 --description PDF/A-1a
    """


@command
def types_ls(run: Invocation) -> None:
    """List the known file types.

    If the setting deposit.unknown_types is "refuse", deposited packages may contain only these types.

    \b
    Examples:
      longhold types ls
    """
    known = run.archive.file_types.all()
    if run.as_json:
        run.json(types=[file_type._asdict() for file_type in known])
    elif not run.table(("ID", "DESCRIPTION"), known):
        run.message("The list of known file types is empty. To add a type, run `longhold types add ID`.")


@command
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@click.option(
    "--description",
    "-d",
    default="",
    help="Describe the type with a name that people can read. By default, the description is empty.",
)
@click.pass_context
def types_add(context: click.Context, run: Invocation, ids: tuple[str, ...], description: str) -> None:
    """Add file types to the list of known file types.

    Each ID is an id from the PRONOM format registry (such as fmt/95), a media type (such as image/tiff), or a
    format id that the mets.xml of a koala package declares. A media type counts only for a file that has no
    PRONOM id, and only if the package's METS file declares the media type.

    If a type is already in the list, its description is replaced. The command then prints the whole list.

    \b
    Examples:
      longhold types add fmt/95 --description PDF/A-1a
      longhold types add fmt/353 fmt/43
    """
    for type_id in ids:
        run.archive.file_types.add(type_id, description)
    context.invoke(types_ls)


@command
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@click.pass_context
def types_rm(context: click.Context, run: Invocation, ids: tuple[str, ...]) -> None:
    """Remove file types from the list of known file types.

    Each ID is a file type as `longhold types ls` shows it. Archived files of these types stay in the archive.
    The command then prints the remaining list.

    \b
    Examples:
      longhold types rm fmt/95
    """
    for type_id in ids:
        run.archive.file_types.remove(type_id)
    context.invoke(types_ls)


@click.group()
def schemas() -> None:
    """Manage the XML schemas that packages are validated against.

    When a package is deposited, its METS files and the XML metadata files of an E-ARK package are validated
    if a schema is registered for their namespace. A package with an invalid file is refused. longhold never
    downloads a schema, so you must register every schema that you want it to use.

    \b
    Examples:
      longhold schemas ls
      longhold schemas add mets.xsd xlink.xsd
    """


@command
def schemas_ls(run: Invocation) -> None:
    """List the registered XML schemas.

    The list shows each schema's file name and the XML namespace that the schema validates.

    \b
    Examples:
      longhold schemas ls
    """
    registered = run.archive.schemas.all()
    if run.as_json:
        run.json(schemas=[{"name": schema.name, "namespace": schema.namespace} for schema in registered])
    elif not run.table(
        ("NAME", "NAMESPACE"), ((schema.name, show(schema.namespace)) for schema in registered)
    ):
        run.message("No XML schema is registered. To register one, run `longhold schemas add FILE`.")


@command
@click.argument("files", type=PATH, nargs=-1, required=True, metavar="FILE...")
@click.pass_context
def schemas_add(context: click.Context, run: Invocation, files: tuple[str, ...]) -> None:
    """Register XML schemas for the validation of packages.

    Each FILE is an XML schema (.xsd). If a schema imports or includes other schemas that are not registered
    yet, name those files in the same command, because longhold never downloads a schema.

    A schema replaces the registered schema that has the same file name. The command then prints the list of
    all registered schemas.

    \b
    Examples:
      longhold schemas add mets.xsd xlink.xsd
    """
    run.archive.schemas.add(*files)
    context.invoke(schemas_ls)


@command
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
@click.pass_context
def schemas_rm(context: click.Context, run: Invocation, names: tuple[str, ...]) -> None:
    """Remove registered XML schemas.

    Each NAME is a schema's file name as `longhold schemas ls` shows it. A schema that another schema imports
    or includes can be removed only together with that other schema. Archived packages are not affected. The
    command then prints the remaining list.

    \b
    Examples:
      longhold schemas rm mets.xsd xlink.xsd
    """
    run.archive.schemas.remove(*names)
    context.invoke(schemas_ls)


for name, types_command, schemas_command in (
    ("ls", types_ls, schemas_ls),
    ("add", types_add, schemas_add),
    ("rm", types_rm, schemas_rm),
):
    types.add_command(types_command, name)
    schemas.add_command(schemas_command, name)

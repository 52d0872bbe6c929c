"""The command reference, from the help texts."""

import inspect
import re
import textwrap
from collections.abc import Iterator

import click

from docgen.markup import code_block, from_plain, paragraphs, table
from longhold.cli import COMMAND_GROUPS, cli


def blocks() -> Iterator[str]:
    top = click.Context(cli, info_name="longhold")
    commands = {name: list(_with_subcommands(top, name)) for name in cli.list_commands(top)}
    yield "## All commands"
    for heading, names in COMMAND_GROUPS.items():
        yield f"### {heading}"
        yield table(("Command", "What it does"), (_summary(commands[name][0]) for name in names))
    yield "## Options for all commands"
    yield "Write these options before the command's name, as in `longhold --home /srv/archive ls`."
    yield _options(top)
    for contexts in commands.values():
        for context in contexts:
            yield from _command(context)


def _with_subcommands(parent: click.Context, name: str) -> Iterator[click.Context]:
    assert isinstance(parent.command, click.Group)
    if (command := parent.command.get_command(parent, name)) and not command.hidden:
        yield (context := click.Context(command, parent, name))
        for inner in command.list_commands(context) if isinstance(command, click.Group) else ():
            yield from _with_subcommands(context, inner)


def _name(context: click.Context) -> str:
    return f"{_name(context.parent)} {context.info_name}".strip() if context.parent else ""


def _summary(context: click.Context) -> tuple[str, str]:
    name = _name(context)
    return f"[`{name}`](#{name.replace(' ', '-')})", from_plain("".join(paragraphs(context.command.help)[:1]))


def _command(context: click.Context) -> Iterator[str]:
    command, name = context.command, _name(context)
    text, _, examples = inspect.cleandoc(command.help or "").partition("\f")[0].partition("\b\nExamples:\n")
    yield f"## {name}"
    yield code_block([" ".join(("longhold", name, *command.collect_usage_pieces(context)))])
    for paragraph in text.split("\n\n"):
        if paragraph.lstrip().startswith("\b"):  # This is click's mark for text that must keep its lines.
            yield code_block(textwrap.dedent(paragraph.partition("\b\n")[2]).splitlines())
        else:
            yield from map(from_plain, paragraphs(paragraph))
    yield _options(context)
    if isinstance(command, click.Group):
        inner = (
            found for name in command.list_commands(context) for found in _with_subcommands(context, name)
        )
        yield table(("Subcommand", "What it does"), map(_summary, inner))
    if examples:
        yield "Examples:"
        yield code_block(textwrap.dedent(examples).splitlines(), "sh")


def _options(context: click.Context) -> str:
    rows = []
    for option in context.command.params:
        if isinstance(option, click.Option) and (record := option.get_help_record(context)):
            description = from_plain(" ".join(paragraphs(option.help)))
            extra = option.get_help_extra(context)
            if "default" in extra:
                description += f" Default: `{extra['default']}`."
            if option.required and not re.search("required", description, re.IGNORECASE):
                description += " This option is required."
            rows.append((f"`{record[0]}`", description.strip()))
    return table(("Option", "Description"), rows)

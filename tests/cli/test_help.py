import re
import shlex
from pathlib import Path

import click
import pytest

from longhold.cli import COMMAND_GROUPS, cli
from longhold.cli.main_group import summary_of


def all_commands(group, words=()):
    for name, command in group.commands.items():
        yield (*words, name), command
        if isinstance(command, click.Group):
            yield from all_commands(command, (*words, name))


COMMANDS = dict(all_commands(cli))


def test_the_help_lists_everyday_commands_first_and_cuts_nothing_off(longhold):
    listed = longhold("--help").out.partition("Show this message and exit.")[2]
    assert re.findall(r"^(\S.*):$", listed, re.MULTILINE) == list(COMMAND_GROUPS)
    rows = re.findall(r"^  (\S+)  +(.*)$", listed, re.MULTILINE)
    assert rows == [(name, summary_of(command)) for name, command in cli.commands.items()], (
        "Run `make reference`."
    )
    assert [name for name, _ in rows[:3]] == ["put", "get", "ls"]


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_each_command_explains_its_options_and_has_examples_that_parse(longhold, words):
    command, shown = COMMANDS[words], longhold(*words, "--help").out
    assert not re.search(r"[a-z]\.\.\.$", shown, re.MULTILINE)
    assert isinstance(command, click.Group) or "--json" in shown
    options = [param for param in command.params if isinstance(param, click.Option)]
    assert [option.name for option in options if not re.fullmatch(r"\S+ .*\.", option.help or "")] == []
    examples = command.help.partition("Examples:\n")[2].strip().splitlines()
    assert 1 <= len(examples) <= 2
    for example in examples:
        arguments = shlex.split(re.search(r"longhold ((?:'.*?'|[^|&<>)])*)", example)[1], comments=True)
        assert tuple(arguments[: len(words)]) == words
        parse(arguments)


def parse(arguments):
    """Raise if the arguments have an unknown option, or lack one that is required."""
    command = cli
    while isinstance(command, click.Group) and arguments:
        command = command.commands[arguments.pop(0)]
    for name in (word for word in arguments if re.fullmatch(r"[\w.-]+\.\w+", word)):
        Path(name).touch()
    context = click.Context(cli, obj=type("Run", (), {})())
    command.make_context(command.name, arguments, context).close()


@pytest.mark.parametrize(
    ("typed", "advice"),
    [("pt", "Did you mean 'put'"), ("VERIFY", "Did you mean 'verify'"), ("restore", "use 'get'")],
)
def test_a_mistyped_command_gets_a_suggestion(longhold, typed, advice):
    assert advice in longhold(typed, code=2).err


def test_a_mistyped_label_gets_a_suggestion(longhold, tree):
    longhold("put", tree, "--label", "photos")
    for words in (["ls"], ["meta"], ["rm", "--yes"], ["get", "--target", "out"], ["verify"]):
        assert "Did you mean 'photos'?" in longhold(*words, "fotos", code=1).err


def test_a_mistyped_group_gets_a_suggestion(site, run, monkeypatch, tree):
    monkeypatch.setenv("LONGHOLD_TOKEN", site.start(["web"]).account("ada", groups=["climate"]).token)
    monkeypatch.setenv("LONGHOLD_URL", site.url)
    assert "Did you mean 'climate'?" in run("put", tree, "--group", "climte", code=1).err


def test_a_new_group_that_resembles_an_old_one_gets_a_note(longhold, tree):
    assert longhold("put", tree, "--group", "climate").err == ""
    assert "Did you mean 'climate'?" in longhold("put", tree, "--group", "climte", "--label", "other").err

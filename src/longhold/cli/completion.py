"""The `completion` command, and the completion script for bash."""

import os
import re

import click
from click.shell_completion import (
    BashComplete,
    CompletionItem,
    add_completion_class,
    get_completion_class,
    split_arg_string,
)

from longhold.cli.base import Invocation, command
from longhold.cli.main_group import COMPLETE_VARIABLE

_SPECIAL = re.compile(r"[^\w@%+=:,./-]")


@add_completion_class
class _Bash(BashComplete):
    """Replaces click's class, which splits words at colons (every URN has them) and does not quote spaces."""

    source_template = r"""
%(complete_func)s() {
    local line=${COMP_LINE:0:COMP_POINT} kind value
    COMPREPLY=()
    while IFS=, read -r kind value; do
        case $kind in
            file) compopt -o default ;;
            dir) compopt -o dirnames ;;
            plain) COMPREPLY+=("$value") ;;
        esac
    done < <(COMP_WORDS=$line COMP_CWORD=$2 %(complete_var)s=bash_complete "$1")
}
complete -F %(complete_func)s %(prog_name)s
"""

    def get_completion_args(self) -> tuple[list[str], str]:
        """Return the finished words and the unfinished one. COMP_WORDS holds the line up to the cursor."""
        *words, last = split_arg_string(os.environ["COMP_WORDS"] + "\0")
        self._typed = last[:-1]
        return words[1:], self._typed

    def format_completion(self, item: CompletionItem) -> str:
        """Return the text to insert. Bash replaces only the end of the last word, which is in COMP_CWORD."""
        if item.type != "plain":
            return f"{item.type},"
        replaced = "".join(split_arg_string(os.environ["COMP_CWORD"]))
        rest = (
            item.value[max(len(self._typed) - len(replaced), 0) :]
            if item.value.startswith(self._typed)
            else item.value
        )
        return "plain," + _SPECIAL.sub(r"\\\g<0>", rest)


@command
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, run: Invocation, shell: str) -> None:
    """Print a script that turns on tab completion in your shell.

    With the script, the Tab key completes longhold's commands, options and the labels of holdings. Name
    your shell as the argument, save the output as shown below, and then open a new terminal.

    \b
      For bash:  longhold completion bash >> ~/.bashrc
      For zsh:   longhold completion zsh >> ~/.zshrc
      For fish:  longhold completion fish > ~/.config/fish/completions/longhold.fish

    \b
    Examples:
      longhold completion bash
    """
    completer = get_completion_class(shell)
    assert completer
    script = completer(context.find_root().command, {}, "longhold", COMPLETE_VARIABLE).source()
    run.json(script=script) if run.as_json else run.line(script)

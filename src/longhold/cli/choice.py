"""A choice of fixed words that suggests the right word for a mistyped one."""

import click

from longhold.util.advice import did_you_mean


class SuggestingChoice(click.Choice[str]):
    def get_invalid_choice_message(self, value: object, ctx: click.Context | None) -> str:
        message = super().get_invalid_choice_message(value, ctx)
        return f"{message} {did_you_mean(str(value), self.choices)}".rstrip()

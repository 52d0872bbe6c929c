import json

from docgen.pages import DOCS, PAGES, render
from longhold.cli import cli
from longhold.cli.main_group import SUMMARIES, summary_of

for name in PAGES:
    (DOCS / name).write_text(render(name), encoding="utf-8")

summaries = {name: summary_of(command) for name, command in cli.commands.items()}
SUMMARIES.write_text(json.dumps(summaries, indent=2) + "\n", encoding="utf-8")

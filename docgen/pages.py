"""The generated pages. Each is a written introduction from templates/, followed by text from the code."""

from pathlib import Path

from docgen import commands, errors, routes, settings

DOCS = Path(__file__).parents[1] / "docs"
PAGES = {
    "commands.md": (commands.blocks, "the help texts in src/longhold/cli/"),
    "settings.md": (settings.blocks, "the docstrings in src/longhold/config/"),
    "errors.md": (errors.blocks, "the docstrings in src/longhold/errors.py"),
    "api-routes.md": (routes.blocks, "the server's OpenAPI description"),
}


def render(name: str) -> str:
    blocks, source = PAGES[name]
    sources = f"docgen/templates/{name} and {source}"
    notice = f"<!-- Do not edit this page. `make reference` generates it from {sources}. -->"
    introduction = (Path(__file__).parent / "templates" / name).read_text(encoding="utf-8").strip()
    return "\n\n".join(filter(None, (notice, introduction, *blocks()))) + "\n"

"""Publish the changelog, and the files in deploy/ that pages link to, without copying them into docs/.

Pages link to those files as a repository browser needs it, such as `../CHANGELOG.md`.
"""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File

_CHANGELOG = "CHANGELOG.md"
_LINK_OUT_OF_DOCS = re.compile(r"\]\(\.\./((?:\.\./)*)(CHANGELOG\.md|deploy/[^)#]+)")


def on_files(files: Any, config: Any) -> None:
    top = Path(config.config_file_path).parent
    linked = {
        name
        for page in files.documentation_pages()
        for _, name in _LINK_OUT_OF_DOCS.findall(page.content_string)
    }
    for name in sorted(linked | {_CHANGELOG}):
        if (top / name).is_file():  # MkDocs reports a link to anything else as broken.
            files.append(File.generated(config, name, abs_src_path=str(top / name)))


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    if page.file.src_uri == _CHANGELOG:
        return markdown.replace("](docs/", "](")
    return _LINK_OUT_OF_DOCS.sub(r"](\1\2", markdown)

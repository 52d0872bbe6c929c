"""Publish CHANGELOG.md in the site without a copy in docs/, and adjust the links from it and to it."""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File

_CHANGELOG = "CHANGELOG.md"
# In the site, the changelog is one folder further down than in the repository.
_LINK_TO_CHANGELOG = re.compile(r"\]\(\.\./((?:\.\./)*CHANGELOG\.md)")


def on_files(files: Any, config: Any) -> None:
    source = Path(config.config_file_path).parent / _CHANGELOG
    files.append(File.generated(config, _CHANGELOG, abs_src_path=str(source)))


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    if page.file.src_uri == _CHANGELOG:
        return markdown.replace("](docs/", "](")
    return _LINK_TO_CHANGELOG.sub(r"](\1", markdown)

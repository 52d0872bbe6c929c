"""What every page of one holding shows: its heading, its warnings and its tabs."""

from itertools import islice
from typing import Any, NamedTuple

from fastapi import Request, Response

from longhold.catalog.packs import beyond_repair
from longhold.deposit import assets
from longhold.integrity.damage_findings import damaged_files
from longhold.lifecycle.descriptions import Descriptions
from longhold.model import Holding, Package, Version
from longhold.model.deletions import retention_of
from longhold.model.descriptions import Description
from longhold.nearline.in_catalog import InCatalog
from longhold.service import deposit
from longhold.service.context import RequestContext
from longhold.web.ui.pages import render

_MAX_LOST_FILES = 20
_TITLES = {
    "files": "Files",
    "description": "Description",
    "versions": "Versions",
    "changes": "Changes",
    "formats": "Formats",
    "copies": "Copies",
    "events": "Events",
    "settings": "Settings",
}


class HoldingPage(NamedTuple):
    request: Request
    context: RequestContext
    holding: Holding
    version: Version

    @property
    def archived(self) -> InCatalog:
        return InCatalog(self.context.app.repo, self.holding, self.version)

    def package(self, version: Version) -> Package | None:
        if self.holding.door != "deposit" or not version.finished:
            return None
        return deposit.package_of(self.context, self.holding, None, version.number)

    def description(self, path: bytes = b"") -> Description:
        with self.context.catalog.reading() as tx:
            return Descriptions(tx, self.holding, self.version.number).of(path)

    def package_folders(self) -> list[bytes]:
        return assets.folders_in(self.context.catalog, self.holding.id, self.version.number)

    def render(
        self, tab: str, values: dict[str, Any], part: str | None = None, status: int = 200
    ) -> Response:
        """Render the template `holding_PART.html` under a tab. By default, the part is the tab's own."""
        request, context, holding, version = self
        with context.catalog.reading() as tx:
            lost_files = beyond_repair(tx, holding.id)[1]
        # The list may name deleted files, which are not shared.
        names_lost = lost_files and context.who.is_owner_or_in_group(holding)
        damaged = damaged_files(context.app.repo, holding.id) if names_lost else ()
        may_change, retention = context.who.may_change(holding), retention_of(holding)
        frame = {
            "holding": holding,
            "here": f"/holdings/{holding.id}",
            "version": version,
            "totals": users_totals(context, holding, version),
            "package": self.package(version),
            "description": self.description(),
            "tags": holding.tags,
            "lost": [
                one.path for one in islice((one for one in damaged if one.code == "lost"), _MAX_LOST_FILES)
            ],
            "lost_files": lost_files,
            "retention": retention,
            "may_change": may_change,
            "may_describe": may_change and version.number == holding.newest.number,
            "may_delete": may_change and context.who.meets("delete") and not retention,
            "tab": tab,
            "part": part or tab,
            "tabs": {name: _TITLES[name] for name in self.tabs},
            "is_stale": bool(context.app.warnings_for_listings()),
        }
        return render(request, "holding.html", frame | values, status)

    @property
    def tabs(self) -> list[str]:
        """Someone with whom the holding is only shared does not see its copies or its events."""
        who = self.context.who
        hidden = [] if who.is_owner_or_in_group(self.holding) else ["copies", "events"]
        return [
            name
            for name in _TITLES
            if name not in hidden and (name != "settings" or who.may_change(self.holding))
        ]


def open_page(
    request: Request, context: RequestContext, holding_id: int, version: int | None = None
) -> HoldingPage:
    holding = context.holding(holding_id)
    return HoldingPage(request, context, holding, context.version(holding, version))


def users_totals(context: RequestContext, holding: Holding, version: Version) -> tuple[int, int]:
    """Return the number and size of the files, without those that longhold has added to a package."""
    own = assets.added_files(context.catalog, holding.id, version.number) if holding.door == "deposit" else []
    return version.files - len(own), version.size - sum(entry.size for entry in own)

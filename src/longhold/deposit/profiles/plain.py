"""Files with no manifest, under an identifier that the depositor gives."""

from longhold.deposit.profiles.base import Inspection
from longhold.deposit.sip import Sip


class Plain:
    name = "plain"
    title = "plain files"
    keeps_wrapper = True
    has_own_identifier = False

    def recognises(self, sip: Sip, root: bytes) -> bool:
        return True

    def inspect(self, inspection: Inspection) -> None:
        if not inspection.sip.inventory.totals()[0]:
            inspection.sip.findings.fail("empty", None, "it holds no file", "at least one", 0)

    def is_content(self, path: bytes) -> bool:
        return True

"""Apply the tables in `rules` to a package, and report each requirement that it breaks."""

import re
from collections import Counter

from longhold.deposit.inventory import Member
from longhold.deposit.profiles.eark.document import Document
from longhold.deposit.profiles.eark.nodes import MetsNode
from longhold.deposit.profiles.eark.rules import FOLDER_RULES, RULES, Condition, Rule
from longhold.deposit.sip import Sip
from longhold.util.names import as_text, split
from longhold.util.spill import Spill

CODE = "requirement"
# A faulty tool repeats its mistake for each of a million files. Further findings are only counted.
MAX_FOR_A_REQUIREMENT = 100

_FOLDER_RULES = [(re.compile(rule.path, re.DOTALL), rule) for rule in FOLDER_RULES]


class Conformance:
    def __init__(self, sip: Sip, first: Member, refuses: bool) -> None:
        """Without `refuses`, a broken requirement is a warning."""
        self._sip = sip
        self._refuses = refuses
        self._first = first
        self._root = MetsNode("", "", 0, {})  # The <mets> element of the package's METS file.
        self._counts: Counter[tuple[str, bool]] = Counter()
        if first.path != b"METS.xml":
            self._report("CSIPSTR4", first.path, "the file must be named METS.xml, with these capitals")
        # A DIP of a package that was deposited as a folder is like this too, so it must not be refused.
        if "container" in sip.descriptors and not sip.wrapper:
            why = "the package must unpack to a single folder, but METS.xml is at the top of the container"
            self._report("CSIPSTR1", first.path, why, refuses=False)

    def check_document(self, member: Member) -> None:
        with Spill() as ids, Spill() as unmapped:
            document = Document(self._sip, member, ids, unmapped)
            for node in document.nodes():
                fields = node.fields
                for rule in RULES.get(node.kind, ()):
                    if not rule.value.allows(fields.get(rule.field, "")) and _applies(rule, node, document):
                        self._report_rule(rule, node, document, member)
        if member == self._first:
            self._root = node

    def check_unlisted(self, file: Member) -> bool:
        """Report the requirements by which a METS file must list `file`. Return whether there are any."""
        # A hidden file such as .gitkeep is no metadata or documentation.
        if split(file.path)[1].startswith(b"."):
            return False
        path = as_text(file.path)
        broken = [
            rule for paths, rule in _FOLDER_RULES if paths.fullmatch(path) and not self._root[rule.unless]
        ]
        for rule in broken:
            self._report(rule.ids, file.path, f"the file must {rule.must} in a METS file")
        return bool(broken)

    def finish(self) -> None:
        for (requirement, refuses), number in self._counts.items():
            if number > MAX_FOR_A_REQUIREMENT:
                why = (
                    f"the package breaks requirement {requirement} in {number:,} places, and only the first "
                    f"{MAX_FOR_A_REQUIREMENT} are listed"
                )
                add = self._sip.findings.fail if refuses else self._sip.findings.warn
                add(CODE, None, why, requirement=requirement)

    def _report_rule(self, rule: Rule, node: MetsNode, document: Document, member: Member) -> None:
        found = node[rule.field]
        must = rule.must or f"have {'a valid' if found else 'the attribute'} {rule.field}"
        why = f"the <{node.tag}> element in line {node.line} must {must}"
        is_excused = "commons-ip" in document.traits and rule.commons_ip and _holds(rule.commons_ip, node)
        if is_excused:
            why += ". The package is not refused for this, because commons-ip writes packages this way"
        expected = None if rule.field == "in map" else rule.value.words
        refuses = rule.refuses and not is_excused
        self._report(rule.ids, member.path, why, refuses, expected, expected and (found or "none"))

    def _report(
        self,
        ids: str,
        path: bytes,
        why: str,
        refuses: bool = True,
        expected: str | None = None,
        found: str | None = None,
    ) -> None:
        refuses = refuses and self._refuses
        add = self._sip.findings.fail if refuses else self._sip.findings.warn
        for requirement in ids.split():
            self._counts[requirement, refuses] += 1
            if self._counts[requirement, refuses] <= MAX_FOR_A_REQUIREMENT:
                add(CODE, path, f"requirement {requirement} is broken: {why}", expected, found, requirement)


def _applies(rule: Rule, node: MetsNode, document: Document) -> bool:
    return document.traits.issuperset(rule.only.split()) and (not rule.when or _holds(rule.when, node))


def _holds(condition: Condition, node: MetsNode) -> bool:
    field, value = condition
    return bool(value.allows(node[field]))

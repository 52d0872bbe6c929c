"""Dublin Core descriptions of holdings and files."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated

from msgspec import Meta, Struct

from longhold.errors import TooLarge, UsageError
from longhold.model import Finding
from longhold.util.advice import did_you_mean
from longhold.util.names import is_control, show
from longhold.util.words import field_name

# The values of each field, such as {"title": ["Letters"], "subject": ["trade", "ships"]}.
Description = dict[str, list[str]]

MAX_LENGTH = 50_000  # The characters in one description.
MAX_VALUES = 1000

# The fifteen elements of Dublin Core, in the order in which they are shown.
ELEMENTS = (
    *("title", "creator", "contributor", "date", "description", "subject", "coverage", "publisher"),
    *("type", "format", "language", "identifier", "source", "relation", "rights"),
)
# The further properties of the DCMI Metadata Terms.
_TERMS = (
    *("abstract", "accessRights", "accrualMethod", "accrualPeriodicity", "accrualPolicy", "alternative"),
    *("audience", "available", "bibliographicCitation", "conformsTo", "created", "dateAccepted"),
    *("dateCopyrighted", "dateSubmitted", "educationLevel", "extent", "hasFormat", "hasPart", "hasVersion"),
    *("instructionalMethod", "isFormatOf", "isPartOf", "isReferencedBy", "isReplacedBy", "isRequiredBy"),
    *("issued", "isVersionOf", "license", "mediator", "medium", "modified", "provenance", "references"),
    *("replaces", "requires", "rightsHolder", "spatial", "tableOfContents", "temporal", "valid"),
)
FIELDS = (*ELEMENTS, *_TERMS)
_BY_LOWER_CASE = {name.lower(): name for name in FIELDS}
# Such as "title", "dc.title", "dcterms:issued", "DC-Title" and, as DSpace writes it, "dc.date.issued[en]".
_SPELLING = re.compile(r"(dc(?:terms)?[-_.: ])?([a-z]+)(?:\.([a-z]+))?(?:\[[\w-]*\])?")
# The fields of a package's own metadata that stand for a Dublin Core field, if it does not have that.
_EQUIVALENTS = {
    "title": ("unittitle", "titleproper", "label", "name"),
    "description": ("external-description",),
}


class DescribedItem(Struct, frozen=True):
    """The description of a holding, or of one of its files or folders."""

    path: Annotated[bytes, Meta(description="The full path. It is empty for the holding itself.")]
    fields: Annotated[Description, Meta(description="The values of each Dublin Core field.")]


class DescriptionsEdited(Struct, frozen=True):
    changed: Annotated[int, Meta(description="The number of descriptions that have changed.")]
    unchanged: Annotated[int, Meta(description="The number of descriptions that already had these values.")]
    findings: Annotated[list[Finding], Meta(description="Why edits were left out.")]


def field_named(spelling: str) -> str | None:
    """Return the Dublin Core field that a typed name or a column's heading means."""
    if not (found := _SPELLING.fullmatch(spelling.strip().lower()[:200])) or found[2] not in _BY_LOWER_CASE:
        return None
    return _BY_LOWER_CASE.get(found[3]) or _BY_LOWER_CASE[found[2]]


def unknown_field(spelling: str) -> UsageError:
    similar = did_you_mean(re.sub(r"(?i)^dc(terms)?\W", "", spelling.strip()), FIELDS)
    return UsageError(
        f"'{show(spelling[:100])}' is not a Dublin Core field",
        similar or f"The main fields are {', '.join(ELEMENTS)}.",
    )


def tidied(fields: Mapping[str, Sequence[str]]) -> Description:
    """Return the fields under their standard names, without empty or repeated values. Raise if invalid."""
    result: Description = {}
    for spelling, values in fields.items():
        if not (name := field_named(spelling)):
            raise unknown_field(spelling)
        texts = [values] if isinstance(values, str) else values
        given = filter(None, (_tidied_value(name, text) for text in texts))
        result[name] = list(dict.fromkeys([*result.get(name, ()), *given]))
    check_size(result)
    return in_order(result)


def merged(first: Description, second: Description) -> Description:
    """Return the values that two rows give for one file."""
    second = tidied(second)
    return (
        tidied({name: [*first.get(name, ()), *second.get(name, ())] for name in first | second})
        if first
        else second
    )


def check_size(fields: Description) -> None:
    values = [value for values in fields.values() for value in values]
    if len(values) > MAX_VALUES or sum(map(len, values)) > MAX_LENGTH:
        raise TooLarge(
            f"one description can have at most {MAX_VALUES:,} values, with {MAX_LENGTH:,} characters in all"
        )


def _tidied_value(name: str, text: str) -> str:
    # Excel and Word write a vertical tab for a line break, which `splitlines` knows.
    lines = [line.replace("\t", " ").strip() for line in text.strip().splitlines()]
    if any(any(map(is_control, line)) for line in lines if not line.isprintable()):
        raise UsageError(
            f"the {name} '{show(text[:100])}' contains a control character or is not valid UTF-8"
        )
    return "\n".join(lines)


def in_order(fields: Description) -> Description:
    return {name: fields[name] for name in sorted(fields, key=FIELDS.index)}


def with_edits(deposited: Description, edits: Description) -> Description:
    """An edited field takes the place of the deposited one. An edit without values removes the field."""
    return in_order({name: values for name, values in (deposited | edits).items() if values})


def stated_by(metadata: Mapping[str, Sequence[str]]) -> Description:
    """Return the Dublin Core in a package's own metadata."""
    fields: Description = {}
    for name in FIELDS:
        if values := [
            value for key in (name.lower(), f"dc-{name.lower()}") for value in metadata.get(key, ())
        ]:
            fields[name] = list(dict.fromkeys(values))[:MAX_VALUES]
        elif other := next(filter(None, map(metadata.get, _EQUIVALENTS.get(name, ()))), None):
            fields[name] = [other[0]]  # A finding aid has a title for each of its parts too.
    return fields


def fields_searched_for(name: str) -> tuple[str, ...]:
    """Return the fields of the search index that the query NAME:WORD covers."""
    if not (standard := field_named(name)):
        return (name,)
    return (name, standard.lower(), f"dc-{standard.lower()}", *_EQUIVALENTS.get(standard, ()))


def searched_text(door: str, label: str, tags: Mapping[str, str], fields: Description) -> Description:
    """Return what a search finds of a holding itself. An asset's label is indexed with its packages."""
    texts = lower_cased(fields) | ({"id": [label]} if door == "nearline" else {})
    for name, value in tags.items():
        texts.setdefault("tag", []).append(f"{name} {value}")
        texts.setdefault(field_name(name) or "tag", []).append(value)
    return texts


def lower_cased(fields: Description) -> Description:
    return {name.lower(): list(values) for name, values in fields.items()}


def title_in(fields: Description) -> str:
    """Return one line that stands for the description in a list."""
    text = " ".join(next(iter(fields.get("title") or fields.get("description") or ()), "").split())
    return text if len(text) <= 300 else text[:297] + "..."

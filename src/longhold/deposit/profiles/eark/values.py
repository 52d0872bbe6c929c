"""The values that the rules allow, with the controlled vocabularies of CSIP and METS."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple


class Value(NamedTuple):
    words: str  # As they stand in a finding, after "expected".
    allows: Callable[[str], object]  # What is absent has the value "".


def one_of(*terms: str) -> Value:
    return Value(" or ".join(terms), frozenset(terms).__contains__)


def matching(words: str, pattern: str) -> Value:
    return Value(words, re.compile(pattern, re.DOTALL).fullmatch)


def optional(value: Value) -> Value:
    return Value(value.words, lambda text: not text or value.allows(text))


_DATE_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?")


def _time(text: str) -> datetime | None:
    try:
        midnight_as_start = text.replace("T24:00:00", "T00:00:00")
        return datetime.fromisoformat(midnight_as_start) if _DATE_TIME.fullmatch(text) else None
    except ValueError:
        return None


def _is_past(text: str) -> bool:
    time = _time(text)
    # The extra day covers every time zone.
    return time is not None and time.replace(tzinfo=UTC) < datetime.now(UTC) + timedelta(days=1)


def _terms(text: str) -> frozenset[str]:
    return frozenset(text.split("|"))


_CATEGORIES_OF_2_1 = _terms(
    "Textual works - Print|Textual works - Digital|Textual works - Electronic Serials|"
    "Digital Musical Composition (score-based representations)|Photographs - Print|Photographs - Digital|"
    "Other Graphic Images - Print|Other Graphic Images - Digital|Microforms|"
    "Audio - On Tangible Medium (digital or analog)|Audio - Media-independent (digital)|"
    "Motion Pictures - Digital and Physical Media|Video - File-based and Physical Media|Software|Datasets|"
    "Geospatial Data|Databases|Websites|Collection|Event|Interactive resource|Physical object|Service|"
    "Mixed"
)
_CATEGORIES = _CATEGORIES_OF_2_1 | _terms(
    "Musical Scores - Print|Musical Scores - Digital|Software and Video Games|Email|"
    "Geographic Information System (GIS) - Vector Data|GIS Raster and Georeferenced Images|"
    "GIS Vector and Raster Combined|Non-GIS Cartographic|2D and 3D Computer Aided Design|"
    "Design (schematics, architectural drawings) - Print|"
    "Scanned 3D Objects (output from photogrammetry scanning)|Web Archives|Image|Moving image|Sound|"
    "Still image|Text|Other|OTHER"
)


def _with_hyphens(text: str) -> str:
    """The vocabulary has dashes in some terms and hyphens in others."""
    return text.replace("\N{EN DASH}", "-")


TEXT = Value("a value", bool)
NOTHING = one_of("")._replace(words="none")
ONE = one_of("1")
AT_MOST_ONE = one_of("", "1")._replace(words="at most 1")
SOME = Value("at least 1", bool)
YES = one_of("yes")
XML_ID = matching(
    "a name that starts with a letter or _ and has no spaces or colons",
    r"[^\W\d][\w.\-\u00b7\u0300-\u036f]*",
)
DATE_TIME = Value("a date and time such as 2024-05-17T09:00:00", _time)
PAST = Value("a date and time that is not in the future", _is_past)
URL = matching("a URL", r"[A-Za-z][\w+.-]*://\S+")
SIP_PROFILE = matching(
    "https://earksip.dilcis.eu/profile/E-ARK-SIP.xml or a versioned name such as E-ARK-SIP-v2-2-0.xml",
    r"https://earksip\.dilcis\.eu/profile/E-ARK-SIP(-v\d+-\d+-\d+)?\.xml",
)
OTHER = one_of("OTHER", "Other")
CATEGORY = Value(
    "a content category such as Mixed, Datasets or OTHER", lambda text: _with_hyphens(text) in _CATEGORIES
)
OWN_CATEGORY = Value(
    "a category that the vocabulary does not have", lambda text: _with_hyphens(text) not in _CATEGORIES_OF_2_1
)
# The vocabulary grows with each version of each content information type specification (CITS).
INFORMATION_TYPE = matching(
    "a content information type such as MIXED, SIARD2 or OTHER",
    r"ERMS|SIARD1|SIARD2|SIARDDK|GeoData|MIXED|OTHER|cit[a-z0-9]+_v\d+_\d+",
)
OWN_INFORMATION_TYPE = Value(
    "a type that the vocabulary does not have", lambda text: text and not INFORMATION_TYPE.allows(text)
)
PACKAGE_TYPE = one_of("SIP", "AIP", "DIP", "AIU", "AIC")
STATUS = one_of("CURRENT", "SUPERSEDED")
PERSON_OR_ORGANIZATION = one_of("ORGANIZATION", "INDIVIDUAL")
IDENTIFICATION = one_of("IDENTIFICATIONCODE")
METADATA_TYPE = matching(
    "a metadata type of METS, such as DC, EAD, PREMIS or OTHER",
    "MARC|MODS|EAD|DC|NISOIMG|LC-AV|VRA|TEIHDR|DDI|FGDC|LOM|PREMIS(:(OBJECT|AGENT|RIGHTS|EVENT))?|TEXTMD|"
    "METSRIGHTS|ISO 19115:2003 NAP|EAC-CPF|LIDO|OTHER",
)
CHECKSUM_TYPE = matching(
    "a checksum type of METS, such as MD5 or SHA-256",
    "Adler-32|CRC32|HAVAL|MD5|MNP|SHA-(1|256|384|512)|TIGER|WHIRLPOOL",
)
# IANA registers new subtypes all the time, so only the form and the top-level type are checked.
MEDIA_TYPE = matching(
    "a media type such as text/plain",
    r"(?ai)(application|audio|font|haptics|image|message|model|multipart|text|video|\w+(?=/x-))"
    r"/\w[\w!#$&^.+-]{0,126}\s*(;.*)?",
)

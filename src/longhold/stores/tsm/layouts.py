"""The API's structures on Linux x86-64, naturally aligned. Fields that are not used are padding."""

from ctypes import Array, Structure, c_char, c_char_p, c_int, c_uint8, c_uint16, c_uint32, c_void_p
from typing import Any


def _struct(name: str, /, **fields: Any) -> Any:
    return type(name, (Structure,), {"_fields_": list(fields.items())})


def _text(length: int) -> type[Array[c_char]]:
    return c_char * length


def _versioned(name: str, version: int, /, **fields: Any) -> Any:
    """Return a structure type whose instances begin with this `stVersion`."""
    kind = _struct(name, stVersion=c_uint16, **fields)
    kind.__init__ = lambda self, **values: Structure.__init__(self, stVersion=version, **values)
    return kind


# The high word comes first.
Number = _struct("dsStruct64_t", hi=c_uint32, lo=c_uint32)
Date = _struct("dsmDate", year=c_uint16, month=c_uint8, day=c_uint8, time=c_uint8 * 3)
Name = _struct("dsmObjName", fs=_text(1025), hl=_text(1025), ll=_text(257), objType=c_uint8)

ApiVersion = _versioned(
    "dsmApiVersionEx", 2, version=c_uint16, release=c_uint16, level=c_uint16, subLevel=c_uint16, unicode=c_int
)
InitIn = _versioned(
    "dsmInitExIn_t",
    5,
    apiVersion=c_void_p,
    node=c_char_p,
    owner=c_char_p,
    password=c_char_p,
    userName=c_char_p,
    userPassword=c_char_p,
    applicationType=c_char_p,
    configfile=c_char_p,
    options=c_char_p,
    dirDelimiter=c_char,
    flags=c_int * 4,
    encryptionPassword=c_char_p,
    useTsmBuffers=c_int,
    numTsmBuffers=c_uint8,
    appVersion=c_void_p,
)
AppVersion = _versioned("dsmAppVersion", 1, numbers=c_uint16 * 4)
InitOut = _versioned("dsmInitExOut_t", 3, rest=c_int * 53)
Filespace = _versioned(
    "regFSData", 1, name=c_char_p, type=c_char_p, occupancy=Number, capacity=Number, attributes=c_uint16 * 252
)
Binding = _versioned(
    "mcBindKey", 1, mcName=_text(31), hasBackupGroup=c_int, hasArchiveGroup=c_int, destinations=_text(62)
)
Description = _versioned("sndArchiveData", 1, text=c_char_p)
Attributes = _versioned(
    "ObjAttr",
    4,
    owner=_text(65),
    sizeEstimate=Number,
    isCompressed=c_int,
    infoLength=c_uint16,
    info=c_char_p,
    mcName=c_char_p,
    flags=c_int * 2,
)
Block = _versioned(
    "DataBlk",
    3,
    bufferLen=c_uint32,
    numBytes=c_uint32,
    buffer=c_void_p,
    compressed=c_uint32,
    reserved=c_uint16,
)
Query = _versioned(
    "qryArchiveData",
    1,
    name=c_void_p,
    owner=c_char_p,
    insertedFrom=Date,
    insertedUntil=Date,
    expiresFrom=Date,
    expiresUntil=Date,
    description=c_char_p,
)
# Version 7 only has a longer `objInfo` at the end. Every library since 7.1 supports version 6.
Found = _versioned(
    "qryRespArchiveData",
    6,
    name=Name,
    copyGroup=c_uint32,
    mcName=_text(31),
    owner=_text(65),
    id=Number,
    reserved=Number,
    mediaClass=c_uint8,
    inserted=Date,
    expires=Date,
    description=_text(256),
    infoLength=c_uint16,
    info=_text(255),
    orderAndEstimate=c_uint32 * 7,
    compressType=c_uint8,
    retention=c_uint8 * 2,
    encryptionType=c_uint8,
    isDeduplicated=c_int,
)
Part = _versioned("PartialObjData", 1, offset=Number, length=Number)
GetList = _versioned("dsmGetList", 3, count=c_uint32, ids=c_void_p, parts=c_void_p)
# A union of 24 bytes, which is passed by value.
Deletion = _versioned("dsmDelInfo", 1, id=Number, padding=c_uint32 * 3)


def number(value: int) -> Any:
    return Number(*divmod(value, 2**32))


def value_of(given: Any) -> int:
    return int(given.hi << 32 | given.lo)

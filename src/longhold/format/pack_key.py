"""The key of a pack in a store. Only packio/ and format/ may use it, so nothing else can read a pack."""

from longhold.format.layout import PACKS


def pack_key(pack_id: str) -> str:
    return f"{PACKS}/{pack_id[:2]}/{pack_id}.tar"

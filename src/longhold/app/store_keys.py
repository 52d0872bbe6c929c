"""Take over the escrow keys and signers of an encrypted store that exists already."""

from longhold.config.stores import StoreSettings, place_of
from longhold.encoding.keys import keys_of
from longhold.errors import KeyUnusable, UsageError
from longhold.format.records import Identity
from longhold.util.names import show


def other_keys(settings: StoreSettings, name: str, found: Identity) -> dict[str, list[str]]:
    """Return the settings for the store's other keys. They are taken only from a signer that is trusted."""
    assert settings.encoding
    assert found.encryption
    place = show(place_of(settings)[1])
    keys, theirs = keys_of(settings.encoding, name), found.encryption
    if theirs.signer not in keys.trusted_signers:
        if keys.recipients[0] not in theirs.recipients:
            raise KeyUnusable(
                f"the key in {show(settings.key_file or '')} is not a key of the store at {place}",
                "Use the key file with which the store was set up, or one of its escrow keys.",
            )
        raise UsageError(
            f"your key can read the store at {place}, but another key has written to it last. That is "
            "expected if yours is an escrow key, or if the holder of an escrow key has used the store. "
            "Otherwise, the store may be forged",
            "Add --signer with the signer of that other key, which `longhold store add` has printed for "
            f"its holder. The store names the signer {theirs.signer}. Use that value only if it matches "
            "what that person tells you, or if you are "
            "sure that nobody else could write to the store.",
        )
    signers = {*settings.signers, theirs.signer, *theirs.other_signers} - {keys.signer}
    lists = {
        "escrow": list(dict.fromkeys([*keys.recipients, *theirs.recipients]))[1:],
        "signers": sorted(signers),
    }
    return {key: value for key, value in lists.items() if value}

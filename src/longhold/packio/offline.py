"""The errors that say which data must be recalled from tape."""

from collections.abc import Sequence

from longhold.errors import Offline


class OnTape(Offline):
    """These packs must be recalled. If a `store` is given, they must be recalled in that store."""

    def __init__(self, message: str, packs: Sequence[int], store: str | None = None) -> None:
        super().__init__(message)
        self.store = store
        self.packs = packs


class OnNldsTape(OnTape):
    """A tar of NLDS is needed. Its recall has been requested, so the reader only has to try again later."""

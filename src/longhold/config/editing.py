"""Change the stores and the policy in the settings file, and keep its comments and its layout."""

import fcntl
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import tomlkit
from msgspec.structs import replace
from tomlkit.items import InlineTable, Table

from longhold.config.load import FILE_NAME, Source, is_nlds, load_configuration, read_text
from longhold.config.settings import DEFAULT_STORE, Settings
from longhold.config.volumes import sync_folder
from longhold.errors import SettingsError
from longhold.util.names import show


class SettingsDraft:
    """The TOML file with changes that are not saved yet. Get one from `editing`."""

    def __init__(self, source: Source, path: Path) -> None:
        self.path, self.home = path, Path(source.home)
        self._source = source
        self.original = read_text(path) if path.exists() else ""
        self.before = self._load(self.original)
        self._document = tomlkit.parse(self.original)
        self._has_secret = False

    @property
    def text(self) -> str:
        text = tomlkit.dumps(self._document)
        return text.replace("\r\n", "\n").replace("\n", "\r\n") if "\r\n" in self.original else text

    @property
    def settings(self) -> Settings:
        """The settings that the changes would give. This raises if they are not valid."""
        return self._load(self.text)

    def defines(self, store: str) -> bool:
        return store in self._document.get("stores", ())

    def keep_default_store(self) -> None:
        """Write the store that exists only by default, because it would disappear beside another store."""
        folder = self.home / "store"
        if DEFAULT_STORE in self.before.stores and not self.defines(DEFAULT_STORE):
            path = "store" if self.path.parent == folder.parent else str(folder)
            self.set_store(DEFAULT_STORE, {"kind": "directory", "path": path})

    def set_store(self, name: str, values: Mapping[str, Any]) -> None:
        self._has_secret |= "secret_key" in values
        self._remove_section(name)
        if isinstance(stores := self._document.get("stores"), InlineTable):
            stores[name] = dict(values)
        else:  # The section is added as text, because tomlkit misplaces it beside dotted keys.
            before = tomlkit.dumps(self._document).rstrip("\r\n")
            section = tomlkit.dumps({"stores": {name: dict(values)}})
            self.revert_to(f"{before}\n\n{section}".lstrip("\n"))

    def remove_store(self, name: str) -> None:
        self.remove_from_policy(name)
        self._document.get("audit", {}).get("store_days", {}).pop(name, None)
        self._remove_section(name)

    def _remove_section(self, name: str) -> None:
        """Comments stay, because they may belong to the next section."""
        while self.defines(name):  # With dotted keys, each turn may remove only one line.
            stores: Any = self._document["stores"]
            if not isinstance(section := stores[name], Table) or f"\n[stores.{name}]" not in f"\n{self.text}":
                del stores[name]
                self.revert_to(self.text)
                continue
            for key in list(section):
                del section[key]
            text = f"\n{tomlkit.dumps(self._document)}".replace(f"\n[stores.{name}]", "\n", 1)
            self._document = tomlkit.parse(text.lstrip("\r\n").replace("\n\n\n\n", "\n\n"))

    def remove_from_policy(self, name: str) -> None:
        policy = self._document.get("policy", {})
        for names in (policy.get(use, ()) for use in ("cache", "copies", "drain", "wait_for")):
            if name in names:
                names.remove(name)

    def set_copies(self, names: list[str]) -> None:
        """Make these the permanent stores. They are listed only if the default would give others."""
        policy = self._document.get("policy", {})
        if not policy.get("copies"):
            with suppress(SettingsError):
                if self.settings.policy.copies == names:
                    return
            self._document.setdefault("policy", tomlkit.table())["copies"] = names
            return
        listed = policy["copies"]
        for place, name in enumerate(names):  # The list is changed in place, because it may have comments.
            if name not in listed:
                listed.insert(place, name)

    def set_cache(self, names: list[str]) -> None:
        self._document.setdefault("policy", tomlkit.table())["cache"] = names

    def revert_to(self, text: str) -> None:
        self._document = tomlkit.parse(text)

    def save(self) -> None:
        """Replace the file in one step. It keeps its owner and mode, unless it gains a secret."""
        target, before, after = self.path.resolve(), self.before, self.settings
        if replace(after, stores=before.stores, policy=before.policy, audit=before.audit) != before:
            raise SettingsError(
                f"longhold cannot edit {show(str(target))} without changing other settings",
                "Write its settings under headings such as [policy], and not with dots in their names.",
            )
        try:
            with NamedTemporaryFile(dir=target.parent, prefix=f".{target.name}-", delete=False) as file:
                try:
                    # A running server takes an empty file for one that an editor is still writing.
                    file.write((self.text or "\n").encode())
                    file.flush()
                    self._copy_permissions(target, file.fileno())
                    os.fsync(file.fileno())
                    os.replace(file.name, target)
                except BaseException:
                    os.unlink(file.name)
                    raise
            sync_folder(target.parent)
        except OSError as error:
            raise _cannot_write(target, error) from error

    def _copy_permissions(self, target: Path, descriptor: int) -> None:
        old = (target if target.exists() else target.parent).stat()
        if (old.st_uid, old.st_gid) != (os.geteuid(), os.getegid()):
            os.fchown(descriptor, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
        mode = stat.S_IMODE(old.st_mode) & 0o666 if target.exists() else 0o600
        os.fchmod(descriptor, mode & 0o660 if self._has_secret else mode)

    def _load(self, text: str) -> Settings:
        source = self._source
        return load_configuration(
            Path(source.home), source.config, source.environ, source.flags, text
        ).settings


@contextmanager
def editing(source: Source) -> Iterator[SettingsDraft]:
    """Yield a draft of the TOML file, while no other command can edit that file."""
    path = Path(source.home) / FILE_NAME
    if source.config and not is_nlds(named := Path(source.config), read_text(named)):
        path = named
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        lock = os.open(path.with_name(f".{path.name}.lock"), os.O_RDONLY | os.O_CREAT, 0o644)
    except OSError as error:
        raise _cannot_write(path, error) from error
    try:
        with suppress(OSError):  # Not every file system has locks.
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield SettingsDraft(source, path)
    finally:
        os.close(lock)


def _cannot_write(path: Path, error: OSError) -> SettingsError:
    return SettingsError(f"cannot change the settings file {show(str(path))}: {error.strerror}")

"""Work out which stores there are and what each is for, and check the storage policy."""

import os
from collections.abc import Callable
from itertools import combinations
from pathlib import Path

from msgspec.structs import replace

from longhold.config.settings import DEFAULT_STORE, PolicySettings, Settings
from longhold.config.stores import S3, Directory, Hsm, StoreSettings, Tsm, kind_of, place_of
from longhold.errors import SettingsError
from longhold.util.names import show


def with_stores(settings: Settings, home: Path, absolute: Callable[[str], str], source: str) -> Settings:
    stores = {name: _with_absolute_paths(store, absolute) for name, store in settings.stores.items()}
    policy = settings.policy
    if policy.kind == "tsm" and not any(isinstance(store, Tsm) for store in stores.values()):
        stores.setdefault("tsm", Tsm())
    if not stores or DEFAULT_STORE in policy.stores + policy.drain:
        stores = {DEFAULT_STORE: Directory(os.path.realpath(home / "store")), **stores}
    for first, second in combinations(stores, 2):
        location, longer = sorted(place_of(stores[name])[1].rstrip("/") + "/" for name in (first, second))
        if longer.startswith(location):
            raise SettingsError(
                f"{source}: stores.{first} and stores.{second} share a folder, so they are not two copies"
            )
    if not policy.copies:
        free = (name for name in stores if name not in policy.cache + policy.drain)
        policy = replace(
            policy, copies=[location for location in free if policy.kind in (None, kind_of(stores[location]))]
        )
    _check(policy, stores, source)
    for name in settings.audit.store_days.keys() - stores.keys():
        problem = f"{source}: audit.store_days names the store '{show(name)}', which is not defined"
        raise SettingsError(problem, f"The stores are: {', '.join(stores)}.")
    return replace(settings, stores=stores, policy=policy)


def _with_absolute_paths(store: StoreSettings, absolute: Callable[[str], str]) -> StoreSettings:
    match store:
        case Directory():
            return replace(store, path=absolute(store.path))
        case Hsm():
            return replace(store, path=absolute(store.path), mount=absolute(store.mount))
        case S3() if store.ca_file:
            return replace(store, ca_file=absolute(store.ca_file))
    return store


def _check(policy: PolicySettings, stores: dict[str, StoreSettings], source: str) -> None:
    def fault(problem: str, hint: str = "") -> SettingsError:
        return SettingsError(f"{source}: {problem}", hint)

    for name in (named := policy.stores + policy.drain):
        if name not in stores:
            known = f"The stores are: {', '.join(stores)}."
            raise fault(f"the policy names the store '{show(name)}', which is not defined", known)
        if named.count(name) > 1:
            raise fault(f"the policy names the store '{name}' twice")
    if policy.kind and not any(kind_of(stores[name]) == policy.kind for name in policy.copies):
        problem = f"policy.kind (LTP_IMPLEMENTATION) asks for a permanent store of the kind {policy.kind}"
        raise fault(problem, "docs/stores.md says how to define one.")
    if not policy.copies:
        raise fault("policy.copies needs at least one store that is not a cache")
    if name := next((name for name in policy.wait_for if name not in policy.copies), ""):
        raise fault(f"policy.wait_for names '{show(name)}', which is not one of policy.copies")
    if name := next((name for name in policy.cache if stores[name].has_tape), ""):
        raise fault(f"the store '{name}' is on tape, so it cannot be a cache")
    if policy.evict_to > policy.evict_above:
        raise fault("policy.evict_to is above policy.evict_above")
    for name, store in stores.items():
        if isinstance(store, Hsm) and os.path.commonpath((store.mount, store.path)) != store.mount:
            raise fault(f"stores.{name}.path does not lie under stores.{name}.mount")

#!/usr/bin/env python3
"""Restore the newest version of each holding. Usage: restore.py STORE OUT"""

import base64
import hashlib
import json
import os
import sys
from pathlib import Path
from typing import Any, Dict  # noqa: UP035
from urllib.parse import unquote_to_bytes

Table = Dict[Any, Any]  # noqa: UP006
problems: "list[object]" = []


def attempt(what: object, action: Any, *arguments: Any) -> None:
    try:
        action(*arguments)
    except (OSError, ValueError, KeyError) as error:
        problems.append(what)
        print(f"{what!r}: {error}", file=sys.stderr)


def check(digest: Any, expected: str) -> None:
    if digest.hexdigest() != expected:
        raise ValueError("damaged")


def replay(file: Path, holdings: Table, packs: Table, deletions: Table) -> None:
    """A holding's steps are the packs added to it, and the deletions from it."""
    text = file.read_bytes()
    check(hashlib.sha256(text[86:-2]), json.loads(text)["sha256"])
    number, change = (json.loads(text)["record"][key] for key in ("number", "change"))
    if change["type"] in ("pack-added", "pack-repacked"):
        name = change["pack"]["id"]
        packs[number] = dict(change, file=file.parents[2] / "packs" / name[:2] / (name + ".tar"))
    if change["type"] == "pack-repacked" and not packs[change["replaces"]]["file"].exists():
        packs[change["replaces"]]["successor"] = number  # The record that says so may be lost.
    elif change["type"] == "pack-added":
        holding = holdings.setdefault(change["holding"]["uid"], dict(change["holding"], steps=[]))
        holding["steps"].append(dict(change["version"], pack=number))
    elif change["type"] == "holding-changed":
        holdings[change["holding"]]["label"] = change["label"]
    elif change["type"] == "handed-over":
        holdings[change["holding"]].update(owner=change["owner"], label=change["label"])
    elif change["type"] == "packs-retired":
        for old, new in change["packs"]:
            packs[old]["successor"] = new
    elif change["type"] == "deleted":
        deletions[number] = dict(change, number=0)
        holdings[change["holding"]]["steps"].append(deletions[number])
    elif change["type"] == "undeleted":
        step = deletions[change["deletion"]]
        step.update(until=change["until"] or float("inf"), undone=number)
        if not step["paths"] and not step["versions"]:
            holdings[step["holding"]]["label"] = change["label"]


def newest_tree(holding: Table, packs: Table) -> Any:
    """None if the holding is deleted."""
    steps: "list[Table]" = []  # noqa: UP037
    newest = 2**31
    for step in reversed(holding["steps"]):
        # A deletion that was undone still holds for the versions that were made meanwhile.
        later = (one for one in reversed(steps) if "pack" in one and one["number"] >= step.get("until", 0))
        if "undone" in step and next(later, {"pack": step["undone"]})["pack"] >= step["undone"]:
            continue
        if step["number"] <= newest:
            if "pack" not in step and not step["paths"] and not step["versions"]:
                return None
            steps.append(step)
            newest = min(newest, step.get("back_to") or newest)
    start = max(step["number"] if step.get("fresh") else 0 for step in steps)
    tree: Table = {}
    for step in reversed(steps):
        for path in step.get("paths", ()):
            add(tree, {"path": path, "kind": "gone"})
        if "pack" in step and step["number"] >= start:
            attempt(f"pack {step['pack']}", add_pack, tree, step["pack"], packs)
    return tree


def add_pack(tree: Table, number: int, packs: Table) -> None:
    number = moved(number, 0, packs)[0]
    if "successor" in packs[number]:  # It was retired without one, because all its files were purged.
        return
    pack = packs[number]["pack"]
    with open(packs[number]["file"], "rb") as tar:
        tar.seek(pack["index_offset"])
        index = tar.read(pack["index_size"])
    check(hashlib.sha256(index), pack["index_sha256"])
    renumbered = dict(packs[number].get("renumbered", ()))
    relocated = {tuple(places[:2]): places[2:] for places in packs[number].get("relocated", ())}
    for entry in map(json.loads, index.splitlines()):
        content = renumbered.get(entry.get("content_pack"), entry.get("content_pack", number))
        if (entry.get("content_pack"), entry.get("offset")) in relocated:
            content, entry["offset"] = relocated[entry["content_pack"], entry["offset"]]
        if content and not entry.get("void"):
            add(tree, dict(entry, content_pack=content))


def moved(number: int, offset: int, packs: Table) -> Any:
    """Where that place is, once its pack's successors have taken over."""
    while packs[number].get("successor"):
        number = packs[number]["successor"]
        old, new = max([[0, 0]] + [shift for shift in packs[number]["shifts"] if shift[0] <= offset])
        offset += new - old
    return number, offset


def add(tree: Table, entry: Table) -> None:
    """A tree maps each name to [entry, children]; only a directory has children."""
    *folders, name = unquote_to_bytes(entry["path"]).split(b"/")[1:]
    for folder in folders:
        if folder not in tree or tree[folder][1] is None:
            if entry["kind"] == "gone":
                return
            tree[folder] = [None, {}]
        tree = tree[folder][1]
    before = tree.pop(name, [None, None])
    if entry["kind"] == "directory":
        tree[name] = [entry, before[1] or {}]
    elif entry["kind"] not in ("gone", "deleted"):
        tree[name] = [entry, None]


def link(source: bytes, name: bytes) -> bool:
    try:
        os.link(source, name)
    except OSError:  # Not every file system has hard links.
        return False
    return True


def write(name: bytes, entry: Table, packs: Table, written: Table) -> None:
    place = moved(entry["content_pack"], entry.get("offset", 0), packs)
    group = (*place, entry.get("link_group", 0)) if entry.get("shared") else None
    if place[1] >= 2**62:
        raise ValueError("the file was imported from NLDS and not converted, so only NLDS has its content")
    if entry["kind"] == "symlink":
        os.symlink(unquote_to_bytes(entry["target"]), name)
    elif group not in written or not link(written[group], name):
        digest, left = hashlib.sha256(), entry.get("size", 0)
        with open(packs[place[0]]["file"], "rb") as tar, open(name, "xb") as file:
            tar.seek(place[1])
            for start in range(0, left, 4096):
                block = tar.read(min(4096, left - start))
                digest.update(block)
                file.seek(start)
                file.write(block.rstrip(b"\0") if entry.get("sparse") else block)
            file.truncate(left)
        if digest.hexdigest() != entry["sha256"]:
            os.unlink(name)
        check(digest, entry["sha256"])
        if group:
            written[group] = os.path.abspath(name)
    describe(name, entry)


def describe(name: bytes, entry: Table) -> None:
    if os.geteuid() == 0:
        os.lchown(name, entry.get("uid", 0), entry.get("gid", 0))
    if entry["kind"] != "symlink":
        for key, value in entry.get("xattrs", {}).items():
            attempt((name, key), os.setxattr, name, unquote_to_bytes(key), base64.b64decode(value))
        os.chmod(name, entry.get("mode", 0))
    mtime = entry.get("mtime", 0) * 10**9 + entry.get("mtime_nsec", 0)
    os.utime(name, ns=(mtime, mtime), follow_symlinks=False)


def shows(entry: Any, children: Any) -> bool:
    return bool(entry) or any(shows(*below) for below in children.values())


def restore(tree: Table, packs: Table, written: Table) -> None:
    for name, (entry, children) in tree.items():
        if children is None:
            attempt(entry["path"], write, name, entry, packs, written)
        elif shows(entry, children):
            os.mkdir(name)
            os.chdir(name)
            restore(children, packs, written)
            os.chdir("..")
            if entry:
                attempt(entry["path"], describe, name, entry)


def main(store: Path, out: Path) -> None:
    holdings: Table = {}
    packs: Table = {}
    deletions: Table = {}
    records = sorted(store.glob("records/*/*.json"))
    if not records or int(records[-1].stem) != len(records):
        problems.append("records")
        print("Some records are missing.", file=sys.stderr)
    for file in records:
        attempt(str(file), replay, file, holdings, packs, deletions)
    for holding in holdings.values():
        tree = newest_tree(holding, packs)
        if tree is None:
            continue
        owner, label = (holding[key].replace("/", "_").lstrip(".")[:60] or "_" for key in ("owner", "label"))
        folder = out / owner / label
        if folder.exists():
            folder = out / owner / f"{label[:50]}-{holding['uid']}"
        folder.mkdir(parents=True)
        os.chdir(folder)
        restore(tree, packs, {})
    sys.exit(1 if problems else 0)


if __name__ == "__main__":
    sys.setrecursionlimit(20_000)
    main(*(Path(argument).resolve() for argument in sys.argv[1:3]))

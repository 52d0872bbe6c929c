"""The server does not trust what a client sends, and the client does not trust the server."""

import hashlib
import json

import pytest
from msgspec import msgpack

from longhold.client.transfer import Transfer
from longhold.errors import (
    BadPack,
    Conflict,
    LongholdError,
    NotFound,
    OverQuota,
    TooLarge,
    TransferEnded,
    UsageError,
)
from longhold.format.wire import VOID
from longhold.model import Finding, Tally
from longhold.nearline import messages
from longhold.nearline.put_plan import Extent
from tests.support import promises, trees


def line(path, kind="file", content=b"abc", digest=None, **more):
    text = json.dumps(
        {"path": path, "kind": kind, **({"size": len(content)} if kind == "file" else {}), **more}
    )
    return text.encode() + b"\n", content + (
        digest or hashlib.sha256(content).digest()
    ) if kind == "file" else b""


def pack(*lines):
    return (
        b"".join(map(b"".join, lines))
        + b"\n"
        + hashlib.sha256(b"".join(header for header, _ in lines)).digest()
    )


def begin_put(remote, label="made-up"):
    opening = messages.PutOpening(b"key", label, None, {}, False)
    transfer = Transfer(remote._connection, remote._connection.call("/transfers", opening, messages.Opened))
    transfer.call("turn", Extent(b"/top/in", b"/top"), messages.WriteLock)
    return transfer


def test_an_invalid_pack_is_refused_and_leaves_nothing(site, remote, tree):
    site.archive.put(tree, "anothers")
    theirs = next(iter(site.archive.entries("anothers", "twin.dat")))
    borrowed = {"sha256": theirs.sha256.hex(), "content_pack": theirs.pack, "offset": theirs.offset}
    transfer, good = begin_put(remote), line("/top/a")
    for why, body in {
        "checksum does not match": pack(line("/top/a", digest=b"x" * 32)),
        "plain absolute path": pack(line("/top/../etc/passwd")),
        "outside": pack(line("/etc/passwd")),
        "twice": pack(good, good),
        "not a folder": pack(line("/top/a", "symlink", target="/etc"), line("/top/a/b/passwd")),
        "not in the holding": pack(line("/top/a", "hardlink", target=theirs.path.decode(), **borrowed)),
        "cannot be a deleted": pack(line("/top/a", "deleted")),
        "cannot be a directory": pack(line("/top/a", "directory", size=9)),
        "invalid owner": pack(line("/top/a", uid=2**40)),
        "more data than it had announced": pack(line("/top/a", content=bytes(2000))),
        "is incomplete": pack(good)[:-40],
        "their checksum": pack(good)[:-1] + b"?",
        "cannot be read": pack(line("/top/a", mode=-1)),
    }.items():
        with pytest.raises(BadPack, match=why):
            transfer.send_pack([body], 1000, 5)
    with pytest.raises(LongholdError, match="sent 1 packs, but the server has 0"):
        transfer.call("end", messages.EndRequest(packs=1))
    assert (remote.job(transfer.job_id).state, len(list(remote.holdings()))) == ("failed", 1)
    promises.check_no_litter(site.home / "store")


def test_the_server_ignores_offsets_privileges_and_counts_from_the_client(site, remote):
    claims = {"offset": 7, "content_pack": 1, "sha256": "ab" * 32, "format": "fmt/1", "void": True}
    rights = {"ctime_ns": 7, "mode": 0o4755, "xattrs": {"security.capability": "AQ==", "user.a": "AQ=="}}
    (transfer := begin_put(remote)).send_pack([pack(line("/top/a", **claims, **rights))], 3, 1)
    transfer.tally = Tally(files=99, size=99, failed=-1, packs=5)
    transfer.report([Finding("note", "any", None, "two\nlines\0")])
    transfer.call("end", messages.EndRequest(packs=1))
    job, (entry,) = remote.follow(transfer.job_id), remote.entries("made-up")
    assert (job.state, job.tally.files, job.tally.size, job.tally.failed) == ("partial", 1, 3, 0)
    assert (entry.mode, entry.xattrs, entry.format, entry.content_pack) == (
        0o755,
        {b"user.a": b"\1"},
        None,
        None,
    )
    assert entry.ctime_ns == 0
    assert list(remote.findings(job.id))[-1].reason == r"two\nlines\x00"
    assert b"".join(remote.read("made-up", "a")) == b"abc"
    promises.check_with_outside_tools(site.home / "store")


def test_a_quota_holds_without_a_claim(remote):
    remote.set_quota("climate", 2)
    with pytest.raises(LongholdError, match="quota"):
        begin_put(remote).send_pack([pack(line("/top/a"))], 3, 1)
    assert list(remote.holdings()) == []


def test_void_bytes_count_towards_a_quota(site, remote):
    size, folder = 2**21, line("/top/in", "directory")
    remote.set_quota("climate", size + 1)
    body, transfer = pack(folder, line("/top/a", content=bytes(size), digest=VOID)), begin_put(remote)
    transfer.send_pack([body], size, 2)
    with pytest.raises(OverQuota):
        transfer.send_pack([body], size, 2)
    site.archive.rebuild(force=True)
    assert [group.used for group in remote.usage()] == [size]


def test_folders_that_are_nested_too_deeply_are_refused(remote):
    begin_put(remote).send_pack([pack(line("/top" + "/a" * 1000, "directory"))], 0, 1)
    with pytest.raises(TooLarge, match="nested too deeply"):
        begin_put(remote).send_pack([pack(line("/top" + "/a" * 30_000, "directory"))], 0, 1)


def test_a_path_from_a_server_cannot_lead_out_of_the_target(ada, remote, remote_for, proxy, tree, out):
    remote.put(trees.build(tree, {"aaaaaaaaaaaa": b"1"}))
    proxy.alter = lambda data, is_upward: data if is_upward else data.replace(b"a" * 12, b"../../escape")
    with pytest.raises(LongholdError, match="not plain"):
        remote_for(ada, proxy.port).get("tree", target=out)
    assert list(out.parent.rglob("escape")) == []


def test_an_unknown_value_from_a_newer_server_gets_a_clear_error(ada, remote_for, proxy):
    proxy.alter = lambda data, _: data.replace(msgpack.encode("local"), msgpack.encode("novel"))
    with pytest.raises(LongholdError, match="upgrade longhold"):
        remote_for(ada, proxy.port).account  # noqa: B018


def test_only_the_client_that_opened_a_transfer_can_use_it(site, remote, remote_for, tree):
    first, second = begin_put(remote), begin_put(remote)
    with pytest.raises(TransferEnded):
        first.send_pack([pack(line("/top/a"))], 3, 1)
    second._connection = remote_for(site.account("bo", "admin"))._connection
    with pytest.raises(Conflict, match="not a transfer that your client has opened"):
        second.report()
    holding = remote.put(trees.build(tree, {})).holding
    stranger = remote_for(site.account("cy", groups=["ocean"]))._connection
    for route in ("lookups", "checks", "contents", "selections"):
        with pytest.raises(NotFound):
            stranger.call(
                f"/holdings/{holding}/{route}", messages.PathsRequest(1, [bytes(tree / "notes.txt")])
            )
    with pytest.raises(UsageError, match="cannot be read"):
        stranger.call("/transfers", ["anything"])

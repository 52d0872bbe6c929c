"""What the conformance suite does not cover: the rclone process, and replacements that are cut short."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest

from longhold.errors import ObjectExists, ObjectMissing, StoreUnavailable
from longhold.stores.rclone import RcloneStore, _announced_length
from tests.support.proxy import Proxy
from tests.support.services import PASSWORD
from tests.support.trees import noise
from tests.support.waiting import PATIENCE, wait_for


@pytest.fixture(params=["sftp", "webdav"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def counted(webdav, tmp_path):
    """Return settings whose program notes each start, and a function that returns the process IDs."""
    program, notes = tmp_path / "counted-rclone", tmp_path / "starts"
    program.write_text(f'#!/bin/sh\necho $$ >>"{notes}"\nexec "{webdav.program}" "$@"\n')
    program.chmod(0o755)
    notes.touch()
    return webdav.settings(program=str(program)), lambda: list(map(int, notes.read_text().split()))


def living_in_group(leader):
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, group, *_ = status.read_text().rpartition(")")[2].split()
            if int(group) == leader and state != "Z":
                found.append(status.parent)
    return found


def through_proxy(server, tmp_path, closer):
    proxy = closer.enter_context(closing(Proxy(server.port)))
    (tmp_path / "proxied.conf").write_text(server.config.replace(f":{server.port}", f":{proxy.port}"))
    return proxy, server.settings(config_file=str(tmp_path / "proxied.conf"))


def test_one_process_serves_many_objects_and_threads_until_the_store_is_closed(counted, make_store):
    settings, started = counted
    make_store(settings).close()
    store = make_store(settings, create=False)
    assert len(started()) == 1
    keys = [f"in/{number:02}" for number in range(12)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: store.write(key, [key.encode()], 5), keys))
    assert [store.read_all(found.key).decode() for found in store.list("in")] == keys
    assert len(started()) == 2
    store.close()
    wait_for(lambda: not any(map(living_in_group, started())))
    assert store.read_all("in/00") == b"in/00"


def test_rclone_is_started_again_after_it_has_died(counted, make_store):
    settings, started = counted
    store = make_store(settings)
    store.write("a", [b"kept"], 4)
    os.kill(started()[0], signal.SIGKILL)
    assert store.read_all("a") == b"kept"
    assert len(started()) == 2


OPEN_STORE = """
import json, os, signal, sys, msgspec
from longhold.config.stores import StoreSettings
from longhold.stores import open_store

store = open_store("far", msgspec.convert(json.loads(sys.argv[1]), StoreSettings))
store.create()
"""
FORKS_AND_IS_KILLED = """
if os.fork() == 0:
    sys.stdin.read()
    os._exit(0)
store.write("a", [b"x"], 1)
os.kill(os.getpid(), signal.SIGKILL)
"""


def test_nothing_is_left_after_sigkill_even_while_a_forked_process_lives(counted, tmp_path):
    settings, started = counted
    (scratch := tmp_path / "scratch").mkdir()
    command = [sys.executable, "-c", OPEN_STORE + FORKS_AND_IS_KILLED, json.dumps(settings)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, env=os.environ | {"TMPDIR": str(scratch)}
    ) as killed:
        assert killed.wait(PATIENCE) == -signal.SIGKILL
        (leader,) = started()
        wait_for(lambda: not living_in_group(leader))
    assert list(scratch.iterdir()) == []


def test_rclone_has_no_terminal_and_shows_no_secret_in_the_process_list(counted, make_store):
    settings, started = counted
    make_store(settings)
    (leader,) = started()
    assert os.getsid(leader) == leader
    variables = dict(
        one.partition("=")[::2] for one in Path(f"/proc/{leader}/environ").read_text().split("\0")
    )
    shown = "".join((process / "cmdline").read_text() for process in living_in_group(leader))
    assert "rcd" in shown
    for secret in (variables["RCLONE_RC_USER"], variables["RCLONE_RC_PASS"], PASSWORD):
        assert secret not in shown


@pytest.mark.parametrize(
    ("change", "advice"),
    [({"program": "./absent"}, "apt install rclone"), ({"remote": "unknown:a"}, "Run `rclone config`")],
    ids=["missing program", "unknown remote"],
)
def test_a_wrong_setup_is_an_outage_with_advice(webdav, make_store, change, advice):
    store = make_store(webdav.settings(**change), create=False)
    health = store.health()
    assert (health.up, health.is_absent) == (False, False)
    assert advice in health.reason
    with pytest.raises(StoreUnavailable, match=advice):
        store.read_all("a")


def test_the_reason_why_rclone_did_not_start_is_shown(webdav, make_store, monkeypatch):
    monkeypatch.setenv("RCLONE_BWLIMIT", "nonsense")
    health = make_store(webdav.settings(), create=False).health()
    assert not health.up
    assert "nonsense" in health.reason


def test_an_encrypted_configuration_without_its_password_is_an_outage(webdav, make_store, tmp_path):
    (tmp_path / "secret.conf").write_text("RCLONE_ENCRYPT_V0:\n" + "A" * 64 + "\n")
    health = make_store(webdav.settings(config_file=str(tmp_path / "secret.conf")), create=False).health()
    assert not health.up
    assert "RCLONE_CONFIG_PASS" in health.reason


def test_variables_cannot_make_rclone_skip_or_hide_objects(webdav, make_store, monkeypatch):
    for name in ("DRY_RUN", "IGNORE_EXISTING", "UPDATE", "IMMUTABLE", "QUIET"):
        monkeypatch.setenv(f"RCLONE_{name}", "true")
    for name, value in {"EXCLUDE": "*", "MIN_SIZE": "1M", "BACKUP_DIR": "far:kept"}.items():
        monkeypatch.setenv(f"RCLONE_{name}", value)
    store = make_store(webdav.settings())
    store.write("in/a", [b"old"], 3)
    store.replace("in/a", [b"new"], 3)
    assert (list(store.list("in")), store.read_all("in/a")) == ([("in/a", 3)], b"new")


def test_the_path_of_the_remote_may_have_odd_characters(webdav, make_store):
    settings = webdav.settings()
    settings["remote"] += "/a] [b,c=d?#%20 é"
    store = make_store(settings)
    store.write("a", [b"odd"], 3)
    assert store.read_all("a") == (webdav.folder_of(settings) / "a").read_bytes() == b"odd"


def test_a_folder_that_has_disappeared_is_down_and_is_not_made_again(server, make_store):
    store = make_store(settings := server.settings())
    store.write("in/a", [b"x"], 1)
    folder = server.folder_of(settings)
    with server.stopped():
        folder.rename(f"{folder}-away")
    assert store.health().is_absent
    with server.stopped():
        folder.mkdir()
    assert store.health().is_absent
    backend = store.inner  # The retries would only take time.
    for call in (backend.stat, backend.read_all, backend.delete, lambda key: backend.write(key, [b"x"], 1)):
        with pytest.raises(StoreUnavailable, match="missing or empty"):
            call("in/a")
    with pytest.raises(StoreUnavailable):
        list(backend.list("in"))
    assert list(folder.iterdir()) == []


def test_a_remote_with_buckets_and_without_renames(webdav, make_store):
    store = make_store(webdav.settings(remote=":memory:bucket/archive"), create=False)
    assert store.health().is_absent
    store.create()
    assert store.health().up
    store.write("in/a", [b"old"], 3)
    with pytest.raises(ObjectExists):
        store.write("in/a", [b"two"], 3)
    store.replace("in/a", [b"new"], 3)
    assert (store.read_all("in/a"), list(store.unfinished())) == (b"new", [])


class Died(BaseException):
    pass


def die_in_replace(store, key, moves):
    """Replace an object, but let no request reach rclone after so many moves."""
    rclone, done = store.inner._rclone, []
    call = rclone.call

    def call_or_die(action, operation, *arguments, **parameters):
        if done.count("operations/movefile") == moves:
            raise Died
        done.append(operation)
        return call(action, operation, *arguments, **parameters)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rclone, "call", call_or_die)
        with pytest.raises(Died):
            store.replace(key, [b"newer"], 5)


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(("moves", "content"), [(1, b"old"), (2, b"newer")])
def test_an_object_survives_a_death_in_the_middle_of_its_replacement(server, make_store, moves, content):
    store = make_store(settings := server.settings())
    folder = server.folder_of(settings)
    store.write("in/deep/a", [b"old"], 3)
    die_in_replace(store, "in/deep/a", moves)
    left = files_in(folder)
    assert ("in/deep/a" in left) == (moves == 2)
    assert (store.read_all("in/deep/a"), store.read_all("in/deep/a", 1, 2)) == (content, content[1:3])
    assert list(store.list("in")) == [store.stat("in/deep/a")] == [("in/deep/a", len(content))]
    assert list(store.unfinished()) == ["in/deep/a"]
    with pytest.raises(ObjectExists):
        store.write("in/deep/a", [b"other"], 5)
    assert files_in(folder) == left
    store.discard_unfinished("in/deep/a")
    assert files_in(folder) == [".incoming/keep", "in/deep/a"]
    assert store.read_all("in/deep/a") == content


def test_an_interrupted_replacement_can_be_repeated_or_deleted(webdav, make_store):
    store = make_store(settings := webdav.settings())
    store.write("a", [b"old"], 3)
    die_in_replace(store, "a", 1)
    store.replace("a", [b"third"], 5)
    assert store.read_all("a") == b"third"
    die_in_replace(store, "a", 1)
    store.delete("a")
    assert files_in(webdav.folder_of(settings)) == [".incoming/keep"]
    with pytest.raises(ObjectMissing):
        store.stat("a")


@pytest.mark.parametrize("moves", [0, 1, 2])
def test_an_object_survives_if_another_machine_cleans_up_during_its_replacement(
    webdav, make_store, monkeypatch, moves
):
    store = make_store(settings := webdav.settings())
    # The locks are named after the remote, so this store does not share them.
    other = make_store(settings | {"remote": settings["remote"].replace(":", ":/")}, create=False)
    store.write("a", [b"old"], 3)
    done = []

    def move(*arguments):
        if len(done) == moves == 0:
            other.discard_unfinished("a")
        done.append(True)
        RcloneStore._move(store.inner, *arguments)
        if len(done) == moves:
            other.discard_unfinished("a")

    monkeypatch.setattr(store.inner, "_move", move)
    with suppress(StoreUnavailable):
        store.replace("a", [b"new"], 3)
    assert (webdav.folder_of(settings) / "a").read_bytes() == (b"new" if moves == 2 else b"old")


def test_the_old_object_stays_if_the_network_changes_the_new_bytes(webdav, make_store, tmp_path, closer):
    proxy, settings = through_proxy(webdav, tmp_path, closer)
    store = make_store(settings)
    store.write("a", [b"old"], 3)
    proxy.alter = lambda data, is_upward: data.replace(b"zzzz", b"zyzz") if is_upward else data
    with pytest.raises(StoreUnavailable, match="different content"):
        store.replace("a", [b"zzzz"], 4)
    assert (store.read_all("a"), list(store.unfinished())) == (b"old", [])


def test_a_reply_that_is_cut_short_is_an_outage_and_the_read_resumes(webdav, make_store, tmp_path, closer):
    proxy, settings = through_proxy(webdav, tmp_path, closer)
    store, content = make_store(settings), noise(3 * 2**20)
    store.write("a", [content], len(content))
    proxy.cut_after(2**21, upward=False)
    with pytest.raises(StoreUnavailable):
        store.inner.read_all("a")
    cuts = proxy.cut_after(2**21, upward=False)
    assert store.read_all("a") == content
    assert cuts


@pytest.mark.parametrize(
    ("headers", "length"),
    [
        ({"Content-Range": "bytes 2-4/9"}, 3),
        ({"Content-Range": "bytes 2-3/4"}, 2),
        ({"Content-Range": "bytes 2-3/9"}, None),
        ({"Content-Range": "bytes 0-2/9"}, None),
        ({"Content-Range": "bytes 2-4/9", "Content-Encoding": "gzip"}, None),
        ({"Content-Length": "3"}, None),
        ({}, None),
    ],
)
def test_only_the_requested_range_is_accepted(headers, length):
    assert _announced_length(headers, 2, 3) == length

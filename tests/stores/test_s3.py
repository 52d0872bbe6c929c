import time
from functools import partial
from pathlib import Path

import pytest

from longhold.errors import ObjectExists, ObjectMissing, StoreUnavailable
from longhold.stores import s3_upload
from tests.support import trees
from tests.support.faults import Watched
from tests.support.promises import bytes_in, check_round_trip
from tests.support.s3_proxy import Reply, s3_error
from tests.support.services import PASSWORD
from tests.support.store_servers import MinioWithTls, toml

NO_GRACE = "[deletion]\ngrace_days = 0\n"
PART = 5 * 2**20
LARGE = trees.noise(2 * PART + 1000)


def uploads_of(store):
    return store.inner.bucket.call("list_multipart_uploads", Prefix="a").get("Uploads", [])


@pytest.mark.parametrize(("max_parts", "parts"), [(10_000, 3), (2, 2)])
@pytest.mark.parametrize("checksum", ["crc32", "md5"])
def test_the_parts_grow_with_the_length(minio, make_store, max_parts, parts, checksum):
    store = make_store(minio.settings(part_bytes=PART, max_parts=max_parts, checksum=checksum))
    store.write("a", [LARGE], len(LARGE))
    assert store.inner.bucket.call("head_object", "a")["ETag"].endswith(f'-{parts}"')
    assert store.read_all("a") == LARGE


@pytest.mark.parametrize("size", [1000, len(LARGE)])
def test_the_server_refuses_bytes_that_changed_on_the_way(minio, make_store, proxy_to, size):
    proxy = proxy_to(minio, settings := minio.settings(part_bytes=PART))
    store = make_store(settings)
    proxy.alter = lambda data, is_upward: data.replace(b"zzzz", b"zyzz", 1) if is_upward else data
    with pytest.raises(StoreUnavailable, match="ChecksumMismatch"):
        store.write("a", [b"z" * size], size)
    with pytest.raises(ObjectMissing):
        store.stat("a")
    assert uploads_of(store) == []


def test_a_cut_part_is_sent_again_and_a_cut_read_goes_on(minio, make_store, proxy_to):
    proxy = proxy_to(minio, settings := minio.settings(part_bytes=PART))
    store = make_store(settings)
    cuts = proxy.cut_after(PART, upward=True)
    store.write("a", [LARGE], len(LARGE))
    more_cuts = proxy.cut_after(3 * 2**20, upward=False, times=3)
    assert store.read_all("a") == LARGE
    assert (len(cuts), len(more_cuts)) == (1, 3)


def test_the_upload_of_a_dead_process_is_aborted_with_its_key(minio, make_store):
    store = make_store(minio.settings())
    store.inner.bucket.call("create_multipart_upload", "a")
    assert len(uploads_of(store)) == 1
    store.delete("a")
    assert uploads_of(store) == []


def test_tls_needs_the_private_ca(service, make_store):
    server = service(MinioWithTls)
    store = make_store(settings := server.settings())
    store.write("a", [b"kept"], 4)
    assert store.read_all("a") == b"kept"
    assert "ca_file" in make_store(settings | {"ca_file": None}, create=False).health().reason


def test_only_the_keys_in_the_settings_are_used_and_none_is_shown(minio, make_store, monkeypatch, tmp_path):
    make_store(settings := minio.settings())
    (tmp_path / "broken").write_text("[not a profile")
    for name in ("CONFIG_FILE", "SHARED_CREDENTIALS_FILE", "PROFILE"):
        monkeypatch.setenv(f"AWS_{name}", str(tmp_path / "broken"))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "longhold")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", PASSWORD)
    monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", minio.url)
    assert make_store(settings, create=False).health().up
    with pytest.raises(StoreUnavailable, match="Check the store's access_key") as refusal:
        make_store(settings | {"secret_key": "wrong-secret"}, create=False).read_all("a")
    assert "wrong-secret" not in str(refusal.value)


def test_small_neighbouring_files_are_read_together(minio, open_archive):
    tree, reads = trees.build("many", {str(n): trees.noise(16_000, n) for n in range(200)}), []

    def note(event, key):
        if event == "read" and key.startswith("packs/"):
            reads.append(key)

    archive = open_archive(toml(s3=minio.settings()), lambda store: Watched(store, note))
    archive.put(tree)
    check_round_trip(archive, "many", tree)
    assert len(reads) == 1


def names_in(store):
    """Return the name of each object in the bucket, once for each of its versions, and of each upload."""
    bucket = store.inner.bucket
    page = bucket.call("list_object_versions")
    found = (*page.get("Versions", ()), *page.get("DeleteMarkers", ()))
    uploads = bucket.call("list_multipart_uploads").get("Uploads", ())
    return sorted(one["Key"] for one in (*found, *uploads) if not one["Key"].endswith("overwrite-test"))


def set_versioning(store, status="Enabled"):
    store.inner.bucket.call("put_bucket_versioning", VersioningConfiguration={"Status": status})


@pytest.mark.parametrize("status", ["Enabled", "Suspended"])
def test_in_a_versioned_bucket_replace_and_delete_leave_no_old_bytes(minio, make_store, status):
    set_versioning(store := make_store(minio.settings(part_bytes=PART, prefix="in/here")))
    store.write("a", [LARGE], len(LARGE))
    store.write("ab", [b"kept"], 4)
    set_versioning(store, status)
    store.replace("a", [b"new"], 3)
    assert (names_in(store), store.read_all("a")) == (["in/here/a", "in/here/ab"], b"new")
    store.delete("a")
    store.delete("a")
    assert names_in(store) == ["in/here/ab"]


def test_the_version_that_a_broken_replace_has_superseded_is_unfinished_work(proxied_s3, make_store):
    set_versioning(store := make_store(proxied_s3.settings))
    store.write("a", [b"old"], 3)
    healthy = proxied_s3.answer
    proxied_s3.answer = lambda request, forward: Reply(502) if request.method == "DELETE" else forward()
    with pytest.raises(StoreUnavailable):
        store.replace("a", [b"new"], 3)
    proxied_s3.answer = healthy
    assert list(store.unfinished()) == ["a"]
    store.discard_unfinished("a")
    assert (names_in(store), store.read_all("a")) == (["a"], b"new")


@pytest.mark.parametrize(
    ("query", "right"), [("versions", "s3:ListBucketVersions"), ("versionId", "s3:DeleteObjectVersion")]
)
def test_a_delete_that_only_hides_the_bytes_fails_until_it_has_the_right(
    proxied_s3, make_store, query, right
):
    set_versioning(store := make_store(proxied_s3.settings))
    store.write("a", [b"old"], 3)
    healthy, proxied_s3.answer = proxied_s3.answer, denying(query)
    for _ in range(2):
        with pytest.raises(StoreUnavailable, match=right):
            store.delete("a")
    proxied_s3.answer = healthy
    store.delete("a")
    assert names_in(store) == []


def denying(*queries):
    """Refuse the GET and DELETE requests whose query begins with one of these words."""
    return lambda request, forward: (
        s3_error(403, "AccessDenied")
        if request.query.startswith(queries) and request.method in ("GET", "DELETE")
        else forward()
    )


def test_deleting_needs_no_right_to_list_uploads_or_versions(proxied_s3, make_store):
    store = make_store(proxied_s3.settings | {"part_bytes": PART})
    store.write("a", [b"old"], 3)

    def broken():
        yield LARGE[: PART + 1]
        proxied_s3.answer = denying("uploadId")
        raise KeyboardInterrupt

    healthy = proxied_s3.answer
    with pytest.raises(KeyboardInterrupt):
        store.replace("a", broken(), len(LARGE))
    with pytest.raises(StoreUnavailable, match="s3:AbortMultipartUpload"):
        store.discard_unfinished("a")
    proxied_s3.answer = denying("uploads", "version")
    assert list(store.unfinished()) == ["a"]
    store.delete("a")
    proxied_s3.answer = healthy
    assert names_in(store) == []


def test_a_server_that_refuses_conditional_writes_still_writes_each_key_once(proxied_s3, make_store):
    proxied_s3.answer = lambda request, forward: (
        s3_error(501, "NotImplemented") if "if-none-match" in request.headers else forward()
    )
    store = make_store(proxied_s3.settings | {"part_bytes": PART})
    for key, content in (("short", b"first"), ("long", LARGE[: PART + 1])):
        store.write(key, [content], len(content))
        with pytest.raises(ObjectExists):
            store.write(key, [content[::-1]], len(content))
        assert store.read_all(key) == content
    assert names_in(store) == ["long", "short"]


def test_the_lock_of_a_dead_writer_holds_a_key_only_for_the_time_out(rclone, make_store):
    store = make_store(rclone.settings(timeout_seconds=30))
    bucket, lock = store.inner.bucket, ".incoming/a@0.lock"
    bucket.put_small(lock, Metadata={"mtime": str(time.time() - 60)})  # rclone gives the object this time.
    assert list(store.unfinished()) == ["a"]
    store.write("a", [b"kept"], 4)
    assert store.read_all("a") == b"kept"


def test_an_object_too_large_for_one_copy_is_replaced_in_parts(minio, make_store, monkeypatch):
    monkeypatch.setattr(s3_upload, "_MAX_COPY_BYTES", PART)
    store = make_store(minio.settings())
    store.write("a", [b"old"], 3)
    store.replace("a", [LARGE], len(LARGE))
    assert (store.read_all("a") == LARGE, names_in(store)) == (True, ["a"])


@pytest.mark.parametrize("kind", ["minio", "rclone"])
def test_a_listing_of_several_pages_is_in_key_order(request, make_store, monkeypatch, kind):
    store, keys = make_store(request.getfixturevalue(kind).settings()), [f"p/{n}" for n in range(7)]
    for key in keys[2:] + keys[:2]:
        store.write(key, [b"x"], 1)
    monkeypatch.setattr(store.inner.bucket, "pages", partial(store.inner.bucket.pages, MaxKeys=2))
    assert [one.key for one in store.list("p")] == keys
    assert [one.key for one in store.list("p", after="p/0")] == keys[1:]


@pytest.mark.parametrize("kind", ["rclone", "minio"])
def test_put_get_rm_and_purge_leave_none_of_the_deleted_bytes(
    request, make_store, open_archive, longhold, kind
):
    server = request.getfixturevalue(kind)
    store = make_store(settings := server.settings())
    if kind == "minio":
        set_versioning(store)
    tree = trees.build("data", {"secret": b"the words to forget", "kept": b"the words to keep"})
    archive = open_archive(toml(s3=settings) + NO_GRACE)
    archive.put(tree)
    check_round_trip(archive, "data", tree)
    assert b"the words to forget" in bytes_in(folder := server.folder_of(settings))
    longhold("rm", "data", "data/secret", "--yes")
    longhold("purge")
    assert b"the words to forget" not in bytes_in(folder)
    (tree / "secret").unlink()
    assert archive.verify().state == "done"
    archive.get("data", target="back")
    assert trees.files_in(Path("back/data")) == trees.files_in(tree)


def test_an_eviction_frees_the_room_in_a_versioned_bucket(minio, make_store, open_archive, tree):
    set_versioning(store := make_store(settings := minio.settings()))
    disk = {"kind": "directory", "path": "store"}
    archive = open_archive(toml(s3=settings, disk=disk, policy={"cache": ["s3"]}))
    archive.put(tree)
    archive.migrate()
    assert any(name.startswith("packs/") for name in names_in(store))
    archive.evict(everything=True)
    assert not any(name.startswith("packs/") for name in names_in(store))

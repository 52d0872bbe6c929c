import pytest

from longhold.errors import ObjectMissing, StoreUnavailable
from tests.support import trees
from tests.support.faults import Watched
from tests.support.promises import check_round_trip
from tests.support.services import PASSWORD
from tests.support.store_servers import MinioWithTls, toml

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


def test_only_the_keys_in_the_settings_count_and_none_is_told(minio, make_store, monkeypatch, tmp_path):
    make_store(settings := minio.settings())
    (tmp_path / "broken").write_text("[not a profile")
    for name in ("CONFIG_FILE", "SHARED_CREDENTIALS_FILE", "PROFILE"):
        monkeypatch.setenv(f"AWS_{name}", str(tmp_path / "broken"))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "longhold")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", PASSWORD)
    monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", minio.url)
    assert make_store(settings, create=False).health().up
    with pytest.raises(StoreUnavailable, match="Check access_key") as refusal:
        make_store(settings | {"secret_key": "wrong-secret"}, create=False).read_all("a")
    assert "wrong-secret" not in str(refusal.value)


def test_small_files_that_lie_near_are_read_together(minio, open_archive):
    tree, reads = trees.build("many", {str(n): trees.noise(16_000, n) for n in range(200)}), []

    def note(event, key):
        if event == "read" and key.startswith("packs/"):
            reads.append(key)

    archive = open_archive(toml(s3=minio.settings()), lambda store: Watched(store, note))
    archive.put(tree)
    check_round_trip(archive, "many", tree)
    assert len(reads) == 1

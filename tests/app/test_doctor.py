import pytest

from tests.support.services import PASSWORD, PostgreSQL, free_port
from tests.support.store_servers import toml


def checks(longhold, code=0):
    result = longhold("doctor", "--json", code=code)
    assert PASSWORD not in result.out + result.err
    return [tuple(check.values()) for check in result.json["checks"]]


def not_ok(longhold, code):
    return {subject: detail for subject, state, detail in checks(longhold, code) if state != "ok"}


def test_a_new_home_is_sound_and_is_not_made(longhold, home):
    assert not_ok(longhold, 0) == {}
    assert not home.exists()


def test_a_sound_cluster(postgresql_cluster, longhold, tree, monkeypatch):
    with PostgreSQL(durable=True) as server, server.database() as url:
        monkeypatch.setenv("LONGHOLD_CATALOG_URL", url)
        longhold("put", tree)
        found = checks(longhold)
    assert {state for _, state, _ in found} == {"ok"}
    assert "not configured" not in str(
        [detail for subject, _, detail in found if subject in ("broker", "redis")]
    )


def test_a_database_that_would_lose_commits(cluster, longhold):
    assert "a power failure can undo changes" in str(checks(longhold, 1))


@pytest.mark.parametrize("scheme", ["postgresql", "mysql"])
def test_every_service_that_is_down_is_named_with_what_to_do(longhold, monkeypatch, scheme):
    place = f"me:{PASSWORD}@127.0.0.1:{free_port()}"
    monkeypatch.setenv("LONGHOLD_CATALOG_URL", f"{scheme}://{place}/archive")
    monkeypatch.setenv("LONGHOLD_BROKER_URL", f"amqp://{place}/archive")
    monkeypatch.setenv("LONGHOLD_REDIS_URL", f"redis://{place}/0")
    monkeypatch.setenv("LONGHOLD_SCAN_CLAMD", place.partition("@")[2])
    found = not_ok(longhold, 1)
    for subject, key in {"catalog": "url", "broker": "url", "redis": "url", "scanner": "clamd"}.items():
        assert found[subject].endswith(f"or correct the setting {subject.removesuffix('ner')}.{key}.")


def test_a_missing_store_a_blocked_folder_and_work_that_nobody_takes(longhold, home, tree):
    longhold("put", tree, "--queue")
    (home / "store").rename(home / "unmounted")
    (home / "logs").touch()
    found = not_ok(longhold, 1)
    assert "mounted" in found["store disk"]
    assert "logs is not a folder" in found["folders"]
    assert "longhold run index" in found["workers"]


def test_a_new_store_passes_only_if_its_server_accepts_the_credentials(open_archive, minio, xrootd):
    wrong = minio.settings() | {"secret_key": "not this one"}
    archive = open_archive(toml(s3=minio.settings(), tape=xrootd.settings(), wrong=wrong))
    states = {check.subject: check.state for check in archive.doctor()}
    assert [states[f"store {name}"] for name in ("s3", "tape", "wrong")] == ["ok", "ok", "failed"]


def test_a_renamed_store_is_reported_as_missing(open_archive, tree):
    one, two = ({"kind": "directory", "path": name} for name in ("one", "two"))
    before = open_archive(toml(one=one, two=two))
    before.put(tree)
    before.migrate()
    archive = open_archive(toml(first=one, two=two))
    assert any(
        "lists copies in the store 'one'" in check.detail
        for check in archive.doctor()
        if check.state == "failed"
    )
    archive.rebuild()
    assert [check for check in archive.doctor() if check.state == "failed"] == []

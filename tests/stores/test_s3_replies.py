"""An object counts as missing or damaged only if the S3 server itself says so."""

from dataclasses import replace

import pytest

from longhold.errors import ObjectMissing, StoreUnavailable
from tests.support.promises import check_round_trip
from tests.support.s3_proxy import Reply, s3_error
from tests.support.store_servers import toml

CONTENT = b"0123456789" * 10
PAGE = b"<html><body>Please sign in</body></html>"
FOREIGN = {
    "a proxy's 404": Reply(404, PAGE, {"content-type": "text/html"}),
    "an empty 404": Reply(404),
    "a page": Reply(200, PAGE, {"content-type": "text/html", "etag": '"1"'}),
    "a page that is not XML": Reply(200, b"<!DOCTYPE html><p>Soon<br>", {"content-type": "text/html"}),
    "a gateway's JSON": Reply(200, b'{"maintenance": true}', {"etag": '"1"'}),
    "a redirect": Reply(302, headers={"location": "/sign-in"}),
    "a teapot": Reply(418),
    **{
        code: s3_error(status, code)
        for status, code in (
            (404, "NoSuchBucket"),
            (403, "AccessDenied"),
            (403, "QuotaExceeded"),
            (400, "ExpiredToken"),
            (400, "Throttling"),
            (400, "RequestLimitExceeded"),
            (412, "PreconditionFailed"),
            (416, "InvalidRange"),
            (429, "TooManyRequests"),
            (503, "SlowDown"),
            (509, "BandwidthLimitExceeded"),
            (301, "PermanentRedirect"),
        )
    },
}


@pytest.fixture
def store(proxied_s3, make_store):
    store = make_store(proxied_s3.settings).inner
    store.write("in/a", [CONTENT], len(CONTENT))
    return store


def test_a_reply_that_is_not_about_the_object_is_an_outage(store, proxied_s3):
    calls = (
        lambda: store.stat("in/a"),
        lambda: store.read_all("in/a"),
        lambda: store.read_all("in/a", 5, 5),
        lambda: store.is_ready("in/a"),
        lambda: store.delete("in/a"),
        lambda: list(store.list("in")),
        lambda: list(store.unfinished()),
    )
    for name, reply in FOREIGN.items():
        proxied_s3.answer = lambda *_, reply=reply: reply
        for call in calls:
            with pytest.raises(StoreUnavailable):
                pytest.fail(f"{name} gave {call()!r}")
        health = store.health()
        assert (health.up, health.is_absent) == (False, name == "NoSuchBucket"), name


@pytest.mark.parametrize("methods", [["HEAD"], ["HEAD", "GET"]])
def test_a_404_for_objects_alone_is_an_outage(store, proxied_s3, methods):
    proxied_s3.answer = lambda request, forward: (
        Reply(404) if request.key and request.method in methods else forward()
    )
    assert store.health().up
    with pytest.raises(StoreUnavailable):
        store.stat("in/a")


def test_the_servers_own_404_means_missing(store):
    with pytest.raises(ObjectMissing):
        store.stat("in/b")


def with_headers(reply, body=None, **headers):
    changed = {name.replace("_", "-"): value for name, value in headers.items()}
    return replace(reply, body=body or reply.body, headers=reply.headers | changed)


def range_ignored(reply):
    return replace(with_headers(reply, CONTENT, content_range=None, content_length=100), status=200)


@pytest.mark.parametrize(
    ("span", "change"),
    [
        ((5, 5), range_ignored),
        ((5, None), range_ignored),
        ((5, 5), lambda reply: with_headers(reply, b"01234", content_range="bytes 0-4/100")),
        ((5, 5), lambda reply: with_headers(reply, b"56", content_range="bytes 5-6/100", content_length=2)),
        ((5, 5), lambda reply: with_headers(reply, b"56", content_length=2)),
        ((0, None), lambda reply: with_headers(reply, b"01")),
        ((0, None), lambda reply: with_headers(reply, b"01", content_length=None)),
        ((0, None), lambda reply: with_headers(reply, b"packed", content_length=6, content_encoding="gzip")),
    ],
)
def test_other_bytes_than_were_asked_for_are_an_outage(store, proxied_s3, span, change):
    proxied_s3.answer = lambda request, forward: change(forward()) if request.method == "GET" else forward()
    with pytest.raises(StoreUnavailable):
        store.read_all("in/a", *span)


@pytest.mark.parametrize("fault", ["a proxy's 404", "Throttling"])
def test_a_repair_during_such_a_fault_records_no_damage(proxied_s3, open_archive, longhold, tree, fault):
    archive = open_archive(toml(s3=proxied_s3.settings))
    archive.put(tree)
    healthy = proxied_s3.answer
    proxied_s3.answer = lambda request, forward: FOREIGN[fault] if "packs/" in request.key else forward()
    said = longhold("verify", "--repair", code=1)
    assert "the store 's3'" in said.out + said.err
    assert "no good copy" not in said.out + said.err
    proxied_s3.answer = healthy
    check_round_trip(archive, "tree", tree)


def test_a_redirect_that_names_no_region_is_not_followed_without_end(store, proxied_s3):
    requests = []
    proxied_s3.answer = lambda request, _: requests.append(request) or s3_error(301, "PermanentRedirect")
    with pytest.raises(StoreUnavailable):
        store.stat("in/a")
    assert len(requests) < 10

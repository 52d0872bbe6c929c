import hashlib
import os

from longhold.packio.content import MAX_BUFFERED_SIZE
from tests.support import trees
from tests.support.faults import TWO_STORES, packs_in, rot

SMALL, LARGE = trees.noise(1000, 1), trees.noise(MAX_BUFFERED_SIZE + 2**20 + 7, 2)


def stored(site, content):
    """Put the files, and return an admin's client and the URL of each file."""
    site.home.mkdir()
    (site.home / "longhold.toml").write_text(TWO_STORES)
    ada = site.start().account("ada", "admin")
    holding = ada.put(trees.build(site.root / "s", content))["holding"]
    ada.run("/migrations")
    return ada, [one["url"] for one in ada.all(f"/holdings/{holding}/entries") if one["url"]]


def test_ranges_and_etags(site):
    ada, urls = stored(site, {"1": SMALL, "2": LARGE, "3": b""})
    for url, content in zip(urls, (SMALL, LARGE), strict=False):
        whole, size, etag = ada("GET", url), len(content), f'"{hashlib.sha256(content).hexdigest()}"'
        assert (whole.content, whole.headers["ETag"], whole.headers["Longhold-Checked"]) == (
            content,
            etag,
            "yes",
        )
        for asked, part in (
            ("5-9", slice(5, 10)),
            ("990-", slice(990, None)),
            ("-3", slice(-3, None)),
            ("9-99999999", slice(9, None)),
        ):
            answer = ada("GET", url, 206, {"Range": f"bytes={asked}", "If-Range": etag})
            start, stop, _ = part.indices(size)
            assert (answer.content, answer.headers["Content-Range"]) == (
                content[part],
                f"bytes {start}-{stop - 1}/{size}",
            )
            assert answer.headers["Longhold-Checked"] == "yes"
        for ignored in (
            {"Range": "bytes=0-1,5-6"},
            {"Range": "bytes=9-2"},
            {"Range": "bytes=0-1", "If-Range": '"old"'},
        ):
            assert ada("HEAD", url, 200, ignored).headers["Content-Length"] == str(size)
        assert ada("GET", url, 416, {"Range": f"bytes={size}-"}).headers["Content-Range"] == f"bytes */{size}"
        ada("GET", url, 304, {"If-None-Match": f'"other", W/{etag}'})
        ada("GET", url, 412, {"If-Match": '"other"'})
    assert ada("GET", urls[2], 200, {"Range": "bytes=0-"}).content == b""
    assert "is a directory" in ada("GET", urls[0].replace("/s/1", "/s"), 404).text


def test_any_name_has_a_url_and_no_content_runs_as_a_page(site):
    names = [b"Th\xe9r\xe8se", b'a"; b\r\nSet-Cookie: x', b"index.html", "ü %2F?#.svg".encode()]
    ada, urls = stored(site, {os.fsdecode(name): b"<script>" + name for name in names})
    for url, name in zip(urls, names, strict=True):
        answer = ada("GET", url)
        assert answer.content == b"<script>" + name
        assert answer.headers["Content-Type"] == "application/octet-stream"
        assert answer.headers["Content-Disposition"].startswith("attachment;")
        assert (answer.headers["X-Content-Type-Options"], "Set-Cookie" in answer.headers) == (
            "nosniff",
            False,
        )
        assert "sandbox" in answer.headers["Content-Security-Policy"]


def test_damaged_bytes_are_never_served_as_the_file(site):
    ada, (small, large) = stored(site, {"1": SMALL, "2": LARGE})
    for content in (SMALL, LARGE):
        rot(site.home / "store", content)
    assert ada("GET", large, 206, {"Range": "bytes=2000000-"}).content == LARGE[2000000:]
    assert (ada("GET", large).content, ada("GET", small).content) == (LARGE, SMALL)
    packs_in(site.home / "second")[0].unlink()
    for url in (large, small):
        assert ada("GET", url, 500).json()["code"] == "damaged"
        ada("HEAD", url, 500)

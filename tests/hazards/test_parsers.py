"""Any input gives a result or a clear error, within bounds of processor time and memory."""

import hashlib
import json
import re
import signal
import tracemalloc
from contextlib import contextmanager, suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from longhold.config.load import load_configuration
from longhold.errors import Damaged, LongholdError, SettingsError
from longhold.format.index import decode_index, encode_line
from longhold.format.records import decode_record, encode_record
from longhold.model import Entry, Pack
from tests.support import packages, trees
from tests.support.faults import records_in
from tests.support.server_config import save, with_every_section

# These limits are far above what any input here needs, and far below what a quadratic parser would need.
MAX_SECONDS, MAX_BYTES = 30, 64 * 2**20
AWKWARD = (
    *(
        b"\0",
        b"\xff",
        b"\xed\xa0\x80",
        b"\xef\xbb\xbf",
        b"\r",
        b"\n",
        b" ",
        b"\\",
        b"%",
        b"%00",
        b"../",
        b"/",
    ),
    *(
        b'"',
        b"[",
        b"{",
        b'{"a":',
        b"{{",
        b"a.",
        b"9",
        b"-1",
        b"1e999",
        b"nan",
        b"null",
        b"\\ud800",
        b"\xd9\xa3",
    ),
    *(b"<a>", b"&#0;", b"&a;", b"<![CDATA[", b'<!DOCTYPE a [<!ENTITY a "&a;">]>', b":", b"*", b"~"),
)
_PIECES = st.sampled_from(AWKWARD) | st.binary(max_size=6) | st.text(max_size=6).map(str.encode)
# Each edit replaces a word, or is inserted before it.
edits = st.lists(
    st.tuples(st.integers(0, 9999), st.booleans(), _PIECES, st.sampled_from((1, 1, 1, 30, 5000, 50_000))),
    min_size=1,
    max_size=3,
)
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**65), 2**65) | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=4,
)


def edited(sample, changes):
    words = re.findall(rb"[\w.-]+|.", sample, re.DOTALL)
    for place, replaces, piece, times in changes:
        words[(place := place % len(words)) : place + replaces] = [piece * times]
    return b"".join(words)


def with_value(document, place, value):
    """Return the document as JSON, with one value at any depth replaced by `value`."""

    def slots(node):
        for key in range(len(node)) if isinstance(node, list) else node if isinstance(node, dict) else ():
            yield node, key
            yield from slots(node[key])

    found = list(slots(copy := json.loads(json.dumps(document))))
    node, key = found[place % len(found)]
    node[key] = value
    return json.dumps(copy).encode()


@contextmanager
def bounded():
    """Fail if the block uses too much time or memory. Only Python's memory is counted, not libxml2's."""
    before = signal.signal(signal.SIGVTALRM, lambda *_: pytest.fail("the parser ran away"))
    signal.setitimer(signal.ITIMER_VIRTUAL, MAX_SECONDS)
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < MAX_BYTES
    finally:
        tracemalloc.stop()
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


LINES = [
    encode_line(Entry(b"/a/\xff", "file", 9, 0o644, sha256=bytes(32), offset=512, xattrs={b"user.a": b"b"})),
    encode_line(Entry(b"/a/link", "symlink", target=b"../b")),
    encode_line(Entry(b"/a/old", "deleted")),
]


def check_index(content):
    """Parse `content` as an index. It gets the right checksum, so that the parser is reached."""
    pack = Pack("id", 0, 0, 0, len(content), hashlib.sha256(content).hexdigest())
    with bounded(), suppress(Damaged):
        entries = decode_index(pack, content)
        assert all(entry.path.startswith(b"/") and b".." not in entry.path.split(b"/") for entry in entries)
        again = b"".join(map(encode_line, entries))
        pack = Pack("id", 0, 0, 0, len(again), hashlib.sha256(again).hexdigest())
        assert decode_index(pack, again) == entries


def test_an_index(pytestconfig):
    @settings(max_examples=200 * pytestconfig.getoption("--parser-rounds"))
    @given(edits, st.sampled_from(LINES), st.integers(0), _VALUES)
    def check(changes, line, place, value):
        check_index(edited(b"".join(LINES), changes))
        check_index(with_value(json.loads(line), place, value))

    check()


def test_a_record(open_archive, home, tree, pytestconfig):
    archive = open_archive("[deletion]\ngrace_days = 0")
    archive.put(tree, tags={"a": "b"})
    archive.deposit(packages.write("sip.zip", packages.uof()))
    archive.set_legal_hold(packages.ID, "a case")
    archive.undelete(archive.delete("tree").id)
    archive.delete("tree", ["tree/notes.txt"])
    archive.purge()
    archive.verify()
    samples = [json.loads(record.read_bytes())["record"] for record in records_in(home / "store")]
    assert len({body["change"]["type"] for body in samples}) >= 10

    @settings(max_examples=200 * pytestconfig.getoption("--parser-rounds"))
    @given(edits, st.sampled_from(samples), st.integers(0), _VALUES)
    def check(changes, sample, place, value):
        for body in (edited(json.dumps(sample).encode(), changes), with_value(sample, place, value)):
            sealed = b'{"sha256":"%s","record":%s}' % (hashlib.sha256(body).hexdigest().encode(), body)
            with bounded(), suppress(LongholdError):
                record = decode_record(sealed)
                assert encode_record(decode_record(again := encode_record(record))) == again

    check()


@pytest.mark.parametrize("name", ["mets.xml", "manifest-sha256.txt", "bag-info.txt", "bagit.txt"])
def test_a_packages_own_files(archive, name, pytestconfig):
    content = {"a b.txt": trees.noise(9), "in/Köln": b""}
    info = "External-Identifier: bag-1\nPayload-Oxum: 9.2\nSource-Organization: A\n  library\n"
    files = packages.uof() if name == "mets.xml" else packages.bag(content, info=info)
    assert packages.verdict(archive, packages.write("sip.tar", files)) == []

    @settings(max_examples=25 * pytestconfig.getoption("--parser-rounds"))
    @given(edits)
    @example([(0, False, b"\xff", 1)])
    @example([(3, False, b"\xff", 1)])
    def check(changes):
        package = packages.write("sip.tar", files | {name: edited(files[name], changes)})
        with bounded():
            packages.verdict(archive, package, check=False)

    check()


TOML = b"""
[catalog]
url = "postgresql://longhold@127.0.0.1:5432/longhold"
[stores.disk]
kind = "directory"
path = "~/store"
[stores.s3]
kind = "s3"
url = "http://127.0.0.1:9000"
bucket = "longhold"
access_key = "a"
secret_key = "b"
[stores.tape]
kind = "xrootd"
url = "root://127.0.0.1//archive"
[policy]
cache = ["disk"]
evict_to = 0.5
[audit]
store_days = { tape = 365 }
[jobs]
retry_delays = [1, 2.5]
[mail]
host = "127.0.0.1"
sender = "archive@example.org"
"""


def check_settings(home, name, content):
    (home / name).write_bytes(content)
    message = name
    with bounded():
        try:
            load_configuration(home, home / name, {})
        except SettingsError as error:
            message = str(error)
    assert name in message


def test_the_settings(tmp_path, pytestconfig):
    (tmp_path / "own.toml").write_bytes(TOML)
    assert len(load_configuration(tmp_path, tmp_path / "own.toml", {}).settings.stores) == 3

    @settings(max_examples=200 * pytestconfig.getoption("--parser-rounds"))
    @given(edits)
    @example([(0, False, b'\'a\' . "\\"".', 60_000), (1, False, b"b = 1\n", 1)])
    @example([(0, False, b"a.", 400_000), (1, False, b"b = 1\n", 1)])
    def check(changes):
        check_settings(tmp_path, "own.toml", edited(TOML, changes))

    check()


def test_the_settings_of_nlds(tmp_path, pytestconfig):
    sample = (file := save(with_every_section())).read_bytes()
    assert load_configuration(tmp_path, file, {}).settings.broker.url

    @settings(max_examples=60 * pytestconfig.getoption("--parser-rounds"))
    @given(edits, st.integers(0), _VALUES)
    def check(changes, place, value):
        check_settings(tmp_path, "server_config", edited(sample, changes))
        check_settings(tmp_path, "server_config", with_value(json.loads(sample), place, value))

    check()

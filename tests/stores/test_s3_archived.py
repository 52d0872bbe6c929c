"""Objects that a lifecycle rule or Intelligent-Tiering has archived. A proxy plays the part of AWS."""

import pytest
from rich.filesize import decimal

from longhold.errors import JobFailed, Offline
from tests.support import trees
from tests.support.promises import check_round_trip
from tests.support.s3_proxy import ArchiveClasses, Reply, s3_error
from tests.support.store_servers import toml

CLASSES = ["GLACIER", "DEEP_ARCHIVE", "INTELLIGENT_TIERING"]


@pytest.mark.parametrize("storage_class", CLASSES)
def test_an_archived_object_is_restored_once_before_it_is_read(proxied_s3, make_store, storage_class):
    store = make_store(proxied_s3.settings)
    store.write("a", [b"cold"], 4)
    aws = proxied_s3.answer = ArchiveClasses(storage_class)
    aws.archived, aws.restores_at_once = {"a"}, False
    with pytest.raises(Offline):
        store.read_all("a")
    store.recall(["a"])
    store.recall(["a"])
    assert (aws.requested, store.is_ready("a")) == (["a"], False)
    aws.restored.add("a")
    assert (store.is_ready("a"), store.read_all("a")) == (True, b"cold")


def test_only_packs_and_bundles_are_sent_to_an_archive_class(proxied_s3, make_store):
    store, classes = make_store(proxied_s3.settings | {"storage_class": "DEEP_ARCHIVE"}), {}

    def answer(request, forward):
        if not (wanted := request.headers.get("x-amz-storage-class")):
            return forward()
        classes[request.key] = wanted
        echo = {"etag": '"1"', "x-amz-checksum-crc32": request.headers.get("x-amz-checksum-crc32")}
        return Reply(200, b"<CopyObjectResult><ETag>1</ETag></CopyObjectResult>", echo)

    proxied_s3.answer = answer
    store.write("records/a", [b"warm"], 4)
    store.write("bundles/a", [b"cold"], 4)
    store.replace("packs/a", [b"cold"], 4)
    assert (classes, store.has_tape) == ({"bundles/a": "DEEP_ARCHIVE", "packs/a": "DEEP_ARCHIVE"}, True)


@pytest.fixture
def archived(proxied_s3, open_archive, make_store, tree):
    """Return an archive whose packs in the store "s3" are all archived, and the proxy that plays AWS."""

    def archived(storage_class="GLACIER", folders=("packs",), stores=(), **policy):
        policy = {"poll_seconds": 0.02} | policy
        archive = open_archive(
            toml(s3=proxied_s3.settings, **dict(stores), policy=policy, packs={"max_entries": 8})
        )
        archive.put(tree)
        archive.migrate()
        aws = proxied_s3.answer = ArchiveClasses(storage_class)
        store = make_store(proxied_s3.settings)
        aws.archived = {one.key for folder in folders for one in store.list(folder)}
        return archive, aws

    return archived


DISK = {"disk": {"kind": "directory", "path": "store"}}


def test_a_get_restores_the_packs_it_needs(archived, tree):
    archive, aws = archived("INTELLIGENT_TIERING")
    check_round_trip(archive, "tree", tree)
    assert len(aws.requested) == len(set(aws.requested)) > 1


def test_stage_restores_the_packs_and_says_so(archived, longhold, tree):
    archive, aws = archived()
    said = longhold("stage", "tree").out
    assert f"recalled {decimal(archive.copies().size)} from tape" in said
    assert "nothing had to be recalled" in longhold("stage", "tree").out
    aws.restores_at_once = False
    check_round_trip(archive, "tree", tree)


def test_stage_does_not_call_the_packs_of_a_store_that_is_down_online(archived, proxied_s3):
    archive, _ = archived()
    proxied_s3.answer = lambda *_: Reply(502)
    with pytest.raises(JobFailed, match="the store 's3'"):
        archive.stage("tree")


def test_nothing_is_restored_while_another_copy_can_be_read(archived, tree, home):
    archive, aws = archived(stores=DISK)
    check_round_trip(archive, "tree", tree)
    assert aws.requested == []
    for pack in home.glob("store/packs/*/*"):
        pack.unlink()
    check_round_trip(archive, "tree", tree)
    assert aws.requested


def test_verify_restores_archived_packs_only_when_it_is_told_to(archived):
    archive, aws = archived()
    job = archive.verify(repair=True)
    assert (job.state, job.tally.packs, aws.requested) == ("done", 0, [])
    assert archive.verify(recall=True).tally.packs == len(aws.archived)


def test_a_new_store_is_filled_from_archived_packs(archived, open_archive, proxied_s3, home):
    _, aws = archived()
    archive = open_archive(toml(s3=proxied_s3.settings, **DISK, policy={"poll_seconds": 0.02}))
    assert archive.migrate().state == "done"
    assert len(list(home.glob("store/packs/*/*"))) == len(aws.archived)


def test_restored_packs_go_back_into_the_cache(archived, tree, home, proxied_s3):
    archive, aws = archived(stores=DISK, cache=["disk"])
    proxied_s3.answer = lambda _, forward: forward()
    assert archive.evict(everything=True).state == "done"
    proxied_s3.answer = aws
    check_round_trip(archive, "tree", tree)
    assert len(list(home.glob("store/packs/*/*"))) == len(aws.requested) > 1


def test_a_get_without_the_right_to_restore_names_it_and_works_once_it_is_given(
    archived, proxied_s3, tree, out
):
    archive, aws = archived()
    proxied_s3.answer = lambda request, forward: (
        s3_error(403, "AccessDenied") if request.method == "POST" else aws(request, forward)
    )
    with pytest.raises(JobFailed, match="s3:RestoreObject") as failure:
        archive.get("tree", target=out)
    proxied_s3.answer = aws
    assert archive.retry(failure.value.job_id).state == "done"
    assert trees.describe(out / "tree") == trees.describe(tree)


def test_an_archived_record_is_restored_by_the_attempt_to_read_it(proxied_s3, make_store):
    store = make_store(proxied_s3.settings)
    store.write("records/a", [b"cold"], 4)
    aws = proxied_s3.answer = ArchiveClasses("GLACIER")
    aws.archived = {"records/a"}
    with pytest.raises(Offline, match="Try again"):
        store.read_all("records/a")
    assert store.read_all("records/a") == b"cold"

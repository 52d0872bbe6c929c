from tests.support.packages import ID, ingest_uploads, running, uof, write
from tests.support.waiting import wait_for

FLAG = "apps:scheduler:paused"


def test_a_pause_of_ingest_blocks_tickets(backend, archive, longhold, home):
    assert "is paused by an operator" in longhold("pause").out
    since = archive.pauses()[0].since
    assert archive.pause().since == since
    write(home / "upload/sip.zip", uof())
    ingest_uploads(archive)
    assert [ticket.job.state for ticket in archive.tickets("sip.zip")] == ["queued"]
    assert "is paused by an operator" in longhold("workers").out
    assert longhold("resume", "--json").json == {"what": "ingest", "was_paused": True}
    assert "was not paused" in longhold("resume").out
    ingest_uploads(archive)
    assert [ticket.job.state for ticket in archive.tickets("sip.zip")] == ["done"]


def test_a_running_retriever_goes_on_when_it_is_released(backend, archive):
    archive.deposit(write("sip.zip", uof()))
    archive.pause("retrieval")
    job = archive.retrieve(ID, target="dip.zip", queue=True)
    archive.run(["retriever"], once=True)
    assert archive.job(job.id).state == "queued"
    with running(archive, "retriever"):
        wait_for(archive.workers)
        archive.resume("retrieval")
        wait_for(lambda: archive.job(job.id).state == "done")


def test_koalas_keys_mirror_the_pause_and_losing_them_releases_nothing(postgresql_cluster, archive, home):
    redis = postgresql_cluster.redis
    archive.pause()
    write(home / "upload/sip.zip", uof())
    with redis.client() as client:
        assert client.mget(FLAG, f"{FLAG}:reason") == [b"1", b"manual"]
        client.flushall()
        ingest_uploads(archive)
        assert [job.state for job in archive.jobs()] == ["queued"]
        with running(archive, "purger"):
            wait_for(lambda: client.get(FLAG))
        archive.resume()
        assert client.keys("apps:*") == []


def test_pause_and_resume_work_while_redis_is_down(postgresql_cluster, archive):
    with postgresql_cluster.redis.stopped():
        archive.pause()
        assert [pause.what for pause in archive.pauses()] == ["ingest"]
        assert archive.resume().reason == "manual"


def test_what_waits_and_is_paused_is_shown_while_redis_is_down(postgresql_cluster, longhold, tree):
    longhold("pause")
    longhold("put", tree, "--queue")
    with postgresql_cluster.redis.stopped():
        shown = longhold("workers").out
    assert [
        words for words in ("while Redis is down", "index", "is paused by an operator") if words not in shown
    ] == []

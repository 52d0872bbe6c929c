import json
import time

import pytest
from msgspec.structs import replace

from longhold.broker.connection import BrokerConnection
from longhold.config.routing import QUEUES
from longhold.errors import BrokerUnavailable
from tests.support.faults import Gate, on
from tests.support.packages import running
from tests.support.services import PASSWORD, free_port
from tests.support.waiting import wait_for

FROM_NLDS = json.dumps({"details": {"transaction_id": "1", "user": "me"}, "data": {"filelist": []}}).encode()


@pytest.fixture
def rabbit(rabbit, monkeypatch):
    monkeypatch.setenv("LONGHOLD_BROKER_URL", rabbit.url)
    monkeypatch.setenv("LONGHOLD_BROKER_SWEEP_SECONDS", "86400")
    return rabbit


def test_a_task_is_a_persistent_message_in_the_durable_queue_of_its_role(rabbit, archive, tree):
    job = archive.put(tree, queue=True)
    with rabbit.stopped():
        pass
    assert {queue: rabbit.count(queue) for queue in QUEUES.values() if rabbit.count(queue)} == {"index_q": 1}
    with rabbit.client() as channel:
        method, _, body = channel.basic_get("index_q", auto_ack=True)
    assert (method.routing_key, json.loads(body)["job"]) == ("longhold.index.init", job.id)


def test_messages_alone_carry_a_job_from_role_to_role(rabbit, archive, tree, out):
    with running(archive, "index", "transfer-put", "transfer-get"):
        wait_for(archive.workers)
        for _ in range(2):  # Each role sweeps once, when it starts.
            (tree / "more").write_bytes(b"%d" % time.monotonic_ns())
            assert archive.follow(archive.put(tree, queue=True).id).state == "done"
            job = archive.get("tree", target=out, overwrite=True, queue=True)
            assert archive.follow(job.id).state == "done"


def test_a_job_that_is_queued_while_the_broker_is_down_is_not_lost(
    rabbit, open_archive, longhold, tree, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setenv("LONGHOLD_BROKER_URL", rabbit.url.replace(str(rabbit.port), str(free_port())))
        queued = longhold.finish(longhold.start("put", tree, "--queue"))
    assert "tasks wait in the catalog" in queued.err
    archive = open_archive()
    with running(archive, "index", "transfer-put"):
        assert archive.follow(1).state == "done"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [(PASSWORD, "wrong-word", "refused access"), ("/archive", "/other", "no virtual host 'other'")],
)
def test_a_wrong_login_is_named_and_queues_nothing(rabbit, longhold, tree, monkeypatch, old, new, message):
    monkeypatch.setenv("LONGHOLD_BROKER_URL", rabbit.url.replace(old, new))
    for command in (["run", "index"], ["put", tree, "--queue"]):
        error = longhold(*command, code=1).err
        assert message in error
        assert "-word" not in error
    assert longhold("status", "--json").json["jobs"] == []


def test_an_exchange_of_another_type_is_a_clear_error(rabbit, longhold):
    with rabbit.client() as channel:
        channel.exchange_declare("longhold", "direct", durable=True)
    assert "'longhold' on the broker is not a durable, topic exchange" in longhold("run", "index", code=1).err


def test_a_delayed_exchange_without_its_plug_in_is_a_clear_error(rabbit, longhold, monkeypatch):
    monkeypatch.setenv("LONGHOLD_BROKER_DELAYED", "true")
    assert "delayed setting to false" in longhold("run", "index", code=1).err


@pytest.mark.parametrize("kind", ["direct", "fanout"])
def test_the_other_types_of_exchange_work(rabbit, open_archive, tree, kind):
    archive = open_archive(f"broker.exchange_type = '{kind}'")
    with running(archive, "index", "transfer-put", "logger"):
        assert archive.follow(archive.put(tree, queue=True).id).state == "done"


def test_a_queue_that_the_site_has_made_keeps_its_type(rabbit, archive, tree):
    with rabbit.client() as channel:
        channel.queue_declare("index_q", durable=True, arguments={"x-queue-type": "quorum"})
    with running(archive, "index", "transfer-put"):
        assert archive.follow(archive.put(tree, queue=True).id).state == "done"


def test_a_message_of_nlds_is_put_back_and_stops_the_worker(rabbit, longhold):
    with rabbit.client() as channel:
        channel.queue_declare("index_q", durable=True)
        channel.basic_publish("", "index_q", FROM_NLDS)
    assert "longhold needs its own virtual host" in longhold("run", "index", "transfer-put", code=1).err
    wait_for(lambda: rabbit.count("index_q"))
    with rabbit.client() as channel:
        assert channel.basic_get("index_q", auto_ack=True)[2] == FROM_NLDS


def test_other_messages_are_dropped_and_do_no_harm(rabbit, archive, tree, caplog):
    bodies = [b"", b"\xff", b"[" * 100_000, b'{"longhold": "task", "task": 99, "job": 99}']
    with rabbit.client() as channel:
        channel.queue_declare("index_q", durable=True)
        for body in bodies:
            channel.basic_publish("", "index_q", body)
    with running(archive, "index", "transfer-put"):
        assert archive.follow(archive.put(tree, queue=True).id).state == "done"
        wait_for(lambda: not rabbit.count("index_q"))
    assert caplog.text.count("discarded a message") == 3


def test_heartbeats_go_on_through_long_work(rabbit, open_archive, tree, caplog):
    gate = Gate()
    archive = open_archive("broker.heartbeat_seconds = 2", wrap_store=on("write", gate))
    with running(archive, "index", "transfer-put"):
        job = archive.put(tree, queue=True)
        gate.wait()
        # The broker has had time to drop the worker once it has dropped a client that is truly silent.
        rabbit.stay_silent_until_dropped(heartbeat=3)
        gate.open()
        assert archive.follow(job.id).state == "done"
    assert "the broker" not in caplog.text


def test_connection_attempts_back_off(archive, monkeypatch):
    broker = replace(archive.settings.broker, url=f"amqp://127.0.0.1:{free_port()}/")
    link, rests, clock = BrokerConnection(replace(archive.settings, broker=broker)), [], [0.0]
    monkeypatch.setattr("longhold.broker.connection.time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    for _ in range(9):
        with pytest.raises(BrokerUnavailable, match="does not answer"), link.channel():
            pass
        rests.append(link.seconds_to_next_try)
        clock[0] += 60
    assert rests[:7] == sorted(rests[:7])
    assert rests[0] <= 0.21 and 7 < rests[-1] <= 15  # noqa: PT018

"""A cluster whose only settings are an NLDS `server_config`."""

from tests.support import trees
from tests.support.server_config import (
    SECRETS,
    database_section,
    queue,
    rabbit_section,
    save,
    with_every_section,
)
from tests.support.waiting import wait_for


def test_a_tree_goes_there_and_back(cluster, longhold, tree, out, tmp_path, monkeypatch):
    for name in ("CATALOG", "BROKER", "REDIS"):
        monkeypatch.delenv(f"LONGHOLD_{name}_URL")
    queues = [queue("index_q", "#.index.init", "#.index.start"), queue("sending", "*.transfer-put.*")]
    content = with_every_section() | dict.fromkeys(
        ("catalog_q", "catalog_q_user"), database_section(cluster.url)
    )
    content["rabbitMQ"] = rabbit_section(cluster.rabbit.port, queues=queues)
    longhold.home.mkdir()
    # A store that is named here replaces the tenancy and the tape of the NLDS file.
    (longhold.home / "longhold.toml").write_text('[stores.disk]\nkind = "directory"\npath = "store"')
    config = "--config", save(content)
    indexer = longhold.start(*config, "run", "index", "logger")
    longhold(*config, "put", tree, "--queue")
    wait_for(lambda: cluster.rabbit.count("sending"))
    mover = longhold.start(*config, "run", "transfer-put", "transfer-get")
    longhold(*config, "status", 1, "--follow")
    longhold(*config, "get", "tree", "--target", out, "--follow")
    assert trees.describe(out / "tree") == trees.describe(tree)
    assert cluster.database.execute("SELECT count(*) FROM longhold_holdings", cluster.url) == [(1,)]
    wait_for(lambda: "put 1: done" in (tmp_path / "logs/nlds_q.log").read_text())
    said = ""
    for worker in (mover, indexer):
        worker.terminate()
        said += "".join(longhold.finish(worker)[1:])
    said += "".join(file.read_text() for file in tmp_path.glob("logs/*.log"))
    assert [secret for secret in SECRETS if secret in said] == []
    with cluster.rabbit.client() as channel:
        channel.queue_delete("sending")
        channel.exchange_delete("near-line")

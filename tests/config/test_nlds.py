import json
from functools import reduce

import pytest
from msgspec.structs import astuple

from longhold import Archive
from longhold.config.checking import dotted, leaves
from longhold.config.load import load_configuration
from longhold.config.routing import matches
from longhold.config.variables import KOALA
from longhold.errors import SettingsError
from tests.support import promises, trees
from tests.support.faults import packs_in
from tests.support.server_config import (
    SECRETS,
    database_section,
    queue,
    rabbit_section,
    save,
    with_every_section,
)
from tests.support.services import PASSWORD
from tests.support.store_servers import toml


@pytest.fixture
def load(home):
    return lambda content, **variables: load_configuration(home, save(content), variables)


def nested(path, value):
    return reduce(lambda inner, name: {name: inner}, reversed(path.split(".")), value)


def values_of(configuration):
    return {one.key: one.value for one in configuration.in_force()}


@pytest.mark.parametrize(
    ("theirs", "given", "ours", "value"),
    [
        ("general.retry_delays", [0, 30, 60], "jobs.retry_delays", [0, 30, 60]),
        ("general.max_retries", 7, "jobs.max_retries", 7),
        ("index_q.max_retries", 0, "roles.index.max_retries", 0),
        ("transfer_put_q.retry_delays", ["5"], "roles.transfer-put.retry_delays", [5]),
        ("transfer_get_q.max_retries", "2", "roles.transfer-get.max_retries", 2),
        ("catalog_q.retry_delays", [9], "catalog.retry_delays", [9]),
        ("monitor_q.max_retries", 9, "catalog.max_retries", 9),
        ("rpc_publisher.time_limit", 5, "catalog.query_seconds", 5),
        ("index_q.filelist_max_length", 5000, "packs.max_files", 5000),
        ("transfer_put_q.filelist_max_length", 20, "packs.max_files", 20),
        ("index_q.message_threshold", 999, "packs.max_bytes", 999),
        ("index_q.filelist_max_size", 999, "packs.max_bytes", 999),
        ("transfer_get_q.filelist_max_length", 20, "get.task_files", 20),
        ("transfer_get_q.filelist_max_size", 999, "get.task_bytes", 999),
        ("index_q.max_filesize", 999, "put.max_file_bytes", 999),
        ("index_q.check_filesize_fl", True, "put.max_file_bytes", 500 * 10**9),
        ("index_q.check_filesize_fl", "False", "put.max_file_bytes", None),
        ("index_q.check_permissions_fl", False, "files.check_permissions", False),
        ("transfer_get_q.chown_fl", True, "files.chown", True),
        ("transfer_get_q.chown_cmd", "chown_nlds", "files.chown_command", "chown_nlds"),
        ("archive_put_q.max_retries", 8, "roles.archive-put.max_retries", 8),
        ("archive_get_q.retry_delays", [8], "roles.archive-get.retry_delays", [8]),
        ("archive_get_q.prepare_requeue", 1500, "policy.poll_seconds", 1.5),
        ("archive_get_q.max_retries", 8, "policy.poll_seconds", 30),
        (
            "catalog_q.default_tape_url",
            "root://tape.example.org//a",
            "stores.tape.url",
            "root://tape.example.org//a",
        ),
        (
            "cronjob_publisher.tape_url",
            "root://tape.example.org//a",
            "stores.tape.url",
            "root://tape.example.org//a",
        ),
        ("logging.enable", False, "logging.to_files", False),
        ("logging.log_level", "DEBUG", "logging.level", "debug"),
        ("logging.log_format", "%(name)s %(message)s", "logging.format", "%(name)s %(message)s"),
        ("logging.add_stdout_fl", True, "logging.console", "stdout"),
        ("logging.stdout_log_level", "none", "logging.console_level", "none"),
        ("logging.log_files", ["/var/log/a.log"], "logging.files", ["/var/log/a.log"]),
        ("logging.max_bytes", "4096", "logging.max_bytes", 4096),
        ("logging.backup_count", "2", "logging.backup_count", 2),
        ("index_q.logging.log_level", "error", "logs.index.level", "error"),
        ("nlds_q.logging.log_level", "error", "logs.broker.level", "error"),
        ("monitor_q.logging.log_level", "error", "logs.jobs.level", "error"),
        ("catalog_q.print_tracebacks_fl", True, "logs.catalog.tracebacks", True),
        ("logging_q.logging.max_bytes", 4096, "logs.logger.max_bytes", 4096),
        ("logging_q.max_bytes", 4096, "logs.logger.max_bytes", 4096),
    ],
)
def test_a_key_sets_its_setting_and_is_named_as_the_source(load, theirs, given, ours, value):
    configuration = load(nested(theirs, given))
    (found,) = [one for one in configuration.in_force() if one.key == ours]
    assert (found.value, configuration.unused) == (value, [])
    assert found.source.endswith(theirs) or found.source == "NLDS's default"


@pytest.mark.parametrize(
    ("section", "key"), [("catalog_q", "default_tenancy"), ("cronjob_publisher", "tenancy")]
)
def test_a_tenancy_becomes_a_store_with_tls(load, section, key):
    content = {"cronjob_publisher": {"access_key": "a", "secret_key": "b"}}
    content.setdefault(section, {})[key] = "s3.example.org"
    values = values_of(load(content))
    assert (values["stores.s3.url"], values["nlds.tenancies"]) == (
        "https://s3.example.org",
        ["s3.example.org"],
    )


def test_one_consumer_that_checks_permissions_makes_all_check(load):
    content = {"index_q": {"check_permissions_fl": False}, "transfer_get_q": {"check_permissions_fl": True}}
    assert load(content).settings.files.check_permissions


def test_echo_logs_statements_without_their_values(home, tree, caplog):
    options = {"db_name": f"/{home}/echo.db", "db_user": "", "db_passwd": "", "echo": True}
    with Archive(home, save({"catalog_q": {"db_engine": "sqlite", "db_options": options}})) as archive:
        caplog.set_level("INFO")
        archive.put(tree, "a-private-label")
    assert ("INSERT INTO longhold_holdings" in caplog.text, "a-private-label" in caplog.text) == (True, False)


def test_koalas_nfs_client_picks_the_hsm_stores(home):
    home.mkdir()
    stores = {"disk": {"kind": "directory", "path": "a"}, "hsm": {"kind": "hsm", "mount": "/", "path": "b"}}
    (home / "longhold.toml").write_text(toml(**stores))
    assert load_configuration(home, None, {"LTP_IMPLEMENTATION": "NFSHSMClient"}).settings.policy.copies == [
        "hsm"
    ]


def test_each_key_of_a_whole_file_has_an_effect_or_a_reason(load):
    configuration = load(content := with_every_section())
    named = [source.partition("server_config: ")[2] for source in configuration.sources.values()]
    named += [one.key for one in configuration.unused]
    named = tuple(name for name in named if name not in ("", "rabbitMQ"))
    silent = [dotted(key) for key, _ in leaves(content) if not dotted(key).startswith(named)]
    # These go into a URL, or repeat what another key has said.
    assert silent == [
        "authentication.authenticator_backend",
        *(f"rabbitMQ.{name}" for name in ("user", "password", "server", "vhost")),
        "index_q.check_filesize_fl",
        "catalog_q.db_engine",
        "catalog_q_user.db_engine",
        *(f"catalog_q_user.db_options.{name}" for name in ("db_name", "db_user", "db_passwd", "echo")),
        "transfer_put_q.require_secure_fl",
        "transfer_put_q.filelist_max_length",
        *(f"transfer_get_q.{name}" for name in ("tenancy", "require_secure_fl", "check_permissions_fl")),
        *(f"archive_put_q.{name}" for name in ("tenancy", "require_secure_fl")),
        *(
            f"archive_get_q.{name}"
            for name in ("tenancy", "require_secure_fl", "tape_url", "tape_pool", "query_checksum_fl")
        ),
    ]
    reasons = dict(configuration.unused)
    assert reasons["monitor_q.db_options"] == "longhold uses only the database that catalog_q names"
    assert "no role" in reasons["rabbitMQ.queues[1]"]
    assert "the value is empty" not in reasons.values()


def test_the_broker_is_put_together_from_its_parts(load):
    exchanges = [{"name": "first", "type": "direct", "delayed": "true"}, {"name": "second"}]
    section = rabbit_section(password="p@ss/{{w}}", vhost="/", heartbeat="30", exchange=exchanges)
    configuration = load({"rabbitMQ": section})
    broker = configuration.settings.broker
    assert broker.url == "amqp://longhold:p%40ss%2F%7B%7Bw%7D%7D@127.0.0.1:5672/%2F"
    assert (broker.exchange, broker.exchange_type, broker.delayed) == ("first", "direct", True)
    assert (broker.heartbeat_seconds, broker.routing_root) == (30, "nlds-api")
    assert configuration.unused == [("rabbitMQ.exchange[1]", "only the first exchange is used")]


def test_a_queue_goes_to_a_role_by_its_name_or_its_bindings_and_other_roles_get_a_default(load):
    queues = [queue("index_q", "x.y.z"), queue("uploads", "*.transfer-put.#"), queue("all", "#")]
    settings = load({"rabbitMQ": rabbit_section(queues=queues)}).settings
    roles = ("index", "transfer-put", "transfer-get")
    assert list(map(settings.queue_of, roles)) == ["index_q", "uploads", "transfer_get_q"]
    assert settings.role("index").bindings == ["x.y.z"]


@pytest.mark.parametrize(
    ("pattern", "fits"),
    [("#", True), ("a.#.b.c", True), ("*.b.*", True), ("#.c", True), ("a.*", False), ("a.b.c.*", False)],
)
def test_bindings_match_as_on_a_topic_exchange(pattern, fits):
    assert matches(pattern, "a.b.c") == fits


@pytest.mark.parametrize(
    ("section", "url"),
    [
        (database_section(), f"postgresql://longhold:{PASSWORD}@127.0.0.1/nlds"),
        ({"db_engine": "mysql", "db_options": {"db_name": "db/x", "db_user": ""}}, "mysql://db/x"),
        (
            {"db_engine": "mysql", "db_options": {"db_name": "db/x", "db_user": "u", "db_password": "a@%2F"}},
            "mysql://u:a%40%2F@db/x",
        ),
        ({"db_engine": "sqlite", "db_options": {"db_name": "//srv/c.db"}}, "sqlite:////srv/c.db"),
        ({"db_engine": "sqlite", "db_options": {"db_name": "/c.db"}}, "sqlite:///{here}/c.db"),
    ],
)
def test_catalog_q_names_the_database(load, tmp_path, section, url):
    assert load({"catalog_q": section}).settings.catalog.url == url.format(here=tmp_path)


def test_the_homes_own_file_and_the_variables_still_count(load, home):
    trees.build(home, {"longhold.toml": b"[jobs]\nworkers = 3\nmax_retries = 1\nretry_delays = [1]"})
    general = {"max_retries": 2, "retry_delays": [2]}
    jobs = load({"general": general}, LONGHOLD_JOBS_RETRY_DELAYS="3").settings.jobs
    assert (jobs.workers, jobs.max_retries, jobs.retry_delays) == (3, 2, [3])


def test_a_file_saved_on_windows_reads_the_same(load, home):
    expected = values_of(load(with_every_section()))
    file = save(with_every_section())
    file.write_bytes(file.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert values_of(load_configuration(home, file, {})) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"index_q": {"max_retries": "many"}}, "index_q.max_retries: expected a whole number"),
        ({"general": {"retry_delays": 5}}, "general.retry_delays: expected a list"),
        ({"general": {"retry_delays": [1, -1]}}, r"general.retry_delays\[1\]: expected"),
        ({"logging": {"log_level": "loud"}}, "logging.log_level: 'loud' is not one of none, debug"),
        ({"logging": {"log_format": "%(nothing)s"}}, "logging.log_format: .*not a valid format"),
        ({"index_q": {"filelist_maxlength": 1}}, r"Did you mean index_q.filelist_max_length\?"),
        ({"rabbitMQ": rabbit_section(exchange={"name": 5})}, "exchange.name: expected a name of"),
        ({"general": {"retry_delays": [86_400_000]}}, "expected a number of seconds"),
        (
            {"rabbitMQ": rabbit_section(server="amqp://mq")},
            "rabbitMQ.server: the value must have the form HOST",
        ),
        ({"rabbitmq": {}}, r"Did you mean rabbitMQ\?"),
        ({"rabbitMQ": {"user": "u", "password": "p"}}, "rabbitMQ.server: this setting is required"),
        (
            {"rabbitMQ": rabbit_section(password="{{ rabbit_password }}")},
            "rabbitMQ.password: the value contains a {{",
        ),
        (
            {"rabbitMQ": rabbit_section(queues=[queue("q", "{{ key }}")])},
            r"\[0\].routing_key: the value contains a {{",
        ),
        (
            {"rabbitMQ": rabbit_section(queues=[queue("index_q", "#", exchange="x")])},
            "exchange is not defined",
        ),
        (
            '{"index_q": {"max_retries": {{ retries }} }}',
            "index_q.max_retries: the value contains a {{ template }}",
        ),
        ({"catalog_q": {"db_engine": "postgresql"}}, "catalog_q.db_options: this key is missing"),
        ({"catalog_q": database_section("oracle://@db")}, "catalog_q.db_options: .*must begin with"),
        ('{"general": {"max_retries": 1, "max_retries": 2}}', "max_retries appears twice"),
        ('{"general": {},}', "not valid JSON.*line 1"),
        ('{"a":' + "[" * 100_000, "not valid JSON"),
        ("[]", "expected a section"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_file_is_refused_with_the_keys_path(load, content, message):
    with pytest.raises(SettingsError, match=f"server_config.*{message}") as raised:
        load(content)
    assert PASSWORD not in str(raised.value)


def test_a_key_that_is_like_no_other_is_listed_as_nlds_would_ignore_it(load):
    assert [one.key for one in load({"comment": "", "index_q": {"colour": 1}}).unused] == [
        "comment",
        "index_q.colour",
    ]


def test_koalas_variables_are_checked_and_take_effect(load):
    variables = {
        "LTP_IMPLEMENTATION": "TSMClient",
        **dict(zip(KOALA[1:], ("True", "4", "90", "false", "0", "7", "9"), strict=True)),
    }
    settings = load({}, **variables).settings
    assert astuple(settings.breaker) == (True, 4, 90)
    assert (*astuple(settings.outage)[:3], settings.stats.health_cycles) == (False, False, 7, 9)
    assert settings.policy.copies == ["tsm"]
    for name in KOALA:
        with pytest.raises(SettingsError, match=name):
            load({}, **{name: "perhaps"})


def test_config_shows_sources_and_reasons_and_no_secret(longhold, monkeypatch):
    monkeypatch.setenv("LONGHOLD_REDIS_URL", f"redis://:{PASSWORD}@127.0.0.1/0?password={PASSWORD}")
    monkeypatch.setenv("LONGHOLD_JOBS_WOKERS", "2")
    file = save(with_every_section())
    text, as_json = (longhold("--config", file, "config", *flags).out for flags in ((), ("--json",)))
    assert [secret for secret in SECRETS if secret in text + as_json] == []
    assert 'broker.url = "amqp://longhold:***@127.0.0.1:5672/archive"' in text
    settings, unused = map(json.loads(as_json).get, ("settings", "unused"))
    assert settings["catalog.query_seconds"] == {"value": 20, "source": f"{file}: rpc_publisher.time_limit"}
    assert settings["jobs.lease_seconds"]["source"] == "default"
    assert settings["redis.url"]["source"] == "LONGHOLD_REDIS_URL"
    assert {"LONGHOLD_JOBS_WOKERS", "rabbitMQ.admin_port"} < set(unused)
    assert [key for key in (*settings, *unused) if key not in text] == []


def test_2500_files_make_lists_of_1000_1000_and_500(home):
    tree = trees.build("many", {str(number): b"x" for number in range(2500)})
    with Archive(home, save({"index_q": {"filelist_max_length": 1000}})) as archive:
        assert archive.put(tree).tally.packs == 3
    counts = [pack.read_bytes().count(b'"kind":"file"') for pack in packs_in(home / "store")]
    assert sorted(counts) == [500, 1000, 1000]


def test_the_size_threshold_splits_lists_and_a_file_that_is_too_large_fails_alone(home):
    tree = trees.build("sizes", {"a": b"a" * 60, "b": b"b" * 60, "c": b"c" * 100, "large": b"d" * 101})
    with Archive(home, save({"index_q": {"message_threshold": 100, "max_filesize": 100}})) as archive:
        job = archive.put(tree)
        assert (job.state, job.tally.files, job.tally.packs) == ("partial", 3, 3)
        assert promises.findings(archive, job) == [("too-large", "large")]

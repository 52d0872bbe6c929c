import pytest

from longhold.config.load import find_home, load_configuration
from longhold.errors import SettingsError
from tests.support.faults import TWO_STORES


@pytest.fixture
def load(tmp_path):
    def load(content, **variables):
        (tmp_path / "longhold.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_configuration(tmp_path, None, variables).settings

    return load


def test_with_no_file_there_is_one_store_in_the_home(tmp_path):
    settings = load_configuration(tmp_path, None, {}).settings
    assert {name: store.path for name, store in settings.stores.items()} == {"disk": str(tmp_path / "store")}
    assert settings.policy.copies == ["disk"]


def test_the_home_is_the_given_one_else_the_variable_else_the_users_data_folder(tmp_path, monkeypatch):
    assert find_home(None) == tmp_path / "user-data/longhold"
    monkeypatch.setenv("LONGHOLD_HOME", "from-variable")
    assert find_home(None) == tmp_path / "from-variable"
    assert find_home("given") == tmp_path / "given"


def test_variables_win_over_the_file(load):
    settings = load("[jobs]\nworkers = 3\nmax_retries = 9", LONGHOLD_JOBS_WORKERS="5")
    assert (settings.jobs.workers, settings.jobs.max_retries) == (5, 9)
    assert load(TWO_STORES, LONGHOLD_POLICY_COPIES="two, one").policy.copies == ["two", "one"]


def test_relative_paths_start_at_the_file_and_every_store_but_a_cache_gets_a_copy(load, tmp_path):
    settings = load(TWO_STORES + '[policy]\ncache = ["two"]')
    assert settings.stores["two"].path == str(tmp_path / "second")
    assert (settings.policy.stores, settings.policy.copies) == (["two", "one"], ["one"])


def test_a_file_saved_on_windows_reads_the_same(load):
    assert load(TWO_STORES.replace("\n", "\r\n").encode("utf-8-sig")) == load(TWO_STORES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[jobs]\nwokers = 2", r"unknown setting jobs.wokers. Did you mean jobs.workers\?"),
        ("[store.a]\npath = 'x'", r"Did you mean stores\?"),
        ("[jobs]\nworkers = 0", "jobs.workers: expected a whole number from 1 to 256"),
        ("[stores.a]\nkind = 'directory'", "stores.a.path: this setting is required"),
        ("[jobs", "not valid TOML.*"),
        ("user = 'é'".encode("utf-16"), "not UTF-8"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("#" * (2**20 + 1), "larger than 1 MiB"),
        ("[uploads.a]\npath = '.'\nreceipts = '../r'", "is inside uploads.a.path"),
        (
            "[scan]\nclamd = 'localhost'",
            "scan.clamd: the value must be the absolute path of clamd's socket, or",
        ),
        ("[policy]\ncopies = ['tape']", "'tape', which is not defined"),
        ("[policy]\ncopies = ['disk', 'disk']", "twice"),
        ("[policy]\ncache = ['disk']", "at least one store"),
        (TWO_STORES.replace("second", "store/inner"), "share a folder"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_wrong_file_is_refused_with_its_name_and_the_cause(load, content, message):
    with pytest.raises(SettingsError, match=f"longhold.toml.*{message}"):
        load(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        *(
            (
                f"{TWO_STORES}[policy]\n{key} = ['twoo']",
                f"policy.{key} names the store 'twoo'.* Did you mean 'two'",
            )
            for key in ("copies", "cache", "drain", "wait_for")
        ),
        (TWO_STORES + "[audit]\nstore_days = { One = 1 }", "audit.store_days .* Did you mean 'one'"),
        (TWO_STORES + "[policy]\ncopies = ['xyz']", "not defined. The defined stores are: one, two"),
        ("[stores.a]\nkind = 'directroy'", "stores.a.kind: .* Did you mean 'directory'"),
        ("[stores.a]\nkind = 's3'\nbuckt = 'b'", "Did you mean stores.a.bucket"),
        ("[roles.loder]\nmax_retries = 1", "Did you mean roles.loader"),
        ("[logging]\nlevel = 'warn'", "Did you mean 'warning'"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_mistyped_name_gets_a_suggestion(load, content, message):
    with pytest.raises(SettingsError, match=message):
        load(content)


@pytest.mark.parametrize(
    ("variable", "ending"),
    [
        ("LONGHOLD_JOBS_WOKERS", "Did you mean LONGHOLD_JOBS_WORKERS?"),
        ("LONGHOLD_HOEM", "Did you mean LONGHOLD_HOME?"),
        ("LONGHOLD_XYZ", "does not know this variable"),
        ("LONGHOLD_STORES_DISK_PATH", "can only be set in the settings file"),
    ],
)
def test_a_mistyped_variable_is_listed_with_a_suggestion(tmp_path, variable, ending):
    ((name, reason),) = load_configuration(tmp_path, None, {variable: "1"}).unused
    assert name == variable
    assert reason.endswith(ending)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("policy.evict_above = 85", "a number above 0 and at most 1"),
        ("packs.max_bytes = '1GB'", "a whole number of at least 1"),
        ("scan.max_bytes = 0", "a whole number from 1 to 2,147,483,647"),
        ("audit.repair = 'perhaps'", "true or false"),
        ("policy.copies = 'disk'", "a list in which each item is text"),
        ("jobs.retry_delays = []", "a non-empty list in which each item is a number of seconds"),
        ("jobs = 4", "a section with settings in it"),
    ],
)
def test_a_wrong_value_is_refused_with_the_allowed_values_in_words(load, content, expected):
    with pytest.raises(SettingsError, match=f"{content.split()[0]}: expected {expected}"):
        load(content)


def test_a_wrong_variable_is_named(load):
    with pytest.raises(SettingsError, match="LONGHOLD_JOBS_WORKERS"):
        load("", LONGHOLD_JOBS_WORKERS="many")


def test_a_file_that_was_asked_for_must_exist(tmp_path):
    with pytest.raises(SettingsError, match="No such file"):
        load_configuration(tmp_path, "typo.toml", {})


def test_a_redis_password_in_the_place_of_the_user_is_refused_and_not_shown(tmp_path):
    with pytest.raises(SettingsError, match="needs a colon") as raised:
        load_configuration(tmp_path, None, {"LONGHOLD_REDIS_URL": "redis://hunter2@redis/0"})
    assert "hunter2" not in str(raised.value)

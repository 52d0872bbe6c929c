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
        ("[jobs]\nworkers = 0", "jobs.workers: expected int >= 1"),
        ("[stores.a]\nkind = 'directory'", "missing required field path"),
        ("[jobs", "not valid TOML.*"),
        ("user = 'é'".encode("utf-16"), "not UTF-8"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("#" * (2**20 + 1), "larger than 1 MiB"),
        ("[uploads.a]\npath = '.'\nreceipts = '../r'", "lies in uploads.a.path"),
        ("[scan]\nclamd = 'localhost'", "scan.clamd: it must be a socket's absolute path, or HOST:PORT"),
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

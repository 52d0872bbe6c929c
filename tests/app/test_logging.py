import logging
import re

import pytest

from longhold.app.log_routing import in_role, logging_for
from longhold.errors import StoreError
from tests.support.faults import failing, on
from tests.support.packages import running
from tests.support.waiting import wait_for
from tests.support.workers import SHARED_PLACES

log = logging.getLogger("longhold.roles")


@pytest.fixture
def logging_with(open_archive, home):
    return lambda settings: logging_for(["index", "loader"], open_archive(settings).settings, home)


def say_all_levels(role):
    with in_role(role):
        for level in (logging.DEBUG, logging.INFO, logging.WARNING):
            log.log(level, "from %s", role)


def test_levels_format_files_and_console_with_overrides_for_one_role(logging_with, home, capsys):
    settings = """
        [logging]
        format = "%(levelname)s|%(message)s"
        files = ["all.log"]
        console = "stdout"
        console_level = "warning"
        [logs.index]
        level = "debug"
        files = ["index.log"]
        console_level = "none"
    """
    with logging_with(settings):
        say_all_levels("index")
        say_all_levels("loader")
    assert (home / "index.log").read_text() == "DEBUG|from index\nINFO|from index\nWARNING|from index\n"
    assert (home / "all.log").read_text() == "INFO|from loader\nWARNING|from loader\n"
    assert capsys.readouterr() == ("WARNING|from loader\n", "")


def test_files_can_be_switched_off(logging_with, home):
    with logging_with("[logging]\nfiles = ['all.log']\nto_files = false"):
        say_all_levels("index")
    assert not (home / "all.log").exists()


def test_files_rotate_by_size(logging_with, home):
    settings = "[logging]\nformat = '%(message)s'\nfiles = ['all.log']\nmax_bytes = 100\nbackup_count = 2"
    with logging_with(settings):
        for number in range(100):
            log.info("%09d", number)
    files = sorted(home.glob("all.log*"), reverse=True)
    assert [file.name for file in files] == ["all.log.2", "all.log.1", "all.log"]
    numbers = [int(line) for file in files for line in file.read_text().split()]
    assert numbers == list(range(numbers[0], 100))
    assert max(file.stat().st_size for file in files) <= 110


def test_a_users_text_stays_on_its_line(logging_with, capsys):
    with logging_with("logging.format = '%(message)s'"):
        log.info("%s", "100%s\nERROR forged\x1b[2J")
    assert capsys.readouterr().err == "100%s\\nERROR forged\\x1b[2J\n"


@pytest.mark.parametrize("tracebacks", ["true", "false"])
def test_tracebacks_are_logged_where_they_are_asked_for(open_archive, tree, capsys, tracebacks):
    settings = f"logs.transfer-put.tracebacks = {tracebacks}"
    archive = open_archive(settings, wrap_store=on("write", failing(StoreError("it is broken"), 1)))
    archive.put(tree, queue=True)
    archive.run(["index", "transfer-put"], once=True)
    logged = capsys.readouterr().err
    assert re.search(r"ERROR .* transfer-put: put 1: failed: it is broken", logged)
    assert ("Traceback" in logged) == (tracebacks == "true")


def test_the_logger_gathers_the_lines_of_other_processes(
    postgresql_cluster, open_archive, workers, home, tree
):
    def text_of(name):
        return (home / name).read_text()

    archive = open_archive(SHARED_PLACES + "[logs.logger]\nfiles = ['rest.log', 'transfer_put_q.log']")
    first, second = workers.start("index"), workers.start("transfer-put")
    archive.follow(archive.put(tree, queue=True).id)
    workers.stop()
    with running(archive, "logger"):
        wait_for(lambda: not postgresql_cluster.rabbit.count("logging_q"))
        wait_for(
            lambda: (home / "transfer_put_q.log").exists() and "put 1: done" in text_of("transfer_put_q.log")
        )
        wait_for(lambda: f":{first.pid} main: started: index" in text_of("rest.log"))
    assert f":{second.pid} transfer-put: put 1: done: tree" in text_of("transfer_put_q.log")
    assert "put 1: done" not in text_of("rest.log")

"""Random and fixed sequences of commands and mishaps, checked against a model made of dictionaries."""

from contextlib import closing

import pytest

from tests.support.model import search
from tests.support.model.steps import Model
from tests.support.model.usb import UsbModel


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        first, _, last = metafunc.config.getoption("--model-seeds").partition("-")
        seeds = range(int(first), int(last or first) + 1)
        metafunc.parametrize("seed", seeds, ids=lambda seed: f"{seed}-{search.theme_of(seed)}")


def test_the_archive_does_what_the_model_does(seed, pytestconfig, record_property):
    steps = search.run_seed(seed, *map(pytestconfig.getoption, ("--model-steps", "--model-shorten")))
    record_property("model_steps", len(steps))


@pytest.fixture
def model(tmp_path):
    with closing(Model(tmp_path)) as model:
        yield model


def test_draining_a_store_after_the_other_copy_has_rotted(model):
    model.rot("two", "file", 0)
    model.drain("one")
    model.evict()
    model.recover()


@pytest.mark.parametrize("writes", [0, 2])
def test_a_disk_that_fills_during_a_repair(model, writes):
    model.put("blue", "a b")
    model.migrate()
    model.rot("two", "file", -1)
    model.repair(full=("two", writes))
    model.recover()


def test_a_full_disk_does_not_stop_the_repair_of_the_other_store(model):
    model.rot("two", "record", 0)
    model.rot("one", "file", 0)
    model.repair(full=("two", 0))
    assert model.stores.not_in("one") == set()


def test_a_put_of_unchanged_files_whose_only_store_is_down(model):
    model.put("blue", "a")
    model.drain("one")
    model.unplug("one")
    model.put("blue", "d")


def test_freeing_keeps_what_is_new_or_has_rotted_in_one_store(model):
    model.put("blue", "a b")
    assert model.free("blue", "") == {}
    model.migrate()
    model.rot("two", "file", -1)
    model.free("red", "")
    assert len(model.free("blue", "c")) < 3
    model.recover()


def test_a_put_to_a_restored_home_while_the_newer_store_is_unplugged(model):
    model.put("blue", "a")
    model.migrate()
    assert model.diff("blue")
    model.restore(unplug_two=True)
    model.put("red", "d")
    model.recover()


def test_a_put_to_a_restored_home_beside_the_newer_store(model):
    model.put("blue", "a")
    model.migrate()
    model.restore()
    model.put("red", "d")
    model.recover()


def test_an_interrupted_merge_keeps_the_label_that_the_other_history_has_erased(model):
    model.tag(0)
    model.delete_holding(0, is_due=True)
    model.purge()
    model.restore(unplug_two=True)
    model.put("red", "a", snapshot=True)
    model.replug()
    model.rebuild(crash=("power", 13))
    assert [holding.label for holding in model.site.archive.holdings()] == ["red"]


def test_the_restore_script_leaves_out_what_was_deleted_while_the_newest_version_was_made(model):
    model.delete_path(0, "a", is_due=False)
    model.put("red", "-a d", snapshot=True)
    model.delete_version(0, 1, is_due=False)
    model.put("red", "c")
    model.undelete(-1)
    model.undelete(-1)
    model.recover()


def test_a_removable_disk_that_misses_purges_and_leaves_again_before_it_has_caught_up(tmp_path):
    with closing(UsbModel(tmp_path)) as model:
        model.take_usb_away()
        model.put("blue", "a")
        model.put("red", "d")
        model.delete_holding(1, is_due=True)
        model.purge()
        model.bring_usb_back()
        model.tag(0)
        model.take_usb_away()
        model.delete_path(0, "c", is_due=True)
        model.purge()
        model.rebuild(without_catalog=True)
        model.bring_usb_back()
        model.tag(1)
        model.recover()

from concurrent.futures import ThreadPoolExecutor

import pytest

from longhold.errors import Conflict, JobFailed
from tests.support import trees
from tests.support.faults import SMALL_PACKS, Gate, on
from tests.support.promises import check_round_trip, check_sound
from tests.support.waiting import wait_for


@pytest.fixture
def held_put(open_archive, tree):
    """Yield a put that has committed one pack and is blocked in the middle of its second."""
    gate = Gate(after=1)
    with ThreadPoolExecutor() as pool:
        put = pool.submit(open_archive(SMALL_PACKS, on("chunk", gate)).put, tree)
        gate.wait()
        yield put, gate
        gate.open()


def test_commands_that_start_together_on_a_new_home_all_succeed(archive, longhold, tmp_path):
    sources = [
        trees.build(tmp_path / f"tree{n}", {f"f{i}": trees.noise(99, n) for i in range(50)}) for n in range(3)
    ]
    for process in [longhold.start("put", source) for source in sources * 2]:
        longhold.finish(process)
    for source in sources:
        check_round_trip(archive, source.name, source)
        assert archive.holding(source.name).newest.number == 1
    check_sound(archive)


def test_other_commands_leave_a_running_put_alone(held_put, archive, tree, out):
    put, gate = held_put
    archive.put(tree / "raw", "other")
    assert archive.verify().state == "done"
    assert archive.get("tree", target=out).state == "partial"
    for refused in (
        archive.rebuild,
        lambda: archive.update("tree", new_label="new"),
        lambda: archive.retry(1),
    ):
        with pytest.raises(Conflict, match="job 1 is"):
            refused()
    gate.open()
    assert put.result().state == "done"
    check_round_trip(archive, "tree", tree)
    check_sound(archive)


def test_a_second_put_to_a_label_waits_its_turn_and_says_so(held_put, archive, tree):
    with ThreadPoolExecutor() as pool:
        second = pool.submit(archive.put, tree)
        assert "job 1" in wait_for(lambda: next(archive.jobs()).waiting_for)
        held_put[1].open()
        assert second.result().tally.unchanged == 11
    check_sound(archive)


def test_cancel_stops_a_put_and_retry_goes_on_from_its_finished_packs(held_put, archive, tree):
    put, gate = held_put
    assert archive.cancel(1).state == "cancelled"
    gate.open()
    with pytest.raises(JobFailed, match="cancelled"):
        put.result()
    check_sound(archive)
    job = archive.retry(1)
    assert (job.state, job.version, job.tally.unchanged) == ("done", 1, 3)
    check_round_trip(archive, "tree", tree)

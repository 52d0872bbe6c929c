import threading
from contextlib import closing
from types import SimpleNamespace

import pytest

from longhold.catalog import Catalog, schema, tasks
from longhold.config.settings import CatalogSettings, JobSettings, Settings
from longhold.errors import Conflict, LongholdError, TryAgain
from longhold.jobs.lease import Wait
from longhold.jobs.presence import Presence
from longhold.jobs.queue import JobQueue
from longhold.jobs.worker import Worker
from longhold.jobs.worker_pool import work_until_ended
from longhold.model import Actor, Finding, Tally
from longhold.util.clock import now
from tests.support.backends import on_every_backend
from tests.support.faults import failing
from tests.support.waiting import wait_for

pytestmark = on_every_backend


@pytest.fixture
def queue(home, backend):
    settings = Settings(jobs=JobSettings(max_retries=2, retry_delays=[0], lease_seconds=8))
    catalog = Catalog(CatalogSettings(url=backend and backend.url), home)
    with closing(catalog), closing(Presence(home)) as presence:
        yield JobQueue(catalog, presence, settings)


def worker_for(queue, work, payloads=(1,)):
    handler = SimpleNamespace(
        plan=lambda lease: lease.complete(Tally(), work=payloads), work=work, finish=lambda lease: None
    )
    return Worker(queue, lambda kind: handler, sweep=lambda: None, stop=threading.Event())


def run(queue, work, payloads=(1,)):
    return work_until_ended(queue, worker_for(queue, work, payloads), queue.submit("diff", "me", None, None))


def test_the_results_of_all_tasks_add_up(queue):
    job = run(queue, lambda lease: lease.complete(Tally(files=1, size=lease.payload(int))), [10, 20, 30])
    assert (job.state, job.tally.files, job.tally.size) == ("done", 3, 60)


@pytest.mark.parametrize(
    ("severity", "state"), [("note", "done"), ("skipped", "partial"), ("failed", "partial")]
)
def test_whatever_was_left_out_shows_in_the_state(queue, severity, state):
    finding = Finding(severity, "code", b"/\xff", "why")
    job = run(queue, lambda lease: lease.complete(Tally(), [finding]))
    assert (job.state, list(queue.findings(job.id))) == (state, [finding])


def test_a_transient_fault_is_retried_up_to_the_limit(queue):
    twice, thrice = failing(TryAgain("busy"), 2), failing(TryAgain("busy"), 3)
    job = run(queue, lambda _: twice())
    assert [step.name for step in queue.steps(job.id)] == ["queued", "retrying", "retrying", "done"]
    job = run(queue, lambda _: thrice())
    assert (job.state, job.error) == ("failed", "longhold gave up after 3 tries: busy")


@pytest.mark.parametrize("error", [LongholdError("broken"), ZeroDivisionError("broken")])
def test_any_other_fault_ends_the_job_at_once(queue, error):
    once = failing(error, 1)
    job = run(queue, lambda _: once())
    assert job.state == "failed"
    assert "broken" in job.error


def test_waiting_does_not_count_as_a_failure(queue):
    often = failing(Wait("the tape", 0), 10)
    assert run(queue, lambda _: often()).state == "done"


def test_a_waiting_task_frees_its_worker_and_says_what_it_waits_for(queue):
    first = failing(Wait("the tape", 3600), 1)
    worker = worker_for(queue, lambda lease: first() or lease.complete(Tally(files=1)), [1, 2])
    job_id = queue.submit("diff", "me", None, None)
    while worker.run_next(job_id):
        pass
    job = queue.get(job_id)
    assert (job.state, job.waiting_for, job.tally.files) == ("running", "the tape", 1)


def test_a_lease_is_renewed_while_its_task_runs(queue):
    def work(lease):
        def due():
            with queue.catalog.reading() as tx:
                return tasks.claimed(tx, lease.job_id)[0].due

        wait_for(lambda: due() > lease.task.due)

    assert run(queue, work).state == "done"


def test_a_task_whose_lease_ran_out_is_taken_over_and_the_first_worker_cannot_commit(queue):
    def stall(lease):
        def is_taken_over():
            with queue.catalog.writing() as tx:
                tx.execute(schema.tasks.update().values(due=now()))
            return worker_for(queue, lambda second: second.complete(Tally(files=1))).run_next(lease.job_id)

        wait_for(is_taken_over)
        lease.complete(Tally(files=100))

    job = run(queue, stall)
    assert (job.state, job.tally.files) == ("done", 1)


def test_a_cancelled_task_stops_at_its_next_report(queue):
    def work(lease):
        queue.cancel(lease.job_id, Actor("me"))
        wait_for(lease.advance)

    job = run(queue, work)
    assert job.state == "cancelled"
    with pytest.raises(Conflict, match="already ended"):
        queue.cancel(job.id, Actor("me"))


def test_a_job_whose_process_has_gone_is_noticed_at_once_and_resumes_under_its_number(queue, home):
    with closing(Presence(home)) as other:
        job_id = JobQueue(queue.catalog, other, queue.settings).submit("diff", "me", None, None)
        queue.notice_interrupted()
        assert queue.get(job_id).state == "queued"
    queue.notice_interrupted()
    assert queue.get(job_id).state == "interrupted"
    assert run(queue, lambda _: None).id == job_id

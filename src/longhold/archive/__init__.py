"""The Python API. The command line is a thin layer over it."""

from longhold.archive.care import CareCalls
from longhold.archive.deletion import DeletionCalls
from longhold.archive.deposit import DepositCalls
from longhold.archive.holdings import HoldingCalls
from longhold.archive.jobs import JobCalls
from longhold.archive.nearline import NearlineCalls
from longhold.archive.operations import OperationCalls
from longhold.archive.tiers import TierCalls


class Archive(
    NearlineCalls, DepositCalls, HoldingCalls, CareCalls, DeletionCalls, TierCalls, JobCalls, OperationCalls
):
    """An archive in a home folder, which is made on the first write.

    Calls that run a job return when it has ended as "done" or "partial", and raise `JobFailed` otherwise.
    Check `job.state`: "partial" means that something was left out, and `findings` says what.
    With `queue` they return at once and leave the job to the workers; `follow` waits for it.
    A `progress` function is called from another thread several times a second.
    """

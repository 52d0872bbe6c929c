"""The Python API. Its calls, in the modules `*_calls`, turn their arguments into requests of operations."""

from typing import Self

from longhold.archive.administration import FileTypes, Schemas, Tokens, Users
from longhold.archive.deletion_calls import DeletionCalls
from longhold.archive.job_calls import JobCalls
from longhold.archive.put_calls import PutCalls
from longhold.archive.read_calls import ReadCalls


class BaseArchive(PutCalls, ReadCalls, DeletionCalls, JobCalls):
    """An archive, either in a home or on a server.

    A call that runs a job returns when the job has ended as "done" or "partial", and otherwise raises
    `JobFailed`. Check `job.state`: "partial" means that something was left out, and `findings` says what.
    With `queue` such a call returns at once and leaves the job to the workers; `follow` waits for it.
    A `progress` function is called from another thread, several times a second.
    """

    def __init__(self) -> None:
        self.users, self.tokens = Users(self), Tokens(self)
        self.file_types, self.schemas = FileTypes(self), Schemas(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

"""What the remote client tells the server about a get, so that the audit log has one line for the job."""

from typing import Annotated

from msgspec import Meta

from longhold.nearline.messages import MAX_PATH_LENGTH, GetOpening

# The job for which a request asks for content. The server checks that the job's line stands for the request.
JOB_HEADER = "Longhold-Get-Job"


class GetOfFolder(GetOpening, tag="get"):
    # The deepest path that has all the files which the get will read.
    folder: Annotated[bytes, Meta(min_length=1, max_length=MAX_PATH_LENGTH)] = b"/"

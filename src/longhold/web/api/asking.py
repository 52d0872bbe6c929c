"""What the requests of several routes share."""

import time
from collections.abc import Callable
from typing import Annotated, TypeVar

import anyio
from fastapi import Depends, Header, Path, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field, model_validator
from starlette.convertors import PathConvertor, register_url_convertor

from longhold.desk.visit import Submission
from longhold.errors import UsageError
from longhold.model import ACTIVE_STATES, Job, as_json
from longhold.util.names import show
from longhold.web.routes import API, Tags, base_url, digest_of

T = TypeVar("T")


class _AnyText(PathConvertor):
    regex = "(?s:.*)"  # A name may hold a line break.


register_url_convertor("any", _AnyText())

Id = Annotated[int, Path(ge=1)]
Number = Annotated[int | None, Query(ge=1)]
Wait = Annotated[float, Query(ge=0, le=60, description="Seconds to wait for it to end.")]
Key = Annotated[str | None, Header(description="A request that is repeated with the same key makes one job.")]
VersionField = Annotated[int | None, Field(ge=1, description="The newest by default.")]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _bounded(cls, given: object) -> object:
        """Each unknown key would get an error of its own."""
        if isinstance(given, dict) and len(given) > 100:
            raise ValueError("it has far too many keys")
        return given


def submission(digest: str, key: str | None) -> Submission:
    return Submission("api", digest, key.strip('"') if key else None)


async def _submission(request: Request, idempotency_key: Key = None) -> Submission:
    return submission(await digest_of(request), idempotency_key)


async def _tags(
    tag: Annotated[list[str] | None, Query(description="NAME:VALUE. All must match.")] = None,
) -> Tags:
    tags: Tags = {}
    for one in tag or ():
        name, colon, value = one.partition(":")
        if not colon or tags.setdefault(name, value) != value:
            raise UsageError(
                f"the tag '{show(one[:300])}' is not NAME:VALUE, or gives its name a second value"
            )
    return tags


Submitted = Annotated[Submission, Depends(_submission)]
Tagged = Annotated[Tags, Depends(_tags)]


def accepted(request: Request, response: Response, job: Job) -> as_json.Json:
    response.headers["Location"] = f"{base_url(request)}{API}/jobs/{job.id}"
    return as_json.job(job)


async def when_ended(look: Callable[[], T], job_of: Callable[[T], Job], seconds: float) -> T:
    """Or as it stands after so many seconds. The wait holds no thread."""
    deadline, rest = time.monotonic() + seconds, 0.02
    while True:
        found = await anyio.to_thread.run_sync(look)
        if job_of(found).state not in ACTIVE_STATES or (left := deadline - time.monotonic()) <= 0:
            return found
        await anyio.sleep(min(rest := min(rest * 1.3, 0.5), left))

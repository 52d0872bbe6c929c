"""Packages in and out of a server."""

import base64
import os
import uuid
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import BinaryIO

from longhold.client import from_json
from longhold.client.base import Base
from longhold.client.package_upload import PackageUpload
from longhold.deposit.dip import already_there, writer_for, writing_dip
from longhold.format.digests import checked
from longhold.fs.writing import write_file
from longhold.model import Job, Package, Progress, SearchResult, Ticket
from longhold.nearline import arguments
from longhold.nearline.arguments import AnyPath
from longhold.util.names import as_bytes, check_text


class DepositCalls(Base):
    def deposit(
        self,
        package: AnyPath,
        identifier: str | None = None,
        *,
        group: str | None = None,
        check: bool = False,
        progress: Progress | None = None,
    ) -> Ticket:
        for what, text in (("identifier", identifier), ("group", group)):
            if text is not None:
                check_text(what, text)
        # This asks the server, so a wrong token is noticed before the package is read.
        upload_file = PackageUpload(os.path.realpath(next(arguments.resolved(package))), self._own.marks())
        query = {"name": upload_file.name, "identifier": identifier, "group": group, "check": check}
        query["sha256"] = upload_file.sha256.hex()
        headers = {"Idempotency-Key": str(uuid.uuid4()), "Content-Length": str(upload_file.size)}

        def upload() -> int:
            body = upload_file.chunks()
            answer = self._link.send("POST", "/tickets", query, body=body, headers=headers, is_patient=True)
            return int(answer.json()["id"])

        job_id = self._link.persist(upload)
        return self.ticket(self._await(job_id, progress).id)

    def retrieve(
        self,
        identifier: str,
        *,
        target: AnyPath,
        aip: int | None = None,
        version: int | None = None,
        metadata_only: bool = False,
        overwrite: bool = False,
        queue: bool = False,
        progress: Progress | None = None,
    ) -> Job:
        asset, path = self._labelled("identifier", identifier), next(arguments.resolved(target))
        writer_for(path)
        if not (queue or overwrite) and os.path.lexists(path):
            raise already_there(path)
        options = {"container": path[-3:].decode().lower(), "aip": aip, "version": version}
        job = self._run(f"/assets/{asset.id}/dips", queue, progress, metadata_only=metadata_only, **options)
        if not queue:
            with writing_dip(path):
                write_file(path, partial(self._download, job.id), str(job.id), overwrite)
            self._dips[job.id] = path
        return job

    def dip_path(self, job_id: int) -> bytes:
        """Where `retrieve` has written it, or else its URL."""
        return self._dips.get(job_id) or f"{self.place}/api/v1/dips/{job_id}".encode()

    def packages(self, identifier: str) -> Iterator[Package]:
        asset = self._labelled("identifier", identifier)
        return map(from_json.package, self._link.pages(f"/assets/{asset.id}/packages"))

    def search(self, query: str) -> Iterator[SearchResult]:
        found = self._link.pages("/search", q=as_bytes(query))
        return (SearchResult(one["identifier"], from_json.package(one)) for one in found)

    def ticket(self, job_id: int) -> Ticket:
        return from_json.ticket(self._link.get(f"/tickets/{job_id}"))

    def tickets(self, name: str) -> Iterator[Ticket]:
        """A folder went as a tar."""
        found = (self._link.pages("/tickets", name=as_bytes(one)) for one in (name, f"{name}.tar"))
        return map(from_json.ticket, chain.from_iterable(found))

    def _download(self, job_id: int, file: BinaryIO) -> None:
        url, wish = f"/dips/{job_id}", {"Want-Repr-Digest": "sha-256=10"}
        facts = self._link.persist(
            lambda: self._link.send("HEAD", url, headers=wish, is_patient=True)
        ).headers
        size, sha256 = int(facts["Content-Length"]), base64.b64decode(facts["Repr-Digest"].split(":")[1])
        file.writelines(checked(self._link.download(url, {}, range(size), facts["ETag"]), size, sha256))

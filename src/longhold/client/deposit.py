"""Packages in and out of a server."""

import base64
import os
import uuid
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import BinaryIO

from longhold.client.base import ServerArchive
from longhold.client.package_upload import PackageUpload
from longhold.deposit.dip import already_there, writer_for, writing_dip
from longhold.format.checksums import checked
from longhold.fs.writing import write_file
from longhold.model import Job, Progress, Ticket
from longhold.nearline import arguments
from longhold.nearline.arguments import AnyPath
from longhold.service import deposit
from longhold.util.names import check_text


class DepositCalls(ServerArchive):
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
            answer = self._connection.send(
                "POST", "/tickets", query, body=body, headers=headers, is_patient=True
            )
            return int(answer.json()["id"])

        job_id = self._connection.persist(upload)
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
        asset, path = self._asset(identifier), next(arguments.resolved(target))
        writer_for(path)
        if not (queue or overwrite) and os.path.lexists(path):
            raise already_there(path)
        request = deposit.RequestDip(
            asset.id, "tar" if path[-3:].lower() == b"tar" else "zip", aip, version, metadata_only
        )
        job = self.run_job(deposit.request_dip, request, progress, queue)
        if not queue:
            with writing_dip(path):
                write_file(path, partial(self._download, job.id), str(job.id), overwrite)
            self._dips[job.id] = path
        return job

    def dip_path(self, job_id: int) -> bytes:
        """Where `retrieve` has written it, or else its URL."""
        return self._dips.get(job_id) or f"{self.place}/api/v1/dips/{job_id}".encode()

    def tickets(self, name: str) -> Iterator[Ticket]:
        """A folder is uploaded as a tar, so its tickets have that ending."""
        return chain(super().tickets(name), super().tickets(f"{name}.tar"))

    def _download(self, job_id: int, file: BinaryIO) -> None:
        url, wish = f"/dips/{job_id}", {"Want-Repr-Digest": "sha-256=10"}
        facts = self._connection.persist(
            lambda: self._connection.send("HEAD", url, headers=wish, is_patient=True)
        ).headers
        size, sha256 = int(facts["Content-Length"]), base64.b64decode(facts["Repr-Digest"].split(":")[1])
        file.writelines(checked(self._connection.download(url, {}, range(size), facts["ETag"]), size, sha256))

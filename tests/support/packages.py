"""Make packages to deposit, and read the packages that are retrieved."""

import hashlib
import io
import os
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

from longhold.errors import JobFailed
from tests.support.trees import noise

ID = "urn:nbn:de:test-1"
CONTENT = {
    "content/atlas.pdf": noise(3000, 1),
    "content/maps/Köln 1.tif": noise(700, 2),
    "content/empty": b"",
}
TITLE = "Straßen und Flüsse"


def mets_xml(content=CONTENT, identifier=ID, title=TITLE, algorithm="SHA-1"):
    digests = [hashlib.new(algorithm.replace("-", "").lower(), data).hexdigest() for data in content.values()]
    xor = reduce(lambda total, digest: total ^ int(digest, 16), digests, 0)
    numbers = range(len(content))
    formats = "".join(
        f'<techMD ID="T{n}"><mdWrap MDTYPE="OTHER"><xmlData>'
        f'<f:format REGISTRYNAME="DIAS">urn:format:{n}</f:format></xmlData></mdWrap></techMD>\n'
        for n in numbers
    )
    files = "".join(
        f'<file ID="F{n}" ADMID="T{n}" MIMETYPE="application/octet-stream" CREATED="2024-03-01T09:00:00Z" '
        f'SIZE="{len(data)}" CHECKSUMTYPE="{algorithm}" CHECKSUM="{digests[n]}">'
        f'<FLocat LOCTYPE="URL" xlink:href={quoteattr("file://" + path)}/></file>\n'
        for n, (path, data) in enumerate(content.items())
    )
    pointers = "".join(f'<fptr FILEID="F{n}"/>' for n in numbers)
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<mets xmlns="http://www.loc.gov/METS/" xmlns:xlink="http://www.w3.org/1999/xlink"
  xmlns:o="http://www.ddb.de/LMERobject" xmlns:f="http://www.ddb.de/LMERfile"
  xmlns:dc="http://purl.org/dc/elements/1.1/" OBJID="" PROFILE="DNB">
<dmdSec ID="D"><mdWrap MDTYPE="DC"><xmlData>
<dc:title>{escape(title)}</dc:title><dc:publisher>Landesamt für Kartografie</dc:publisher>
</xmlData></mdWrap></dmdSec>
<amdSec><techMD ID="O"><mdWrap MDTYPE="OTHER"><xmlData>
<o:persistentIdentifier>{escape(identifier)}</o:persistentIdentifier>
<o:transferChecksum CHECKSUMTYPE="xor of {algorithm} file checksums">{xor:040x}</o:transferChecksum>
<o:numberOfFiles>{len(content)}</o:numberOfFiles>
</xmlData></mdWrap></techMD>
{formats}</amdSec>
<fileSec><fileGrp ID="ASSET" ADMID="O">
{files}</fileGrp></fileSec>
<structMap TYPE="ASSET"><div TYPE="ASSET">{pointers}</div></structMap>
</mets>
""".encode()


def uof(content=CONTENT, **options):
    """Return the files of a koala SIP, by path."""
    return {"mets.xml": mets_xml(content, **options), **content}


def bag(payload, version="1.0", info="External-Identifier: bag-1\n"):
    lines = (f"{hashlib.sha256(data).hexdigest()}  data/{path}\n" for path, data in payload.items())
    return {
        "bagit.txt": f"BagIt-Version: {version}\nTag-File-Character-Encoding: UTF-8\n".encode(),
        "bag-info.txt": info.encode(),
        "manifest-sha256.txt": os.fsencode("".join(lines)),
        **{f"data/{path}": data for path, data in payload.items()},
    }


def wrapped(files, wrapper):
    return {f"{wrapper}/{path}": data for path, data in files.items()}


def write(path, files):
    """Write the files as a zip, a tar or a folder, depending on the path's suffix."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in files.items():
                archive.writestr(name, data)
    elif path.suffix:
        path.write_bytes(tar_of(files, {".gz": "w:gz", ".xz": "w:xz"}.get(path.suffix, "w")))
    else:
        for name, data in files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(data)
    return path


def tar_of(files, mode="w", more=()):
    """Return a tar of the files. `more` adds members without content, each given as a name and a type."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=mode) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
        for name, kind in more:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, "mets.xml"
            archive.addfile(member)
    return stream.getvalue()


def read(path):
    """Return the files of a zip or tar, by path."""
    if str(path).endswith(".zip"):
        with zipfile.ZipFile(path) as archive:
            return {name: archive.read(name) for name in archive.namelist() if not name.endswith("/")}
    with tarfile.open(path) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}


def retrieved(archive, identifier=ID, target="dip.tar", **options):
    archive.retrieve(identifier, target=target, overwrite=True, **options)
    return read(target)


def verdict(archive, package, identifier=None, severity="failed", check=True):
    """Deposit the package, and return the code and path of each finding of that severity.

    Also check that the package is refused if, and only if, it has a "failed" finding.
    """
    try:
        job = archive.deposit(package, identifier, check=check).job
    except JobFailed as failure:
        job = archive.job(failure.job_id)
        assert (job.state, job.error_code) == ("error", "refused"), job.error
    assert (job.state == "done") == (job.tally.failed == 0)
    found = [finding for finding in archive.findings(job.id) if finding.severity == severity]
    # Every package without a scanner has this note.
    news = (finding for finding in found if (finding.severity, finding.code) != ("note", "not-scanned"))
    return sorted((finding.code, os.fsdecode(finding.path or b"")) for finding in news)


def ingest_uploads(archive):
    archive.run(["scheduler", "loader"], once=True)


@contextmanager
def running(archive, *roles):
    """Run the roles in the background, and yield the event that stops them."""
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        work = pool.submit(archive.run, roles, stop=stop)
        try:
            yield stop
        finally:
            stop.set()
        work.result()

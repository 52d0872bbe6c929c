"""MinIO, rclone and xrootd on loopback, and the stand-in for IBM's library."""

import secrets
import socket
import subprocess
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

from longhold.config.stores import S3, Xrootd
from longhold.errors import StoreUnavailable
from longhold.stores.s3 import S3Store
from longhold.stores.xrootd import XrootdStore
from tests.support.services import PASSWORD, Server, certify, program

CONDA = "/opt/longhold-services/bin"

_PREPARE = """#!/bin/sh
while [ "$1" != -- ]; do shift; done
what=$3
shift 3
for path; do
    file=$HOME/data$path requested=false error=
    case $what in
    stage) [ -e "$HOME/stuck" ] || grep -qsx "$path" "$HOME/unreadable" || chmod 644 "$file" ;;
    evict) chmod 200 "$file" ;;
    query)
        if grep -qsx "$path" "$HOME/unreadable"; then error="the tape is disabled"
        elif [ -e "$HOME/queued" ] && grep -qs "^stage.* $path" "$HOME/requests"; then requested=true; fi
        state="\\"requested\\": $requested, \\"error_text\\": \\"$error\\""
        answers="$answers${answers:+,}{\\"path\\": \\"$path\\", $state}" ;;
    esac
done
[ "$what" != query ] || echo "{\\"responses\\": [$answers]}"
echo "$what $*" >>"$HOME/requests"
"""


def compiled(name, folder):
    library, source = folder / f"{name}.so", Path(__file__).with_name(f"{name}.c")
    subprocess.run([program("gcc"), "-shared", "-fPIC", "-O1", "-o", library, source], check=True)
    return library


def toml(**stores):
    """Return settings with a table for each store.

    The names "policy" and "packs" give those tables instead.
    """

    def value(one):
        return str(one).lower() if isinstance(one, bool) else repr(str(one) if isinstance(one, Path) else one)

    return "".join(
        f"[{name if name in ('policy', 'packs') else f'stores.{name}'}]\n"
        + "".join(f"{key} = {value(one)}\n" for key, one in table.items())
        for name, table in stores.items()
    )


class _Switches:
    """Files in a folder that make a server misbehave."""

    @contextmanager
    def being(self, state):
        (self.folder / state).touch()
        try:
            yield
        finally:
            (self.folder / state).unlink()


class _S3Server(Server):
    not_yet = (StoreUnavailable,)

    def settings(self, **more):
        """Return the settings of a store in a new bucket."""
        keys = {"access_key": "longhold", "secret_key": PASSWORD}
        return {"kind": "s3", "url": self.url, "bucket": f"b{secrets.token_hex(6)}", **keys, **more}

    def folder_of(self, settings):
        return self.folder / "data" / settings["bucket"]

    def client(self):
        settings = self.settings(bucket="probe")
        del settings["kind"]
        with closing(S3Store("probe", S3(**settings))) as store:
            store.create()
            store.delete("any")
        return nullcontext()


class Rclone(_S3Server):
    """`rclone serve s3`. Each bucket is a folder in `data`."""

    def _set_up(self):
        self._run("mkdir", "data")
        self.url = f"http://127.0.0.1:{self.port}"
        options = ("--addr", f"127.0.0.1:{self.port}", "--auth-key", f"longhold,{PASSWORD}")
        self._command = [program("rclone", CONDA), "serve", "s3", *options, "data"]


class _RcloneRemote(Server):
    """`rclone serve`, and a configuration file in which it is the remote "far".

    The server caches names and sizes, so change a store's folder only inside `stopped()`. With that cache
    turned off, the server gets slower with every folder.
    """

    not_yet = (OSError,)

    def _set_up(self):
        self._run("mkdir", "data")
        self.program = program("rclone", CONDA)
        obscured = subprocess.check_output([self.program, "obscure", PASSWORD], text=True).strip()
        login = f"user = longhold\npass = {obscured}\n"
        self.config = f"[far]\ntype = {self.protocol}\n{login}{self.address.format(port=self.port)}\n"
        self._config_file = self._write("client.conf", self.config)
        self._environment = {"RCLONE_USER": "longhold", "RCLONE_PASS": PASSWORD}
        self._command = [self.program, "serve", self.protocol, "--addr", f"127.0.0.1:{self.port}", "data"]

    def client(self):
        return socket.create_connection(("127.0.0.1", self.port))

    def settings(self, **more):
        """Return the settings of a store in a new folder."""
        own = {"program": self.program, "config_file": str(self._config_file)}
        return {"kind": "rclone", "remote": f"far:{secrets.token_hex(6)}", **own, **more}

    def folder_of(self, settings):
        return self.folder / "data" / settings["remote"].partition(":")[2]


class Sftp(_RcloneRemote):
    protocol = "sftp"
    address = "host = 127.0.0.1\nport = {port}\nshell_type = none\ndisable_hashcheck = true"


class WebDav(_RcloneRemote):
    protocol = "webdav"
    address = "url = http://127.0.0.1:{port}\npacer_min_sleep = 0s"


class Minio(_S3Server):
    scheme = "http"

    def _set_up(self):
        self.url = f"{self.scheme}://127.0.0.1:{self.port}"
        self._environment = dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off")
        self._environment |= {"MINIO_ROOT_USER": "longhold", "MINIO_ROOT_PASSWORD": PASSWORD}
        places = ("--address", f"127.0.0.1:{self.port}", "--certs-dir", self.folder)
        self._command = [program("minio", CONDA), "server", *places, "data"]


class MinioWithTls(Minio):
    scheme = "https"

    def _set_up(self):
        self.certificate = certify(self.folder).rename(self.folder / "public.crt")
        (self.folder / "key.pem").rename(self.folder / "private.key")
        super()._set_up()

    def settings(self, **more):
        return super().settings(**{"ca_file": str(self.certificate)} | more)


class XrootdServer(Server, _Switches):
    """While "slow", new files do not reach tape. While "stuck", no recall ends.

    While "queued", it says that the files it was asked for are still requested. It cannot recall the paths
    that are listed in the file "unreadable".
    """

    not_yet = (StoreUnavailable,)

    def _set_up(self):
        self._run("mkdir", "data", "admin")
        library, prepare = compiled("xrootd_tape", self.folder), self._write("prepare", _PREPARE)
        prepare.chmod(0o755)
        lines = (
            f"xrd.port {self.port}",
            f"all.adminpath {self.folder}/admin",
            f"all.pidpath {self.folder}/admin",
            "all.export /",
            f"oss.localroot {self.folder}/data",
            "xrootd.chksum adler32",
            f"oss.statlib {library}",
            f"ofs.preplib libXrdOfsPrepGPI.so -admit all -maxresp 1m -run {prepare}",
        )
        self._environment = {"LD_PRELOAD": str(library)}
        self._command = [
            program("xrootd", CONDA),
            "-I",
            "v4",
            "-c",
            self._write("config", "\n".join(lines) + "\n"),
        ]

    def settings(self, **more):
        """Return the settings of a store in a new folder."""
        return {"kind": "xrootd", "url": f"root://127.0.0.1:{self.port}//{secrets.token_hex(6)}", **more}

    def client(self):
        XrootdStore("probe", Xrootd(f"root://127.0.0.1:{self.port}//")).require_up()
        return nullcontext()

    def folder_of(self, settings):
        return self.folder / "data" / settings["url"].rpartition("//")[2]

    def objects(self, settings, pattern="*"):
        return sorted(path for path in self.folder_of(settings).rglob(pattern) if path.is_file())

    def take_offline(self, settings):
        for file in self.objects(settings):
            file.chmod(0o200)

    def requests(self, settings, what):
        """Return the paths of each request of that kind."""
        log, folder = self.folder / "requests", f"/{self.folder_of(settings).name}/"
        lines = log.read_text().splitlines() if log.exists() else []
        return [line.split()[1:] for line in lines if line.startswith(what) and folder in line]


class TsmStandIn(_Switches):
    """tsm_stand_in.c lists its switches."""

    def __init__(self, library, folder):
        self.folder = folder
        folder.mkdir()
        self.settings = {"kind": "tsm", "library": str(library), "options": f"-folder={folder}"}

    @property
    def violations(self):
        return (self.folder / "violations").read_text() if (self.folder / "violations").exists() else ""

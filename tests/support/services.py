"""Real servers, each on a free loopback port and in a temporary folder of its own."""

import base64
import glob
import itertools
import os
import pwd
import random
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pika
import psycopg
import pymysql
import redis
import requests

from longhold.broker.connection import connected
from tests.support.waiting import PATIENCE, wait_for

PASSWORD = "s3cret-word"
PEERS = Path(__file__).parents[2] / ".venv/peers/bin"


class NotInstalled(Exception):
    pass


def free_port():
    """Return a free port below the ephemeral range, so that it is still free when its server restarts."""
    while True:
        port = random.SystemRandom().randrange(15_000, 32_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def program(name, *folders):
    if found := shutil.which(name, path=":".join((*folders, os.environ["PATH"], "/usr/sbin"))):
        return found
    raise NotInstalled(f"needs {name}, which scripts/install-services installs")


class Server:
    """A context manager that sets a server up and starts it. A test may stop and restart the server."""

    stop_signal = signal.SIGKILL

    def __init__(self, durable=False):
        """A server that is not `durable` is quicker. Its data survives its own crash, but not a power cut."""
        self.durable = durable
        self.port = free_port()
        self._process = None

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="longhold-service-"))
        self._as_user = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._as_user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        try:
            self._set_up()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        def answers():
            assert self._process.poll() is None, (self.folder / "output").read_text()
            with suppress(*self.not_yet), self.client():
                return True

        self._process = self._spawn(self._command)
        wait_for(answers)

    def stop(self):
        if self._process and self._process.poll() is None:
            self._process.send_signal(self.stop_signal)
            try:
                self._process.wait(PATIENCE)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(self._process.pid, signal.SIGKILL)

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    def _spawn(self, command):
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "LANG": "C.UTF-8"}
        with (self.folder / "output").open("ab") as output:
            return subprocess.Popen(
                list(map(str, command)),
                cwd=self.folder,
                env=environment | getattr(self, "_environment", {}),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **self._as_user,
            )

    def _run(self, *command):
        assert self._spawn(command).wait(PATIENCE) == 0, (self.folder / "output").read_text()

    def _write(self, name, text):
        (self.folder / name).write_text(text)
        (self.folder / name).chmod(0o644)
        return self.folder / name


class _Database(Server):
    _numbers = itertools.count()

    def execute(self, statement, url=None):
        with self.client(url and url.rpartition("/")[2]) as connection, connection.cursor() as cursor:
            cursor.execute(statement)
            return list(cursor.fetchall()) if cursor.description else None

    @contextmanager
    def database(self):
        """Yield the URL of a new, empty database."""
        name = f"archive_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        try:
            yield f"{self.scheme}://longhold:{PASSWORD}@127.0.0.1:{self.port}/{name}"
        finally:
            self._drop(name)


class PostgreSQL(_Database):
    scheme = "postgresql"
    stop_signal = signal.SIGQUIT  # With no checkpoint, as in a crash.
    not_yet = (psycopg.OperationalError,)

    def _set_up(self):
        folders = sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True)
        password = self._write("password", PASSWORD)
        # Use a language's collation, as real sites do, so that the tests notice if longhold depends on the
        # order.
        locale = ("--encoding=UTF8", "--locale=C.UTF-8", "--locale-provider=icu", "--icu-locale=en")
        login = ("--username=longhold", "--auth=scram-sha-256", f"--pwfile={password}")
        self._run(program("initdb", *folders), "--no-sync", *login, *locale, "data")
        with (self.folder / "data/postgresql.conf").open("a") as settings:
            settings.write(
                f"listen_addresses = '127.0.0.1'\nport = {self.port}\nunix_socket_directories = ''\n"
            )
            settings.write("" if self.durable else "fsync = off\n")
        self._command = [program("postgres", *folders), "-D", "data"]

    def client(self, name=None):
        login = {"user": "longhold", "password": PASSWORD, "dbname": name or "postgres"}
        return psycopg.connect(host="127.0.0.1", port=self.port, autocommit=True, **login)

    def _drop(self, name):
        self.execute(f"DROP DATABASE {name} WITH (FORCE)")


class PgBouncer(PostgreSQL):
    """Pools transactions in front of a PostgreSQL server, and uses its connections to that server in turn."""

    stop_signal = signal.SIGKILL

    def __init__(self, postgresql, **settings):
        super().__init__()
        self.postgresql = postgresql
        self._settings = settings

    def _set_up(self):
        settings = {
            "listen_addr": "127.0.0.1",
            "listen_port": self.port,
            "unix_socket_dir": "",
            "auth_type": "scram-sha-256",
            "auth_file": self._write("users", f'"longhold" "{PASSWORD}"\n'),
            "pool_mode": "transaction",
            "server_round_robin": 1,
        } | self._settings
        lines = ["[databases]", f"* = host=127.0.0.1 port={self.postgresql.port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in settings.items()]
        self._command = [program("pgbouncer"), self._write("pgbouncer.ini", "\n".join(lines))]


class _MySQLFamily(_Database):
    scheme = "mysql"
    not_yet = (pymysql.OperationalError,)

    def _network_and_account(self):
        user = "longhold@'127.0.0.1'"
        grants = (
            f"CREATE USER IF NOT EXISTS {user} IDENTIFIED BY '{PASSWORD}';\nGRANT ALL ON *.* TO {user};\n"
        )
        return [
            "--bind-address=127.0.0.1",
            f"--port={self.port}",
            f"--socket={self.folder}/socket",
            "--skip-name-resolve",
            f"--init-file={self._write('grants.sql', grants)}",
        ]

    def client(self, name=None):
        login = {"user": "longhold", "password": PASSWORD, "database": name}
        return pymysql.connect(host="127.0.0.1", port=self.port, autocommit=True, ssl_disabled=True, **login)

    def _drop(self, name):
        for (session,) in self.execute(f"SELECT id FROM information_schema.processlist WHERE db = '{name}'"):
            with suppress(pymysql.MySQLError):
                self.execute(f"KILL {session}")
        self.execute(f"DROP DATABASE {name}")


class MariaDB(_MySQLFamily):
    def _set_up(self):
        own = ("--no-defaults", f"--datadir={self.folder}/data", "--innodb-log-file-size=16M")
        self._run(program("mariadb-install-db"), *own, "--skip-test-db", "--skip-name-resolve")
        self._command = [program("mariadbd"), *own, *self._network_and_account()]
        if not self.durable:
            self._command += ["--innodb-flush-log-at-trx-commit=2", "--innodb-file-per-table=0"]
            self._command += ["--debug-no-sync"]


class MySQL(_MySQLFamily):
    def _set_up(self):
        # It is not looked for on the PATH, where Debian's mysqld is MariaDB.
        mysqld = program("/opt/longhold-mysql/bin/mysqld")
        own = ["--no-defaults", f"--datadir={self.folder}/data", "--innodb-redo-log-capacity=16M"]
        if not self.durable:
            own += ["--innodb-flush-log-at-trx-commit=2", "--innodb-file-per-table=0", "--skip-log-bin"]
            own += ["--innodb-flush-method=nosync", "--innodb-doublewrite=0", "--performance-schema=0"]
        self._run(mysqld, *own, "--initialize-insecure")
        self._command = [mysqld, *own, "--mysqlx=0", *self._network_and_account()]


class Redis(Server):
    not_yet = (redis.ConnectionError,)

    def _set_up(self):
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"
        settings = f'bind 127.0.0.1\nport {self.port}\nsave ""\nrequirepass {PASSWORD}\n'
        self._command = [program("redis-server"), self._write("redis.conf", settings)]

    @contextmanager
    def client(self):
        with redis.Redis.from_url(self.url, retry=None) as client:
            client.ping()
            yield client


class RabbitMQ(Server):
    stop_signal = signal.SIGTERM
    not_yet = (
        pika.exceptions.AMQPError,
        OSError,
        pika.adapters.utils.connection_workflow.AMQPConnectorException,
    )
    # This is far below the usual half hour, so that any test notices a message that stays unacknowledged
    # while its task runs.
    CONSUMER_TIMEOUT = 2
    _epmd = None

    def _set_up(self):
        self.url = f"amqp://longhold:{PASSWORD}@127.0.0.1:{self.port}/archive"
        self._command = [program("rabbitmq-server", "/usr/lib/rabbitmq/bin")]
        settings = {
            "listeners.tcp.1": f"127.0.0.1:{self.port}",
            "distribution.listener.interface": "127.0.0.1",
            "default_user": "longhold",
            "default_pass": PASSWORD,
            "default_vhost": "archive",
            "consumer_timeout": self.CONSUMER_TIMEOUT * 1000,
        }
        variables = {
            "NODENAME": "test@localhost",
            "CONFIG_FILE": self._write("rabbitmq.conf", "".join(f"{k} = {v}\n" for k, v in settings.items())),
            "ADVANCED_CONFIG_FILE": self._write(
                "advanced.config", "[{rabbit,[{channel_tick_interval,100}]}]."
            ),
            "CONF_ENV_FILE": self._write("env.conf", ""),
            "ENABLED_PLUGINS_FILE": self._write("plugins", "[]."),
            "MNESIA_BASE": self.folder / "data",
            "LOG_BASE": self.folder / "log",
            "DIST_PORT": free_port(),
            "SERVER_ADDITIONAL_ERL_ARGS": "+sbwt none +sbwtdcpu none +sbwtdio none -start_epmd false",
        }
        self._environment = {f"RABBITMQ_{name}": str(value) for name, value in variables.items()}
        self._environment |= {"ERL_EPMD_PORT": str(free_port()), "ERL_EPMD_ADDRESS": "127.0.0.1"}
        self._epmd = self._spawn([program("epmd")])

    def __exit__(self, *_):
        self.stop()
        if self._epmd:
            self._epmd.kill()
            self._epmd.wait()
        super().__exit__()

    @contextmanager
    def client(self):
        with connected(pika.URLParameters(self.url)) as connection:
            yield connection.channel()

    def stay_silent_until_dropped(self, heartbeat):
        """Connect as a client that agrees on heartbeats and sends none, until the server drops it."""
        steps = pika.spec.Connection
        greeting = (
            steps.StartOk({}, "PLAIN", f"\0longhold\0{PASSWORD}"),
            steps.TuneOk(channel_max=1, frame_max=8192, heartbeat=heartbeat),
            steps.Open("archive"),
        )
        with socket.create_connection(("127.0.0.1", self.port), PATIENCE) as client:
            for frame in (
                pika.frame.ProtocolHeader(),
                *(pika.frame.Method(0, method) for method in greeting),
            ):
                client.sendall(frame.marshal())
                if not isinstance(getattr(frame, "method", None), steps.TuneOk):
                    assert client.recv(8192)
            with suppress(ConnectionResetError):
                while client.recv(8192):
                    pass

    def count(self, queue):
        with self.client() as channel:
            return channel.queue_declare(queue, passive=True).method.message_count


def certify(folder):
    """Write cert.pem and key.pem for 127.0.0.1, and return the certificate's path."""
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", folder / "key.pem"]
    names = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1", "-out", folder / "cert.pem"]
    subprocess.run([program("openssl"), "req", "-x509", *key, *names], check=True, capture_output=True)
    (folder / "key.pem").chmod(0o644)
    return folder / "cert.pem"


class Slapd(Server):
    BASE = "dc=example,dc=org"
    USERS_PASSWORD = "an öpen secret"
    not_yet = (OSError,)

    def _set_up(self):
        self.tls_port, self.certificate = free_port(), certify(self.folder)
        schemas = "".join(
            f"include /etc/ldap/schema/{name}.schema\n" for name in ("core", "cosine", "inetorgperson")
        )
        settings = self._write(
            "slapd.conf",
            f"{schemas}modulepath /usr/lib/ldap\nmoduleload back_mdb\nallow bind_anon_dn\n"
            f"TLSCertificateFile {self.certificate}\nTLSCertificateKeyFile {self.folder}/key.pem\n"
            f"database mdb\nsuffix {self.BASE}\nrootdn cn=admin,{self.BASE}\nrootpw {PASSWORD}\n"
            f"directory {self.folder}\naccess to * by anonymous auth\n",
        )
        entries = [f"dn: {self.BASE}\nobjectClass: domain\ndc: example\n"]
        for name in ("ada", "lovelace, a", "local", "no-account"):
            rdn, password = name.replace(",", r"\,"), base64.b64encode(self.USERS_PASSWORD.encode()).decode()
            facts = f"uid: {name}\ncn: {name}\nsn: {name}\nuserPassword:: {password}"
            entries.append(f"dn: uid={rdn},{self.BASE}\nobjectClass: inetOrgPerson\n{facts}\n")
        self._run(program("slapadd"), "-f", settings, "-l", self._write("people.ldif", "\n".join(entries)))
        urls = f"ldap://127.0.0.1:{self.port} ldaps://127.0.0.1:{self.tls_port}"
        self._command = [program("slapd"), "-d", "0", "-f", settings, "-h", urls]

    def client(self):
        return socket.create_connection(("127.0.0.1", self.tls_port))


class OpenIdProvider(Server):
    not_yet = (OSError,)

    def _set_up(self):
        self.url, self._as_user = f"http://127.0.0.1:{self.port}", {}
        self._command = [
            program("oidc-provider-mock", str(PEERS)),
            "--host",
            "127.0.0.1",
            "--port",
            self.port,
        ]

    def client(self):
        return socket.create_connection(("127.0.0.1", self.port))

    def id_token(self, subject, client):
        """Return the ID token that this client would get for the subject."""
        flow = {"client_id": client, "redirect_uri": "http://127.0.0.1/back"}
        query = flow | {"response_type": "code", "scope": "openid profile"}
        with requests.Session() as session:
            session.trust_env = False
            back = session.post(
                f"{self.url}/oauth2/authorize", {"sub": subject}, params=query, allow_redirects=False
            )
            form = flow | {
                "grant_type": "authorization_code",
                "code": back.headers["Location"].partition("code=")[2],
            }
            return session.post(f"{self.url}/oauth2/token", form | {"client_secret": "any"}).json()[
                "id_token"
            ]

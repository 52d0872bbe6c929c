"""Fixtures for a real server on loopback, its accounts, and NLDS's real client."""

import itertools
import json
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode

import lxml.html
import pytest
import requests
from websockets.sync.client import connect

from longhold import Archive
from longhold import connect as connect_to_archive
from tests.support.commands import Result
from tests.support.services import PEERS, Slapd, free_port
from tests.support.waiting import PATIENCE, wait_for

PASSWORD = Slapd.USERS_PASSWORD
# Every Debian system has these. Each has only a group of its own.
SYSTEM_USERS = ("daemon", "bin")
ROLES = (
    "web",
    "index",
    "transfer-put",
    "transfer-get",
    "archive-put",
    "archive-get",
    "auditor",
    "loader",
    "retriever",
)


def peer(program):
    """Return the path of a third-party program, or skip the test if it is not installed."""
    if not (PEERS / program).exists():
        pytest.skip(f"needs {program} in {PEERS}, which `make test` installs")
    return PEERS / program


def give(path, user, mode=None):
    """Make `user` the owner of a file or of a whole tree."""
    found = pwd.getpwnam(user)
    for item in (path, *path.rglob("*")):
        os.chown(item, found.pw_uid, found.pw_gid, follow_symlinks=False)
    if mode:
        path.chmod(mode)
    return path


class Client:
    """A client of the HTTP API. Its paths are relative to /api/v1.

    Each call asserts that the response has the given status, or by default that it is a success.
    """

    def __init__(self, url, name=None, token=None, **session):
        self.name, self.token, self.url = name, token, url
        self._options = session

    def __call__(self, method, path, status=None, headers=None, **options):
        url = path if "://" in path else f"{self.url}/api/v1{path}"
        headers = ({"Authorization": f"Bearer {self.token}"} if self.token else {}) | (headers or {})
        with requests.Session() as session:
            session.trust_env = False
            answer = session.request(
                method, url, headers=headers, timeout=PATIENCE, **self._options | options
            )
        assert status == "any" or (answer.status_code == status if status else answer.ok), answer.text
        return answer

    def get(self, path, /, status=None, **query):
        return self("GET", path, status, params=query).json()

    def post(self, path, /, status=None, **body):
        return self("POST", path, status, data=json.dumps(body, default=os.fsdecode), headers=_JSON).json()

    @contextmanager
    def post_without_body(self, path, length):
        """Yield a socket on which the headers of a POST have been sent, but none of its body."""
        headers = f"Host: x\r\nAuthorization: Bearer {self.token}\r\nContent-Length: {length}\r\n"
        with socket.create_connection(("127.0.0.1", int(self.url.rpartition(":")[2])), PATIENCE) as client:
            client.sendall(f"POST /api/v1{path} HTTP/1.1\r\n{headers}\r\n".encode())
            yield client

    def all(self, path, **query):
        page = self.get(path, **query)
        return page["items"] + (self.all(path, **query | {"after": page["next"]}) if page["next"] else [])

    def ended(self, job, kind="jobs"):
        return wait_for(lambda: (seen := self.get(f"/{kind}/{job['id']}", wait=5))["ended"] and seen)

    def run(self, path, /, state="done", **body):
        """Start a job and return it once it has ended, with the reasons of its findings by path."""
        job = self.ended(self.post(path, 202, **body))
        findings = self.all(f"/jobs/{job['id']}/findings")
        assert job["state"] == state, (job["error"], findings)
        return job | {"findings": {finding["path"]: finding["reason"] for finding in findings}}

    def put(self, *paths, state="done", **body):
        return self.run("/puts", state, paths=paths, **body)

    def deposit(self, package, state="done", **query):
        sent = self(
            "POST", "/tickets", 202, data=package.read_bytes(), params={"name": package.name, **query}
        )
        ticket = self.ended(sent.json(), "tickets")
        assert ticket["state"] == state, ticket["error"]
        return ticket


def open_link(site, url):
    """Return a client that has only the cookie which the link sets."""
    cookies = site.anybody("GET", url, 303, allow_redirects=False).cookies.get_dict()
    holder = Client(site.url, cookies=cookies)
    holder.cookies = cookies
    return holder


_JSON = {"Content-Type": "application/json"}


class PlainBrowser:
    """A browser without scripts that has signed in through the form."""

    def __init__(self, url, name, password=PASSWORD):
        self.url = url
        self._session = requests.Session()
        self._session.trust_env = False
        self._session.headers.update({"Accept": "text/html", "Connection": "close"})
        self.csrf = ""
        self.csrf = self.post("/sign-in", name=name, password=password, page="/account").xpath(
            "//meta[@name='csrf']/@content"
        )[0]

    @property
    def cookie(self):
        return "; ".join(map("=".join, self._session.cookies.items()))

    def __call__(self, method, path, status=200, **options):
        answer = self._session.request(method, self.url + path, timeout=PATIENCE, **options)
        assert answer.status_code == status, answer.text
        return answer

    def get(self, path, /, status=200, **query):
        return lxml.html.fromstring(self("GET", path, status, params=query).text)

    def post(self, path, /, status=200, **form):
        return lxml.html.fromstring(self("POST", path, status, data={"csrf": self.csrf} | form).text)

    def text(self, path, /, status=200, **query):
        return words_of(self.get(path, status, **query))

    def live(self, page, **options):
        url, options = self.url.replace("http", "ws", 1), {"origin": self.url} | options
        return connect(
            f"{url}/live?{urlencode({'page': page})}",
            additional_headers={"Cookie": self.cookie},
            proxy=None,
            **options,
        )


def words_of(page):
    return " ".join(" ".join(page.find(".//main").itertext()).split())


class Site:
    """An archive and its server, with a root folder that system users can reach."""

    def __init__(self, home, root, closer):
        self.home, self.root, self.port = home, root, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.anybody = Client(self.url)
        self._closer = closer
        self._tokens = itertools.count()

    def start(self, roles=ROLES, config=None, wrap_store=None, **settings):
        """Run the roles in threads of this process. In the name of a setting, __ stands for a dot."""
        given = {"web.port": self.port, "files.roots": [str(self.root)], "files.allow_root": True}
        given |= {key.replace("__", "."): value for key, value in settings.items()}
        self.archive = self._closer.enter_context(
            Archive(self.home, config, settings=given, wrap_store=wrap_store)
        )
        stop, pool = threading.Event(), self._closer.enter_context(ThreadPoolExecutor(1))
        running = pool.submit(self.archive.run, roles, stop=stop)
        self._closer.callback(running.result)
        self._closer.callback(stop.set)
        wait_for(lambda: (running.done() and running.result()) or self.answers())
        return self

    def open(self, wrap_store=None, **settings):
        """Open the archive without starting a server. A server may run in another process."""
        given = {key.replace("__", "."): value for key, value in settings.items()}
        self.archive = self._closer.enter_context(Archive(self.home, settings=given, wrap_store=wrap_store))
        return self

    def answers(self):
        with suppress(requests.ConnectionError):
            return self.anybody("GET", f"{self.url}/probe/healthz").ok

    def account(self, name, permission="api", groups=("climate",), system_user=None, **more):
        """Add an account and return its client. By default its system user is the one who runs the tests."""
        system_user = system_user or pwd.getpwuid(os.geteuid()).pw_name
        self.archive.users.add(name, [permission], groups=groups, system_user=system_user, **more)
        return self.client(name, "test")

    def client(self, name, token_name=None):
        token = self.archive.tokens.add(name, token_name or f"test-{next(self._tokens)}")
        return Client(self.url, name, token.secret)

    def reader(self, name, permission="admin", **more):
        self.account(name, permission, password=PASSWORD, **more)
        return PlainBrowser(self.url, name)


class Nlds:
    """NLDS's client for one account, in a scratch home whose config names a server on loopback."""

    def __init__(self, driver, home):
        self.home = home
        self._driver = driver

    def __call__(self, *arguments, code=0, typed=None, folder=None):
        words = [
            str(argument) if isinstance(argument, int) else os.fsdecode(argument) for argument in arguments
        ]
        assert words[0] != "renew"
        assert words[0] != "init" or words[words.index("-U") + 1].startswith("http://127.0.0.1:")
        print(
            json.dumps([str(self.home), str(folder or self.home), words, typed]),
            file=self._driver.stdin,
            flush=True,
        )
        result = Result(*json.loads(self._driver.stdout.readline()))
        assert "Traceback" not in result.err, result.err
        assert result.code == code, f"{result.out}\n{result.err}"
        return result

    def run(self, *arguments, state="COMPLETE", **options):
        """Run a command and wait for its transaction. Return the record, with its failures by path."""
        asked = self(*arguments, "-j", **options).json
        stat = ("stat", "-n", asked["transaction_id"], "-g", asked["group"])

        def ended():
            (record,) = self(*stat, "-j").json["data"]["records"]
            states = {part["state"] for part in record["sub_records"]}
            return states and states <= {"COMPLETE", "FAILED"} and record

        record = wait_for(ended)
        assert f"state           : {state}\n" in self(*stat).out, str(record)
        failed = {
            part["filepath"]: part["reason"] for sub in record["sub_records"] for part in sub["failed_files"]
        }
        return record | {"failed": failed, "reply": asked}

    def holdings(self, *arguments):
        return self("list", "-j", *arguments).json["data"]["holdings"]

    def labels(self, *arguments):
        return [holding["label"] for holding in self.holdings(*arguments)]

    def found(self, *arguments):
        return self("find", "-1", *arguments).out.splitlines()

    def configure(self, section, **values):
        config = json.loads((self.home / ".nlds-config").read_text())
        config[section] |= values
        (self.home / ".nlds-config").write_text(json.dumps(config))


@pytest.fixture
def reachable():
    """Yield a temporary folder that other users can enter. They cannot enter pytest's own."""
    folder = Path(os.path.realpath(tempfile.mkdtemp(prefix="longhold-test-")))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def site(home, reachable):
    """Yield a site that has not been started."""
    (reachable / "data").mkdir(0o755)
    with ExitStack() as closer:
        yield Site(home, reachable / "data", closer)


@pytest.fixture
def remote_for(closer, monkeypatch):
    """Return a function that connects to the server as an account, optionally through another port."""
    monkeypatch.setattr("longhold.client.connection.DELAYS", (0,) * 4)

    def remote_for(account, port=None):
        url = f"http://127.0.0.1:{port}" if port else account.url
        return closer.enter_context(connect_to_archive(url, token=account.token))

    return remote_for


@pytest.fixture(scope="session")
def nlds_driver():
    command = [peer("nlds").with_name("python"), "-P", Path(__file__).with_name("nlds_driver.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    # Without a terminal, the client reads a password from the input that the test gives.
    with subprocess.Popen(command, env={"LANG": "C.UTF-8"}, start_new_session=True, **pipes) as driver:
        yield driver


@pytest.fixture
def nlds_for(site, nlds_driver, tmp_path):
    def nlds_for(account, group=None):
        home = tmp_path / f"home-of-{account.name}"
        site.archive.nlds_config(account.name, home, group=group, url=site.url, overwrite=True)
        return Nlds(nlds_driver, home)

    return nlds_for

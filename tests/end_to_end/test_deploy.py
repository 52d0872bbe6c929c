"""Run the examples in deploy/ with the real nginx and sshd. Only paths, ports and names are changed."""

import json
import os
import shutil
import signal
import socket
import ssl
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from websockets.sync.client import connect

from tests.support import packages, trees
from tests.support.services import certify, free_port
from tests.support.waiting import PATIENCE, wait_for
from tests.support.web import PASSWORD, ROLES, Client, give

DEPLOY = Path(__file__).parents[2] / "deploy"


def program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip(f"needs {name}")


def example(name, changes):
    text = (DEPLOY / name).read_text()
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, str(new))
    return text


@contextmanager
def listening(command, port):
    def is_up():
        assert server.poll() is None
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen(command, start_new_session=True) as server:
        try:
            wait_for(is_up)
            yield
        finally:
            os.killpg(server.pid, signal.SIGKILL)


def test_requests_pass_through_nginx_with_tls(site, nlds_for, reachable):
    port, folder = free_port(), reachable
    certify(folder)
    changes = {"listen 443": f"listen 127.0.0.1:{port}", "127.0.0.1:8000": f"127.0.0.1:{site.port}"}
    server = example("nginx.conf", changes | {"/etc/ssl/longhold": folder, "/var/log/nginx": folder})
    temporary = "".join(
        f"{kind}_temp_path {folder}/t;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(
        f"daemon off; pid {folder}/pid; events {{}} http {{ access_log off; {temporary}\n{server} }}"
    )
    ada = site.start(web__proxies=["127.0.0.1"]).account("ada")
    url = f"https://127.0.0.1:{port}"
    secure = Client(url, "ada", ada.token, verify=str(folder / "cert.pem"))
    content = {"content/large": trees.noise(5 * 2**20), "content/ü %2F.txt": b"named"}

    with listening([program("nginx"), "-e", folder / "errors", "-c", folder / "nginx.conf"], port):
        secure.deposit(packages.write("sip.tar", packages.uof(content)))
        (asset,) = secure.all("/assets")
        files = secure.all(f"/holdings/{asset['id']}/entries", under="/package/content")
        assert all(file["url"].startswith(url) for file in files)
        assert [secure("GET", file["url"]).content for file in files] == list(content.values())
        assert secure("GET", files[1]["url"], 206, {"Range": "bytes=1-2"}).content == b"am"
        secure("GET", "/me", 401, {"Authorization": "Basic eDp5", "X-Forwarded-For": "192.0.2.1"})
        assert next(site.archive.audit()).address == "127.0.0.1"

        site.account("bo", "monitor", password=PASSWORD)
        form = {"name": "bo", "password": PASSWORD}
        cookie = secure("POST", f"{url}/sign-in", 303, data=form, allow_redirects=False).headers["Set-Cookie"]
        session = {"origin": url, "additional_headers": {"Cookie": cookie.partition(";")[0]}, "proxy": None}
        with connect(
            f"wss{url[5:]}/live", ssl=ssl.create_default_context(cafile=folder / "cert.pem"), **session
        ) as live:
            assert ("Secure" in cookie, "Activity" in live.recv(PATIENCE)) == (True, True)

        nlds = nlds_for(ada)
        nlds.configure("server", url=url)
        nlds.configure("options", verify_certificates=False)
        nlds.configure("object_storage", secret_key="the-secret-key")
        nlds.run("put", trees.build(site.root / "s", {"f": b"1"}))
        log = wait_for(lambda: (text := (folder / "longhold.log").read_text()).count("/files/ 202") and text)
        assert "the-secret-key" not in log + (folder / "errors").read_text()


def test_a_sip_comes_through_sftp_and_its_receipt_goes_back(site, reachable, as_root):
    port, jail = free_port(), reachable / "srv/sftp/daemon"
    (jail / "receipts").mkdir(parents=True)
    (jail / "upload").mkdir()
    give(jail / "upload", "daemon", 0o700)
    for key in ("host", "client"):
        subprocess.run([program("ssh-keygen"), "-qt", "ed25519", "-N", "", "-f", reachable / key], check=True)
    (reachable / "srv/keys").mkdir()
    shutil.copy(reachable / "client.pub", reachable / "srv/keys/daemon")
    (reachable / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {reachable}/host\nPidFile none\nUsePAM no\n"
        "Subsystem sftp internal-sftp\n"
        + example("sftp.conf", {"Group depositors": "Group daemon", "/etc/ssh/depositors": "/srv/keys"})
    )
    # sshd wants a jail under folders that only root can write, so it gets a /srv and a /run of its own.
    mounts = f"mount --bind {reachable}/srv /srv && mount -t tmpfs -o mode=755 none /run && mkdir /run/sshd"
    sshd = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        f"{mounts} && exec {program('sshd')} -D -e -f {reachable}/sshd_config",
    ]
    folders = {"uploads__maps__path": str(jail / "upload"), "uploads__maps__receipts": str(jail / "receipts")}
    maps = site.start([*ROLES, "scheduler"], uploads__maps__owner="maps", **folders).account("maps")

    def sftp(*commands):
        options = ["-F", "/dev/null", "-oUserKnownHostsFile=known", "-oStrictHostKeyChecking=accept-new"]
        command = [
            program("sftp"),
            *options,
            "-i",
            reachable / "client",
            f"-P{port}",
            "-b-",
            "daemon@127.0.0.1",
        ]
        return subprocess.run(command, input="\n".join(commands), text=True, timeout=PATIENCE).returncode

    with listening(sshd, port):
        assert sftp(f"put {packages.write('sip.zip', packages.uof())} 17.tmp", "rename 17.tmp sip.zip") == 0
        (ticket,) = wait_for(lambda: maps.all("/tickets", name="sip.zip"))
        assert maps.ended(ticket, "tickets")["state"] == "done"
        receipt = wait_for(lambda: next(jail.glob("receipts/*.json"), None)).name
        assert sftp(f"get /receipts/{receipt} receipt.json") == 0
        assert sftp("get /etc/passwd") != 0
    assert json.loads(Path("receipt.json").read_text())["identifier"] == packages.ID

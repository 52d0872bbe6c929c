"""Run the commands of the systemd units and the Compose file as plain processes, without systemd or Docker.

Only places, hosts and ports are changed.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest
import yaml

from longhold import connect
from longhold.config.settings import RoleName
from tests.end_to_end.test_deploy import DEPLOY, example, listening, program
from tests.support import packages, services, trees
from tests.support.clamd import MARKER
from tests.support.waiting import PATIENCE, wait_for
from tests.support.web import PASSWORD

BIN = Path(sys.executable).parent


@pytest.fixture
def start(closer):
    """Return a function that starts a process. Each process must exit with 0 on SIGTERM."""

    def stop(process):
        process.terminate()
        assert process.wait(PATIENCE) == 0

    def start(command, environment):
        closer.callback((process := subprocess.Popen(command, env=environment)).kill)
        closer.callback(stop, process)
        return process

    return start


def passes(command, environment):
    return subprocess.run(command, env=environment, capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("name", "role"), [("longhold.service", "web"), ("longhold@loader.2.service", "loader")]
)
def test_a_unit_is_sound_and_its_command_works(name, role, home, start):
    instance = name.removesuffix(".service").partition("@")[2]
    text = example(
        f"systemd/{name.replace(instance, '')}", {"/opt/longhold/bin": BIN, "/var/lib/longhold": home}
    )
    Path(name).write_text(text)
    checked = subprocess.run(
        [program("systemd-analyze"), "verify", f"./{name}"], capture_output=True, text=True
    )
    assert (checked.returncode, name in checked.stderr) == (0, False), checked.stderr
    values = [line.replace("%i", instance).replace("%%", "%").partition("=") for line in text.splitlines()]
    variables = dict(value.split("=", 1) for key, _, value in values if key == "Environment")
    (command,) = (shlex.split(value.replace("$$", "$")) for key, _, value in values if key == "ExecStart")
    environment = os.environ | variables | {"LONGHOLD_WEB_PORT": "0"}
    process = start(command, environment)
    with connect(home) as archive:
        wait_for(lambda: (role, process.pid) in [(worker.role, worker.pid) for worker in archive.workers()])


@pytest.fixture
def compose():
    secrets = {"POSTGRES_PASSWORD": services.PASSWORD, "RABBITMQ_PASSWORD": services.PASSWORD}
    command = [program("docker-compose"), "--file", DEPLOY / "compose/compose.yml", "config"]
    environment = os.environ | secrets | {"PUBLIC_URL": "https://archive.example.org"}
    shown = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout
    return yaml.safe_load(shown)["services"]


def test_the_compose_file_has_every_role_and_checks_every_service(compose):
    roles = [
        word
        for service in compose.values()
        if service.get("command", [""])[0] == "run"
        for word in service["command"][1:]
    ]
    assert sorted(roles) == sorted(get_args(RoleName))
    assert [name for name, service in compose.items() if "test" not in service["healthcheck"]] == []
    for line in (DEPLOY / "Dockerfile").read_text().splitlines():
        if line.startswith("COPY ") and "--from" not in line:
            assert all((DEPLOY.parent / source).exists() for source in line.split()[1:-1])


def test_the_cluster_of_the_compose_file_works(
    compose, postgresql_cluster, clamd, reachable, tree, out, closer, start
):
    cluster, top, web, tls = postgresql_cluster, reachable, services.free_port(), services.free_port()
    theirs = dict(line.split() for line in (DEPLOY / "compose/clamd.conf").read_text().splitlines())
    placed = ("User", "DatabaseDirectory", "LocalSocket", "TCPSocket")
    clamd.start(tcp=True, **{key: value for key, value in theirs.items() if key not in placed})
    changes = {
        f"clamav:{theirs['TCPSocket']}": clamd.address,
        "postgres:5432/longhold": cluster.url.partition("@")[2],
        "rabbitmq:5672/longhold": cluster.rabbit.url.partition("@")[2],
        "redis://redis:6379/0": cluster.redis.url,
        "https://archive.example.org": f"https://127.0.0.1:{tls}",
        "web:8000": f"127.0.0.1:{web}",
        "127.0.0.1:443": f"127.0.0.1:{tls}",
        "listen 443": f"listen 127.0.0.1:{tls}",
        "exec nginx": f"exec {program('nginx')} -e {top}/errors -c {top}/main.conf",
        "0.0.0.0": "127.0.0.1",
        **dict.fromkeys(("/etc/longhold", "/etc/ssl/longhold", "/etc/nginx/conf.d", "/var/log/nginx"), top),
        "/var/lib/longhold": top / "home",
        "/srv/longhold": top,
        "/opt/longhold/bin:$PATH": f"{BIN}:{os.environ['PATH']}",
    }

    def localized(text):
        for old, new in changes.items():
            text = text.replace(old, str(new))
        return text

    for name in ("compose/longhold.toml", "nginx.conf"):
        (top / Path(name).name).write_text(localized((DEPLOY / name).read_text()))
    compose, image = (
        json.loads(localized(json.dumps(compose))),
        localized((DEPLOY / "Dockerfile").read_text()),
    )
    last = dict(line.split(" ", 1) for line in image.splitlines() if line.startswith(("ENV ", "ENTRYPOINT ")))
    environment = os.environ | dict(pair.split("=", 1) for pair in last["ENV"].split())
    environment |= compose["web"]["environment"] | {"LONGHOLD_WEB_PORT": str(web)}
    longhold, ours = json.loads(last["ENTRYPOINT"]), ("web", "loader", "transfer", "care")
    for name in ours:
        start([*longhold, *compose[name]["command"]], environment)

    services.certify(top)
    paths = "".join(
        f"{kind}_temp_path {top}/t;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (top / "main.conf").write_text(
        f"pid {top}/pid; events {{}} http {{ access_log off; {paths} include {top}/default.conf; }}"
    )
    closer.enter_context(listening(compose["nginx"]["command"], tls))
    for name in ("nginx", *ours):
        wait_for(
            lambda name=name: passes(
                compose[name]["healthcheck"]["test"][1:], environment | {"no_proxy": "*"}
            )
        )

    def run(*arguments, typed="", **variables):
        done = subprocess.run([*longhold, *arguments], env=environment | variables, input=typed.encode())
        assert done.returncode == 0

    run("user", "add", "ada", "--permission", "admin", "--password-stdin", typed=PASSWORD)
    url = environment["LONGHOLD_WEB_URL"]
    run("login", url, "-u", "ada", "--password-stdin", "--ca-file", top / "cert.pem", typed=PASSWORD)
    with connect(url) as archive:
        archive.put(trees.build(tree, {"ü %2F?": trees.noise(5 * 2**20)}))
        archive.get("tree", target=out)
        assert trees.describe(out / "tree") == trees.describe(tree)
        for name, content in (("clean.zip", b"a map"), ("infected.zip", MARKER)):
            shutil.move(
                packages.write(name, packages.uof({"content/a": content}, identifier=name)), top / "upload"
            )
        wait_for(lambda: len(list(top.glob("receipts/*.json"))) == 2)
        assert [next(archive.tickets(f"{name}.zip")).scan for name in ("clean", "infected")] == [
            "clean",
            "infected",
        ]

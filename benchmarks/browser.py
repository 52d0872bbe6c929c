"""Upload through Chromium, download as a zip, and browse a large folder. The memory is the server's."""

import argparse
import shutil
import threading
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

import psutil
from playwright.sync_api import Page, sync_playwright

from benchmarks.measure import memory_of, run, start
from benchmarks.tools import LONGHOLD
from benchmarks.workloads import MIB, large_files, small_files
from longhold import Archive
from tests.support.services import free_port

_PASSWORD = "a long password"


def browser(folder: Path, options: argparse.Namespace) -> None:
    small_files(folder / "many", 5000)
    large_files(folder / "large", 1, 5 * 10**9 // MIB * MIB)
    run("mkdir wide; cd wide; seq 100000 | xargs touch", folder)
    with Archive(folder / "home") as archive:
        archive.users.add("ada", ["admin"], password=_PASSWORD)
        archive.put(folder / "wide")
        url = f"http://127.0.0.1:{(port := free_port())}"
        server = start(f"exec {LONGHOLD} --home home serve --port {port} 2>server.log", folder)
        try:
            with sync_playwright() as playwright:
                offline = [
                    "--disable-background-networking",
                    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                ]
                page = playwright.chromium.launch(
                    executable_path=shutil.which("chromium"), args=offline
                ).new_page(base_url=url)
                page.set_default_timeout(0)
                while "listening" not in (folder / "server.log").read_text():
                    time.sleep(0.1)
                _measure_all(page, archive, folder, psutil.Process(server.pid))
        finally:
            server.terminate()
            server.wait()


def _measure_all(page: Page, archive: Archive, folder: Path, server: psutil.Process) -> None:
    def measure(title: str, task: Callable[[], object]) -> None:
        peak, is_done, began = [memory_of(server)], threading.Event(), time.monotonic()

        def watch() -> None:
            while not is_done.wait(0.5):
                peak.append(memory_of(server))

        threading.Thread(target=watch, daemon=True).start()
        task()
        is_done.set()
        print(
            f"| {title} | {time.monotonic() - began:.1f} s | {peak[0] // MIB} MiB | {max(peak) // MIB} MiB |",
            flush=True,
        )

    def upload(name: str) -> None:
        page.goto("/upload")
        page.get_by_label("Choose a folder").set_input_files(folder / name)
        page.get_by_role("button", name="Upload and archive").click()
        page.wait_for_url("**/jobs/*")
        assert archive.follow(int(page.url.rpartition("/")[2])).state == "done"

    def download(name: str) -> None:
        page.goto(f"/holdings/{archive.holding(name).id}")
        with page.expect_download() as begun:
            page.get_by_role("link", name="Download this version").click()
        zips.append(begun.value.path())

    zips: list[Path] = []
    page.goto("/upload")
    page.get_by_label("Name").fill("ada")
    page.get_by_label("Password").fill(_PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    print("\n| Task | Time | Memory before | Peak memory |\n|---|---|---|---|")
    for name, what in (("many", "5,000 files of 4 KiB"), ("large", "one file of 5 GB")):
        measure(f"Upload and archive {what}", lambda name=name: upload(name))
        measure(f"Download {what} as a zip", lambda name=name: download(name))
        assert archive.diff(name, folder / name, read_back=False).safe
        with zipfile.ZipFile(zips[-1]) as result:
            assert result.testzip() is None
            assert sum(member.file_size for member in result.infolist()) == archive.holding(name).newest.size
    wide = f"/holdings/{archive.holding('wide').id}"
    measure("Show the last page of a folder of 100,000 files", lambda: page.goto(f"{wide}?page=1000"))

"""Time the deposit of koala SIPs in plain tars, against the same steps done with shell commands."""

import argparse
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from benchmarks.measure import peak_memory, ratio, run, seconds
from benchmarks.tools import LONGHOLD
from benchmarks.workloads import KIB, MIB, large_files, small_files, write_mets
from longhold import Archive

BY_HAND = (
    "tar xf sip.tar -C repo; find repo/content -type f -print0 | xargs -0 sha1sum;"
    " tar cf repo/aip.tar -C repo mets.xml content; sync -f ."
)
DEPOSIT = f"{LONGHOLD} --home repo deposit sip.tar 2>/dev/null; sync -f ."
BARE = f"LONGHOLD_DEPOSIT_IDENTIFY=false {DEPOSIT}"
IDENTIFYING = f"LONGHOLD_FORMATS_CHECK=false {DEPOSIT}"
OWN_RUN = f"{LONGHOLD} --home repo run --once"
FRESH = "rm -rf repo; mkdir repo; sync -f ."
WORKLOADS = {
    "4 x 256 MiB": lambda tree: large_files(tree, 4, 256 * MIB),
    "5,000 x 4 KiB": lambda tree: small_files(tree, 5000),
    "50,000 x 4 KiB": lambda tree: small_files(tree, 50_000),
}


def deposit(folder: Path, options: argparse.Namespace) -> None:
    def timed(command: str) -> float:
        run(FRESH, folder)
        return seconds(command, folder)

    print("\n| SIP | By hand | deposit | Ratio | Peak memory | With a scan | With identification |")
    print("|---" * 7 + "|")
    medians = []
    for title, make in WORKLOADS.items():
        make(folder / "sip/content")
        write_mets(folder / "sip")
        run("tar cf sip.tar -C sip mets.xml content; rm -r sip", folder)
        pairs = [(timed(BY_HAND), timed(BARE)) for _ in range(options.rounds)]
        by_hand, own = map(median, zip(*pairs, strict=True))
        medians.append(own)
        run(FRESH, folder)
        cells = [title, f"{by_hand:.2f} s", f"{own:.2f} s", f"{median(b / a for a, b in pairs):.2f}x"]
        cells.append(f"{peak_memory(BARE, folder) / 1e6:.0f} MB")
        with clamd(folder) as settings:
            cells.append(f"{timed(f'{settings} {BARE}') / own:.1f}x" if settings else "no clamd")
        cells.append(f"{timed(IDENTIFYING) / own:.1f}x")
        print(f"| {' | '.join(cells)} |", flush=True)
    print(f"\nTen times the files take {medians[-1] / medians[-2]:.1f}x the time.")


def uploads(folder: Path, options: argparse.Namespace) -> None:
    """Time the ingest of packages that are already in upload/, until each has its receipt."""
    (folder / "sips").mkdir()
    for number in range(1000):
        small_files(folder / "sip/content", 1, 100 * KIB)
        write_mets(folder / "sip", str(number))
        run(f"tar cf sips/{number}.tar -C sip mets.xml content; rm -r sip", folder)
    by_hand = (
        "for sip in repo/upload/*; do mkdir $sip.d; tar xf $sip -C $sip.d; sha1sum $sip.d/content/*/*;"
        " tar cf $sip.aip -C $sip.d .; sync $sip.aip; done"
    )
    own = (
        f"export LONGHOLD_DEPOSIT_IDENTIFY=false LONGHOLD_DEPOSIT_QUIET_SECONDS=0.01; {OWN_RUN} scheduler;"
        f" for _ in $(seq $(nproc)); do {OWN_RUN} loader & done; wait"
    )
    times = {by_hand: [], own: []}
    for _ in range(options.rounds):
        for command, taken in times.items():
            run(f"{FRESH}; cp -r sips repo/upload; sync -f .", folder)
            taken.append(seconds(f"({command}) 2>/dev/null", folder))
        with Archive(folder / "repo") as archive:
            assert sum(job.state == "done" for job in archive.jobs()) == 1000
    base = times[by_hand]
    print(f"\n1,000 SIPs take {ratio(times[own], base):.2f}x the {median(base):.2f} s of a shell loop.")


@contextmanager
def clamd(folder: Path) -> Iterator[str | None]:
    """Run clamd, and yield the variables that make longhold use it.

    It has one signature, so a real signature database is slower.
    """
    program = shutil.which("clamd") or shutil.which("clamd", path="/usr/sbin")
    if not program:
        yield None
        return
    (folder / "own.ndb").write_text(f"Own.Marker:0:*:{b'a marker that occurs nowhere'.hex()}\n")
    socket = folder / "clamd.socket"
    socket.unlink(missing_ok=True)
    lines = {"Foreground": "yes", "AlertExceedsMax": "yes", "LocalSocket": socket}
    lines |= dict.fromkeys(("DatabaseDirectory", "TemporaryDirectory"), folder)
    lines |= dict.fromkeys(("StreamMaxLength", "MaxFileSize", "MaxScanSize"), "1000M")
    (folder / "clamd.conf").write_text("".join(f"{key} {value}\n" for key, value in lines.items()))
    with subprocess.Popen([program, "-c", folder / "clamd.conf"], stdout=subprocess.DEVNULL) as server:
        try:
            while not socket.exists() and server.poll() is None:
                time.sleep(0.01)
            yield f"LONGHOLD_SCAN_CLAMD={socket} LONGHOLD_SCAN_MAX_BYTES={1000 * MIB}"
        finally:
            server.kill()

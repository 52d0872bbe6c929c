"""Compare an encrypted and compressed store with restic, which does both too."""

import argparse
import shutil
import sysconfig
from pathlib import Path
from statistics import median

from benchmarks.measure import peak_memory, ratio, run
from benchmarks.speed import FRESH, times_of
from benchmarks.tools import LONGHOLD, Tool, longhold_tool
from benchmarks.workloads import GIB, MIB, large_files, table_files

_HOME = f"{LONGHOLD} --home repo/home"
OURS = longhold_tool("longhold", LONGHOLD)._replace(
    prepare=f"{_HOME} store add vault repo/stored --encrypt --key-file repo/key --compress 2>/dev/null; "
    f"{_HOME} store retire disk 2>/dev/null"
)
RESTIC = Tool(
    "restic",
    "restic",
    "restic init --repo repo/stored",
    "restic backup --repo repo/stored --quiet data",
    "true",
    "restic restore --repo repo/stored --quiet latest --target out",
)


def source_tree(tree: Path) -> None:
    """Copy Python's standard library and the installed packages, without the compiled files."""
    compiled = shutil.ignore_patterns("__pycache__", "site-packages", "*.so", "*.so.*", "*.a", "node")
    for name in ("stdlib", "purelib"):
        shutil.copytree(sysconfig.get_path(name), tree / name, symlinks=True, ignore=compiled)


def encrypted(folder: Path, options: argparse.Namespace) -> None:
    if not shutil.which("restic"):
        print("restic is not on the PATH, so the encrypted store is not compared.")
        return
    print("\n| Data | restic put | Put | restic get | Get | Stored size | Peak memory |\n" + "|---" * 7 + "|")
    for title, make in (
        ("Source tree", source_tree),
        ("4 x 256 MiB, random", lambda tree: large_files(tree, 4, 256 * MIB)),
        ("4 x 256 MiB, CSV", lambda tree: table_files(tree, 4, 256 * MIB)),
        ("1 x 2 GiB, random", lambda tree: large_files(tree, 1, 2 * GIB)),
    ):
        make(folder / "data")
        times, sizes = times_of(folder, [OURS, RESTIC], ("put", "get"), options.rounds), []
        run(f"{FRESH}; {RESTIC.prepare}; {RESTIC.put}", folder)
        sizes.append(_size_of(folder / "repo/stored"))
        run(f"{FRESH}; {OURS.prepare}", folder)
        memory = max(peak_memory(command, folder) for command in (OURS.put, OURS.get))
        sizes.append(_size_of(folder / "repo/stored"))
        files = sum(path.is_file() for path in (folder / "data").rglob("*"))
        cells = [f"{title} ({files:,} files, {_size_of(folder / 'data') / 10**6:,.0f} MB)"]
        for work in ("put", "get"):
            theirs = times[work, "restic"]
            cells += [f"{median(theirs):.2f} s", f"{ratio(times[work, 'longhold'], theirs):.2f}x"]
        print(f"| {' | '.join(cells)} | {sizes[1] / sizes[0]:.2f}x | {memory / 10**6:.0f} MB |", flush=True)
        run("rm -rf data repo out", folder)


def _size_of(tree: Path) -> int:
    return sum(path.lstat().st_size for path in tree.rglob("*") if path.is_file())

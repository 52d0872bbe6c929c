"""Time common queries on a catalog with 10,000,000 entries, and on one with a tenth of that."""

import argparse
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from longhold import Archive
from tests.support import large_catalog, services

ENTRIES_EACH = 100
HOLDINGS = {"SQLite": 100_000, "PostgreSQL": 100_000, "MariaDB": 10_000}
_SERVERS = {"PostgreSQL": services.PostgreSQL, "MariaDB": services.MariaDB}
_SIZES = {
    "PostgreSQL": "SELECT pg_database_size(current_database())",
    "MariaDB": "SELECT sum(data_length + index_length) FROM information_schema.tables"
    " WHERE table_schema = database()",
}


def scale(folder: Path, options: argparse.Namespace) -> None:
    columns = {}
    for name in options.database or HOLDINGS:
        (home := folder / name).mkdir()
        (home / "longhold.toml").write_text(large_catalog.SETTINGS)
        with ExitStack() as closer:
            server = closer.enter_context(_SERVERS[name]()) if name in _SERVERS else None
            url = closer.enter_context(server.database()) if server else None
            archive = closer.enter_context(Archive(home, settings={"catalog.url": url} if url else {}))
            last = HOLDINGS[name]
            small, large = _times(archive, 1, last // 10), _times(archive, last // 10 + 1, last)
            if name == "MariaDB":  # It reports the sizes from its last analysis.
                for (table,) in server.execute("SHOW TABLES", url):
                    server.execute(f"ANALYZE TABLE {table}", url)
            size = server.execute(_SIZES[name], url)[0][0] if server else (home / "catalog.db").stat().st_size
        columns[name] = {
            title: f"{1000 * time:.0f} ms, {time / small[title]:.1f}x" for title, time in large.items()
        }
        columns[name]["bytes an entry"] = f"{size / last / ENTRIES_EACH:.0f}"
    print(f"\n| Question | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for title in next(iter(columns.values())):
        print(f"| {title} | {' | '.join(column[title] for column in columns.values())} |")


def _times(archive: Archive, first: int, last: int) -> dict[str, float]:
    large_catalog.load(archive, first, last, ENTRIES_EACH)
    questions = large_catalog.questions(archive, last)
    return {title: median(_time(*question) for _ in range(15)) for title, question in questions.items()}


def _time(ask: Callable[[], list[object]], length: int) -> float:
    began = time.perf_counter()
    answer = ask()
    seconds = time.perf_counter() - began
    assert len(answer) >= min(length, 20)
    return seconds

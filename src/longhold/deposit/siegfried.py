"""Identify formats in a separate process, because pygfried holds the GIL and would stall lease renewal.

Each input line is a JSON list of paths. Each output line has the signature version and their PRONOM ids.
"""

import json
import os
import signal
import sys

import pygfried


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for line in sys.stdin:
        paths = json.loads(line)
        result = pygfried.identify_many(paths, workers=min(len(os.sched_getaffinity(0)), 8))
        found = {file["filename"]: file["matches"][0]["id"] for file in result["files"] if file["matches"]}
        version = f"siegfried {result['siegfried']}, {result['identifiers'][0]['details']}"
        print(json.dumps([version, [found.get(path, "UNKNOWN") for path in paths]]), flush=True)


if __name__ == "__main__":
    main()

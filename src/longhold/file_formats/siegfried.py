"""Identify formats in a separate process, because pygfried holds the GIL and would stall lease renewal.

Each input line is a JSON list of paths. Each output line has the signature version and, for each path, the
fields of an `Identification`.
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
        found = {
            file["filename"]: [best["id"], best["format"], best["mime"], best["class"], best["warning"]]
            for file in result["files"]
            for best in file["matches"][:1]
            if best["id"] != "UNKNOWN"
        }
        version = f"siegfried {result['siegfried']}, {result['identifiers'][0]['details']}"
        print(json.dumps([version, [found.get(path, []) for path in paths]]), flush=True)


if __name__ == "__main__":
    main()

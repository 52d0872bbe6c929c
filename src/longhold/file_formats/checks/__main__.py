"""The child process that opens files.

Each input line is a JSON list: the check's name, the path, and the limits in seconds and bytes. Each output
line has the cause of a finding (or null), the library's words, and the tools that were used.
"""

import errno
import json
import os
import resource
import signal
import sys
import warnings
from importlib import import_module

from longhold.file_formats.checks import Verdict

_GRACE_SECONDS = 5


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    warnings.simplefilter("ignore")
    # Libraries print their complaints, which must reach neither the answers nor the user's terminal.
    with open(os.dup(1), "w") as answers, open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)
        for line in sys.stdin:
            name, path, seconds, memory = json.loads(line)
            _limit_memory(memory)
            signal.alarm(int(seconds) + _GRACE_SECONDS)  # The parent keeps the time, unless it has died.
            answer = _run(name, path)
            signal.alarm(0)
            print(json.dumps(answer), file=answers, flush=True)


def _limit_memory(size: int) -> None:
    hard = resource.getrlimit(resource.RLIMIT_AS)[1]
    resource.setrlimit(
        resource.RLIMIT_AS, (size if hard == resource.RLIM_INFINITY else min(size, hard), hard)
    )


def _run(name: str, path: str) -> tuple[str | None, str, list[str]]:
    tools: list[str] = []
    try:
        module = import_module(f"{__package__}.{name}")
        tools = module.TOOLS
        with open(path, "rb") as file:
            module.check(file)
        return None, "", tools
    except Exception as error:
        cause, words = _explain(error)
    # Depositors must not learn the server's paths.
    return cause, words.replace(path, "the file")[:1000], tools


def _explain(error: Exception) -> tuple[str, str]:
    for reason in error, error.__cause__:
        if isinstance(reason, MemoryError):
            return "memory", ""
        # The work area failed, not the file. A seek to an absurd position that a file names gives EINVAL.
        if isinstance(reason, OSError) and reason.errno not in (None, errno.EINVAL):
            return "crash", f"the error '{reason.strerror}'"
    if isinstance(error, Verdict):
        return error.cause, str(error)
    return "crash", f"the error {type(error).__name__}"


if __name__ == "__main__":
    main()

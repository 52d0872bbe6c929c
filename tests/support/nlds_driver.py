"""Fork NLDS's client for each line of input, which is quicker than starting it each time.

This runs in the virtual environment that has NLDS's client.
"""

import json
import os
import sys
import traceback

import requests  # noqa: F401
from click.testing import CliRunner

for line in sys.stdin:
    if os.fork() == 0:
        home, folder, arguments, typed = json.loads(line)
        os.environ["HOME"] = home
        os.chdir(folder)
        from nlds_client.nlds_client import nlds_client

        done = CliRunner().invoke(nlds_client, arguments, input=typed)
        crash = (
            ""
            if isinstance(done.exception, SystemExit | None)
            else traceback.format_exception(done.exception)
        )
        print(json.dumps([done.exit_code, done.stdout, done.stderr + "".join(crash)]), flush=True)
        os._exit(0)
    if os.wait()[1]:
        sys.exit(1)

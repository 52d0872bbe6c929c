"""Print the seconds from each NLDS put until `stat`, polled every 20 ms, says COMPLETE.

This runs in the virtual environment that has NLDS's client.
"""

import json
import sys
import time

from nlds_client.clientlib.transactions import get_transaction_state, monitor_transactions, put_filelist


def seconds(path: str) -> float:
    began, state = time.perf_counter(), ""
    transaction = put_filelist([path])["transaction_id"]
    while state != "COMPLETE":
        assert not state.startswith(("FAILED", "COMPLETE_"))
        time.sleep(0.02)
        (record,) = monitor_transactions(None, None, transaction_id=transaction)["data"]["records"]
        state = get_transaction_state(record)[0]
    return time.perf_counter() - began


print(json.dumps(list(map(seconds, sys.argv[1:]))))

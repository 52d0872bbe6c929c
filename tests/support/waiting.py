import time

PATIENCE = 120


def wait_for(condition, seconds=PATIENCE):
    """Return the condition's first true value."""
    deadline, rest = time.monotonic() + seconds, 0.01
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(rest := min(rest * 1.2, 0.2))
    return value

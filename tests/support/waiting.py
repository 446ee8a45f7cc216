"""Waiting for a condition instead of for a fixed time."""

import time


def wait_until(condition, timeout=60.0, *, interval=0.02, what=None):
    """Call `condition` until it gives something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what or condition}")
        time.sleep(interval)
    return value

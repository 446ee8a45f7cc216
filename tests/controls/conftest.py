"""The behaviour tests' nodes, and a way to start calls at the same moment."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.behaviour.conftest import node, real_time_node, settings

__all__ = ["node", "real_time_node", "settings"]


@pytest.fixture
def race():
    """`race(*calls)` runs each on a thread of its own, and returns their results in order."""

    def run(*calls):
        barrier = threading.Barrier(len(calls))

        def start(call):
            barrier.wait()
            return call()

        with ThreadPoolExecutor(len(calls)) as pool:
            return list(pool.map(start, calls))

    return run

import os
import subprocess
import sys
import uuid

import pytest

from reach._util.ids import new_queue_id

FORK = """
import os
from reach._util.ids import new_queue_id

new_queue_id()
child = os.fork()
os.write(1, "".join(new_queue_id()[19:] + "\\n" for _ in range(50)).encode())
if child:
    os.wait()
"""


def test_ids_are_distinct_version_7_uuids():
    ids = [new_queue_id() for _ in range(1000)]
    assert len({each[19:] for each in ids}) == 1000
    assert {(uuid.UUID(each).version, uuid.UUID(each).variant) for each in ids} == {
        (7, uuid.RFC_4122)
    }
    assert [str(uuid.UUID(each)) for each in ids] == ids


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_shares_no_randomness_with_its_parent():
    endings = subprocess.check_output([sys.executable, "-c", FORK], text=True).split()
    assert len(set(endings)) == 100

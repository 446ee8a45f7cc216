import http.client
import threading
import time
from urllib.parse import urlsplit

from huey import SqliteHuey

from benchmarks.contenders.bare import HEADERS, PAYLOAD

_per_thread = threading.local()


def _queue(job):
    # Left alone, Huey keeps SQLite's own synchronous=FULL, as Reach does.
    huey = SqliteHuey(filename=job.database.removeprefix("sqlite:///"), results=False, timeout=60)
    target = urlsplit(job.url)

    @huey.task()
    def deliver(payload):
        if not hasattr(_per_thread, "connection"):
            _per_thread.connection = http.client.HTTPConnection(target.netloc)
        _per_thread.connection.request("POST", target.path, payload, HEADERS)
        _per_thread.connection.getresponse().read()

    return huey, deliver


def fill(job):
    _, deliver = _queue(job)
    for _ in range(job.count):
        deliver(PAYLOAD)


def drain(job):
    huey, _ = _queue(job)
    consumer = huey.create_consumer(
        workers=job.tuning["workers"], worker_type=job.tuning["kind"], periodic=False
    )
    huey.storage.close()  # it must not cross the fork
    with job.timed():
        consumer.start()
        while huey.pending(limit=1):
            time.sleep(0.05)
        consumer.stop(graceful=True)

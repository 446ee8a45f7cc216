import os

import apprise

from benchmarks.job import BODY, SENDER, SUBJECT, TO


def send_mail(job):
    if job.tuning.get("no_authorities"):
        # It loads the system's certificate authorities for every mail, with or without TLS.
        os.environ["SSL_CERT_FILE"] = os.devnull
    notifier = apprise.Apprise()
    notifier.add(
        f"mailto://127.0.0.1:{job.smtp_port}?smtp=127.0.0.1&from={SENDER}&to={TO}&format=text"
    )
    notifier[0].request_rate_per_sec = 0
    with job.timed():
        for _ in range(job.count):
            assert notifier.notify(title=SUBJECT, body=BODY)

import logging
import tempfile

import django
import sqlalchemy as sa
from django.conf import settings
from django.core.management import call_command

from benchmarks.failing_service import numbered_body
from benchmarks.job import BODY, SENDER, SUBJECT, TO


def _set_up(job):
    url = sa.make_url(job.database)
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": url.database}
    database |= {"HOST": url.host, "PORT": url.port, "USER": url.username, "PASSWORD": url.password}
    settings.configure(
        DATABASES={"default": database},
        INSTALLED_APPS=["post_office"],
        TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates"}],
        EMAIL_HOST="127.0.0.1",
        EMAIL_PORT=job.smtp_port,
        POST_OFFICE={
            "BATCH_SIZE": job.tuning["batch"],
            "THREADS_PER_PROCESS": job.tuning["threads"],
            "LOG_LEVEL": 1,
            "MAX_RETRIES": job.tuning.get("retries", 0),
        },
    )
    django.setup()
    logging.disable(logging.ERROR if "retries" in job.tuning else logging.INFO)


def _fill(job, bodies):
    _set_up(job)
    from post_office import mail

    call_command("migrate", verbosity=0)
    message = {"recipients": [TO], "sender": SENDER, "subject": SUBJECT}
    mail.send_many([message | {"message": body} for body in bodies])


def fill_mail(job):
    _fill(job, [BODY] * job.count)


def fill_numbered(job):
    _fill(job, map(numbered_body, range(job.count)))


def drain_mail(job):
    _set_up(job)
    from post_office import mail

    with tempfile.TemporaryDirectory() as directory, job.timed():
        mail.send_queued_mail_until_done(f"{directory}/lock", job.tuning["processes"])

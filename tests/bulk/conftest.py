import pytest

NEWS = {"name": "news", "provider": "email", "subject": "News", "body": "Hi {userName}"}


@pytest.fixture
def settings(sqlite_database, smtp_receiver, http_receiver):
    providers = [smtp_receiver.provider(), http_receiver.provider()]
    return {"database": sqlite_database.url, "providers": providers, "templates": [NEWS]}


@pytest.fixture
def client(make_client, settings):
    return make_client(settings)


@pytest.fixture
def write(tmp_path):
    def write(text, name="people.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.fixture
def check(client, write):
    """The result of a dry run on this text."""
    return lambda text, name="people.csv", **options: client.enqueue_file(
        write(text, name), template="news", dry_run=True, **options
    )

"""The storage layer as one object, on the database that a URL names."""

from reach.model.clock import Clock
from reach.model.errors import config_error
from reach.model.settings import QueueSettings
from reach.storage.claiming import Claiming
from reach.storage.drivers.base import Database
from reach.storage.drivers.mysql import MysqlDatabase
from reach.storage.drivers.postgres import PostgresDatabase
from reach.storage.drivers.sqlite import SqliteDatabase
from reach.storage.holds import Holds
from reach.storage.inspection import Inspection
from reach.storage.intake import Intake
from reach.storage.leases import Leases
from reach.storage.overview import Survey
from reach.storage.results import Observer, Results
from reach.storage.review import Review
from reach.storage.roster import Roster
from reach.storage.templates import TemplateTable
from reach.storage.withdrawal import Withdrawal

_CLOSING_SECONDS = 5


def open_database(url: str, clock: Clock) -> Database:
    """A driver name in the URL, as in `postgresql+psycopg://`, is ignored."""
    match url.partition("://")[0].partition("+")[0].lower():
        case "sqlite":
            return SqliteDatabase(url, clock)
        case "postgres" | "postgresql":
            return PostgresDatabase(url, clock)
        case "mysql" | "mariadb":
            return MysqlDatabase(url, clock)
    raise config_error(
        "database: the URL must start with sqlite:///, postgresql://, mysql:// or mariadb://."
    )


class Store:
    def __init__(
        self, database: Database, settings: QueueSettings, observer: Observer | None = None
    ) -> None:
        self.database = database
        self.settings = settings
        self.intake = Intake(database, settings)
        self.claiming = Claiming(database)
        self.leases = Leases(database)
        self.results = Results(database, observer)
        self.holds = Holds(database)
        self.withdrawal = Withdrawal(database, observer)
        self.review = Review(database, observer)
        self.inspection = Inspection(database)
        self.survey = Survey(database)
        self.roster = Roster(database)
        self.templates = TemplateTable(database)

    async def close(self) -> None:
        try:
            await self.survey.close()
            await self.intake.close(_CLOSING_SECONDS)
        finally:
            await self.database.close()

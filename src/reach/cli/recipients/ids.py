"""The id that most of these commands take."""

from typing import TYPE_CHECKING, Annotated

import typer

from reach.cli.output import hint
from reach.model.errors import ErrorCode, ReachError

if TYPE_CHECKING:
    from reach.sync import Reach

Id = Annotated[str, typer.Argument(metavar="ID", help="Your application's id for the person.")]

_NOT_SAVED = "No recipient is saved with this id."


def not_saved() -> ReachError:
    advice = "Find one by address with `reach recipients list --to ADDRESS`."
    return ReachError(ErrorCode.INVALID_RECIPIENT, f"{_NOT_SAVED} {advice}")


def warn_unless_saved(client: "Reach", recipient: str) -> None:
    """Preferences and an inbox need no saved recipient, so a mistyped id would pass unnoticed."""
    if client.recipients.get(recipient).unwrap() is None:
        hint(_NOT_SAVED)

"""A template's variables as the JSON that an operator edits. `{"$date": "…"}` is a date object."""

import contextlib
from collections.abc import Mapping
from datetime import date, datetime
from typing import Any

from pydantic_core import from_json, to_json

from reach.model.errors import invalid_argument

_DATE = "$date"


def write_variables(variables: Mapping[str, Any]) -> str:
    return to_json(_with_marked_dates(variables), indent=2).decode()


def read_variables(typed: str) -> dict[str, Any]:
    try:
        variables = from_json(typed.strip() or "{}")
    except ValueError as error:
        raise invalid_argument(f"The variables are not valid JSON: {error}.") from None
    if not isinstance(variables, dict):
        raise invalid_argument('The variables must be a JSON object, as in {"userName": "Mei"}.')
    return {name: _with_dates(value) for name, value in variables.items()}


def _with_marked_dates(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_marked_dates(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_with_marked_dates(each) for each in value]
    return {_DATE: value.isoformat()} if isinstance(value, date) else value


def _with_dates(value: Any) -> Any:
    if isinstance(value, dict):
        if value.keys() == {_DATE}:
            return _read_date(value[_DATE])
        return {key: _with_dates(each) for key, each in value.items()}
    return [_with_dates(each) for each in value] if isinstance(value, list) else value


def _read_date(text: Any) -> date:
    for kind in (date, datetime):
        with contextlib.suppress(TypeError, ValueError):
            return kind.fromisoformat(text)
    raise invalid_argument(f"{_DATE} takes ISO text, such as 2027-01-05 or 2027-01-05T09:30Z.")

"""Words for pydantic's errors that name the key and never repeat its value."""

from collections.abc import Sequence

from pydantic import ValidationError

_MOST_PROBLEMS = 5
_CAUSES = {"extra_forbidden": "unknown key", "missing": "is required"}


def key_path(location: Sequence[str | int]) -> str:
    """`("providers", 0, "port")` becomes `providers[0].port`."""
    parts = (f"[{part}]" if isinstance(part, int) else f".{part[:60]}" for part in location)
    return "".join(parts).removeprefix(".")


def describe_problems(error: ValidationError, within: Sequence[str | int] = ()) -> str:
    problems = []
    for problem in error.errors(include_url=False, include_input=False)[:_MOST_PROBLEMS]:
        cause = _CAUSES.get(problem["type"], problem["msg"].removeprefix("Value error, "))
        path = key_path((*within, *problem["loc"]))
        problems.append(f"{path}: {cause}" if path else cause)
    return "; ".join(problems)

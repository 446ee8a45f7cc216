"""What came of importing a list of recipients."""

from dataclasses import dataclass, field

from reach.model.bulk import BadRow


@dataclass(frozen=True, slots=True)
class RecipientImport:
    """`rows` is the sum of `new`, `changed`, `unchanged`, `repeated` and `invalid`."""

    rows: int
    new: int
    changed: int
    unchanged: int
    repeated: int
    """Identical to an earlier row of the file."""
    invalid: int
    cleared: int
    """Stored values that an empty cell removes."""
    columns: dict[str, str]
    """What each heading was read as, such as `email`, `vars.plan` or `addresses.slack`."""
    bad_rows: tuple[BadRow, ...] = field(repr=False)
    """The first 1,000."""

"""What `enqueue` answers for a stored row."""

from dataclasses import fields, make_dataclass

from reach.model.message import Receipt
from reach.storage.messages.inserting.new_rows import NewRow

# A receipt is frozen once it is filled in: a frozen class's `__init__` took 6% of an `enqueue`.
_Unfrozen = make_dataclass("_Unfrozen", [field.name for field in fields(Receipt)], slots=True)


def receipt_for(row: NewRow, queue_id: str) -> Receipt:
    """`queue_id` is the row's own, or that of the earlier message with its dedupe key."""
    duplicate = queue_id != row.queue_id
    suppressed = row.is_suppressed and not duplicate
    receipt: Receipt = _Unfrozen(True, None, True, queue_id, duplicate, (), None, suppressed)
    receipt.__class__ = Receipt
    return receipt

"""What must hold for the provider that sends delivery reports."""

from collections import Counter

from chaos.workload import REPORTS, kind_of

LEAST_SETTLED = 0.99


def _taken(ledger):
    return {each.queue_id for each in ledger.arrivals if each.applied}


def _reported(ledger):
    return [row for row in ledger.rows if row.provider == "reporting"]


def taken_in_doubt(ledger):
    """Rows that the service took, that were `unknown`, and that no operator resent first."""
    wanted = (_taken(ledger) & ledger.ever_unknown) - dict(ledger.resends).keys()
    return [row for row in _reported(ledger) if row.queue_id in wanted]


def unsettled(ledger):
    doubted = taken_in_doubt(ledger)
    left = [row for row in doubted if row.status != "sent"]
    if not doubted:
        yield "no message that the reporting service took was ever unknown"
    elif 1 - len(left) / len(doubted) < LEAST_SETTLED:
        yield from (f"{row.name} was reported and is still {row.status}" for row in left)


def wrongly_settled(ledger):
    """By queue id, as the service may have taken a message's copy and not the message."""
    taken = _taken(ledger)
    for row in _reported(ledger):
        if row.status == "sent" and row.queue_id not in taken:
            yield f"{row.name} is sent, and the service never took it"


def final_delivery(ledger):
    taken = _taken(ledger)
    for row in ledger.rows:
        reported = row.provider == "reporting" and row.queue_id in taken
        expected = REPORTS[kind_of(row.name)][-1] if reported else None
        if row.delivery != expected:
            yield f"the delivery of {row.name} is {row.delivery}, not {expected}"


def bounces(ledger):
    """A bounce suppresses its address and, unless its message was resent, starts one step."""
    successors, resent = Counter(row.fallback_of for row in ledger.rows), dict(ledger.resends)
    for row in _reported(ledger):
        bounced = row.delivery == "bounced"
        if bounced and row.name not in ledger.bounced_names:
            yield f"{row.name} bounced, and its address is not suppressed"
        # A copy goes on to its next step if the bounce of its original stops it.
        stopped = row.failure == "suppressed" and kind_of(row.name) == "returned"
        falls_back = (bounced and row.queue_id not in resent) or stopped
        if successors[row.queue_id] != falls_back:
            yield f"{row.name} is {row.delivery}, with {successors[row.queue_id]} next steps"

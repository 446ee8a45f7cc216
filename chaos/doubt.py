"""Accounts for each `unknown`, and for what killed workers were holding."""

from collections import Counter

from chaos.settings import CONCURRENCY, LEASE_SECONDS

_ANSWERS_THAT_LEAVE_DOUBT = ("reset", "hang", "500")


def account_for_unknowns(ledger):
    """Return the count for each cause, and the problems: no cause, or too many for one."""
    lapses = {lapse.queue_id: lapse for lapse in ledger.lapses if lapse.after == "unknown"}
    answers = {(each.name, each.provider): each.answer for each in ledger.arrivals}
    causes, shares, problems = Counter(), Counter(), []
    for row in ledger.rows:
        if row.status != "unknown":
            continue
        lapse = lapses.get(row.queue_id)
        fault = lapse and lapse.before == "sending" and _fault_behind(lapse, ledger.faults)
        if row.provider == "keyed":
            problems.append(f"{row.name} is unknown, though its receiver is idempotent")
        elif fault:
            causes["kill -9" if fault.killed else "pause" if fault.paused else "restart"] += 1
            shares[fault.kind, fault.start, lapse.node, row.provider] += 1
        elif not lapse and answers.get((row.name, row.provider)) in _ANSWERS_THAT_LEAVE_DOUBT:
            causes["receiver"] += 1
        else:
            problems.append(f"no fault explains that {row.name} is unknown ({row.failure})")
    problems += [
        f"{kind} left {count} messages of {provider} unknown on {node}"
        for (kind, _, node, provider), count in shares.items()
        if count > CONCURRENCY[provider]
    ]
    return causes, problems


def _fault_behind(lapse, faults):
    """The fault that kept this lease's holder from renewing it."""
    near = [f for f in faults if f.start <= lapse.lease_end <= f.end + LEASE_SECONDS + 1]
    on_holder = [fault for fault in near if lapse.node in (fault.killed, fault.paused)]
    # A worker may wake from a pause, claim again and be killed, all within one lease.
    suspects = on_holder or [fault for fault in near if fault.stalls_database]
    return max(suspects, key=lambda fault: fault.start, default=None)


def states_hit_by_kills(ledger):
    """How many rows killed workers left `processing`, `sending`, and `answered` but unrecorded."""
    killed = {fault.killed for fault in ledger.faults}
    steps = {row.queue_id: (row.name, row.provider) for row in ledger.rows}
    answered = {
        (each.name, each.provider, each.node)
        for each in ledger.arrivals
        if each.answer in ("ok", "held")
    }
    hits = Counter(processing=0, sending=0, answered=0)
    for lapse in ledger.lapses:
        if lapse.node in killed:
            was_answered = (*steps.get(lapse.queue_id, ()), lapse.node) in answered
            hits["answered" if was_answered and lapse.before == "sending" else lapse.before] += 1
    return hits

"""What must hold after a run. Each check yields one line for each breach."""

from bisect import bisect_left
from collections import Counter, defaultdict

from chaos.doubt import account_for_unknowns, states_hit_by_kills
from chaos.settings import CONCURRENCY, RATE_PER_SECOND
from chaos.workload import EXPIRES_IN_SECONDS, EXPIRING_KINDS, kind_of

# From a worker's last look at the time to the receiver's, on a busy machine.
TRAVEL_SECONDS = 1.5
# A statement may read the database's clock once for its guard and again for `updated_at`.
_CLOCK_READS_SECONDS = 0.1


def _by_name(records):
    groups = defaultdict(list)
    for record in records:
        groups[record.name].append(record)
    return groups


def lost(ledger):
    """An accepted message arrived, is `unknown`, or ended for a reason that the run gave it."""
    stored, steps = {row.queue_id for row in ledger.rows}, _by_name(ledger.rows)
    applied = {arrival.name for arrival in ledger.arrivals if arrival.applied}
    for name, _, queue_id, _ in ledger.receipts:
        if not queue_id:
            continue
        if queue_id not in stored:
            yield f"{name} was accepted and has no row"
        elif name not in applied and not any(map(_may_be_undelivered, steps[name])):
            yield f"{name} never arrived and is {steps[name][-1].status}"


def _may_be_undelivered(row):
    if row.status == "discarded":
        return kind_of(row.name) in EXPIRING_KINDS and row.failure == "expired"
    return row.status == "unknown" or (row.status, kind_of(row.name)) == ("dead", "damaged")


def duplicates(ledger):
    """Only a trusted refusal allows a second copy, even if the first took no effect."""
    copies = Counter(
        (arrival.name, arrival.provider)
        for arrival in ledger.arrivals
        if arrival.provider != "keyed"
        and not (arrival.provider == "trusting" and arrival.answer in ("400", "429"))
    )
    for (name, provider), count in copies.items():
        if count > 1:
            yield f"{name} reached {provider} {count} times"


def idempotency(ledger):
    arrivals = _by_name(each for each in ledger.arrivals if each.provider == "keyed")
    for row in ledger.rows:
        if row.provider == "keyed":
            if {each.key for each in arrivals[row.name]} - {row.queue_id}:
                yield f"{row.name} came under a key that is not its queue id"
            elif (times := sum(each.applied for each in arrivals[row.name])) != 1:
                yield f"{row.name} was applied {times} times"


def stuck(ledger):
    for row in ledger.rows:
        if row.status in ("pending", "processing", "sending"):
            yield f"{row.name} is still {row.status}"


def falsely_sent(ledger):
    applied = {(each.name, each.provider) for each in ledger.arrivals if each.applied}
    for row in ledger.rows:
        if row.status == "sent" and (row.name, row.provider) not in applied:
            yield f"{row.name} is sent, and {row.provider} never applied it"


def falsely_refused(ledger):
    """An error without `maybe_delivered` means that nothing was stored."""
    possible = Counter(each.name for each in ledger.receipts if each.queue_id or each.maybe_stored)
    stored = Counter(row.name for row in ledger.rows if not row.fallback_of)
    for name in (stored - possible).keys() | (_by_name(ledger.arrivals).keys() - possible.keys()):
        yield f"{name} was stored by an enqueue that said it had failed"


def unknown_bound(ledger):
    yield from account_for_unknowns(ledger)[1]


def sigterm(ledger):
    for name in ledger.left_by_sigterm:
        yield f"{name} was left unknown or in flight by SIGTERM"


def fencing(ledger):
    for lapse in ledger.lapses:
        if lapse.by_owner and (late := lapse.at - lapse.lease_end) > _CLOCK_READS_SECONDS:
            yield f"{lapse.node} wrote {lapse.after} {late:.1f} s after its lease had ended"


def corruption(ledger):
    arrived = _by_name(ledger.arrivals)
    for row in ledger.rows:
        if kind_of(row.name) == "damaged" and (row.status != "dead" or row.name in arrived):
            yield f"{row.name} was not set aside unsent"


def dedupe(ledger):
    rows = _by_name(ledger.rows)
    for name, receipts in _by_name(ledger.receipts).items():
        if kind_of(name) == "repeated":
            ids = {each.queue_id for each in receipts + rows[name]} - {None}
            if len(ids) > 1:
                yield f"{name} has {len(ids)} queue ids"


def expiry(ledger):
    """A worker that is paused after its last look at the time sends when it wakes."""
    queued_by = {receipt.name: receipt.at for receipt in sorted(ledger.receipts)}
    for name, at, _, node, *_ in ledger.arrivals:
        if kind_of(name) not in EXPIRING_KINDS or name not in queued_by:
            continue
        deadline = queued_by[name] + EXPIRES_IN_SECONDS + TRAVEL_SECONDS
        if at > deadline and not any(
            fault.paused == node and fault.start <= deadline and at <= fault.end + TRAVEL_SECONDS
            for fault in ledger.faults
        ):
            yield f"{name} arrived {at - deadline + TRAVEL_SECONDS:.1f} s after it had expired"


def rate_limit(ledger):
    """A second holds its own allowance, and what each worker had claimed before it began."""
    arrivals = [arrival for arrival in ledger.arrivals if arrival.provider == "limited"]
    times = [arrival.at for arrival in arrivals]
    for first, start in enumerate(times):
        second = arrivals[first : bisect_left(times, start + 1)]
        carried_over = len({arrival.node for arrival in second}) * CONCURRENCY["limited"]
        if len(second) > RATE_PER_SECOND + carried_over:
            yield f"{len(second)} messages arrived in the second from {second[0].name}"


def fallback(ledger):
    rows, arrivals = {row.queue_id: row for row in ledger.rows}, _by_name(ledger.arrivals)
    for row in ledger.rows:
        if (earlier := rows.get(row.fallback_of)) is None:
            continue
        applied = any(a.applied and a.provider == earlier.provider for a in arrivals[row.name])
        if applied or earlier.status != "dead" or earlier.maybe_delivered:
            yield f"{row.name} fell back from a step that may have been delivered"
    for name, copies in arrivals.items():
        if len({arrival.provider for arrival in copies if arrival.applied}) > 1:
            yield f"more than one step of {name} was delivered"


def faults_landed(ledger):
    """A run whose faults hit nothing proves nothing."""
    yield from ledger.mishaps
    for fault in ledger.faults:
        if not fault.in_flight:
            yield f"{fault.kind} struck with nothing in flight"
    for state, count in states_hit_by_kills(ledger).items():
        if not count:
            yield f"no kill -9 hit a message that was {state}"


CHECKS = {
    lost: "Accepted and lost",
    duplicates: "Duplicates",
    idempotency: "Idempotent, not applied once under one key",
    stuck: "Stuck",
    falsely_sent: "`sent` and not received",
    falsely_refused: "Refused at enqueue and stored",
    unknown_bound: "`unknown` without a cause, or over the bound",
    sigterm: "`unknown` or in flight after SIGTERM alone",
    fencing: "Writes by an owner after its lease",
    corruption: "Corrupt and not `dead`",
    dedupe: "Dedupe keys with two ids",
    expiry: "Sent after expiry",
    rate_limit: "Seconds over the rate limit",
    fallback: "Fallbacks after a possible delivery",
    faults_landed: "Crashes, or faults that missed",
}


def judge(ledger):
    """The breaches under each check's title."""
    return {title: list(check(ledger)) for check, title in CHECKS.items()}

"""What must hold for notifications."""

from collections import Counter, defaultdict

from chaos.settings import LEASE_SECONDS
from chaos.workload import MEDIA, address_for, person_of

# A worker's look at the choices is at most a lease before its result, on a busy machine.
_DECIDING_SECONDS = LEASE_SECONDS + 1.5


class _Evidence:
    """A message and the copies that operators have made of it count as one."""

    def __init__(self, ledger):
        self._originals = {copy: original for original, copy in ledger.resends}
        self._ledger, self._read_at = ledger, {}
        for name, at in ledger.readings:
            self._read_at.setdefault(name, at)
        # By the id of the first message, the row of the last.
        resent = dict(ledger.resends)
        self.rows = {self.first(r.queue_id): r for r in ledger.steps if r.queue_id not in resent}

    def first(self, queue_id):
        while queue_id in self._originals:
            queue_id = self._originals[queue_id]
        return queue_id

    def was_off(self, name, template, start, end):
        channel = person_of(name), MEDIA[template]
        return any(
            (each.person, each.medium) == channel and each.start <= end and start <= each.end
            for each in self._ledger.turned_off
        )

    def excuses(self, promise):
        """Whether the person, or a fault that left doubt, explains that it was not told."""
        name, template = promise.name, promise.template
        if not promise.queue_id:
            return self.was_off(name, template, promise.asked_at, promise.at)
        if (row := self.rows.get(self.first(promise.queue_id))) is None:
            return False
        if (row.status, row.failure) == ("discarded", "preference"):
            return self.was_off(name, template, row.changed_at - _DECIDING_SECONDS, row.changed_at)
        if template == "bell":
            return False
        # `updated_at` is rounded down to a millisecond.
        was_read = self._read_at.get(name, float("inf")) <= row.changed_at + 0.001
        return row.status == "unknown" or (was_read and row.status in ("sent", "discarded"))


def _told_once(ledger, template):
    evidence, told, promised = _Evidence(ledger), defaultdict(list), defaultdict(set)
    for each in ledger.tellings:
        for name in each.names if each.template == template else ():
            told[name].append(each.queue_id)
            promised[name].add(evidence.first(each.queue_id))
            if each.to != address_for(person_of(name), "webhook"):
                yield f"{name} was told to {each.to}"
    for name, queue_ids in told.items():
        if len(queue_ids) > len(set(queue_ids)):
            yield f"{name} was told twice under one queue id"
    for promise in (each for each in ledger.promises if each.template == template):
        if promise.queue_id:
            promised[promise.name].add(evidence.first(promise.queue_id))
        if promise.name not in told and not evidence.excuses(promise):
            yield f"{promise.name} was never told, and nothing explains that"
    for name, queue_ids in promised.items():
        if len(queue_ids) > 1:
            yield f"{name} was promised or told in {len(queue_ids)} messages"
    if not told:
        yield f"no {template} ever arrived"


def digests(ledger):
    """Each event is in the one digest that `notify` named, or left out for a reason."""
    yield from _told_once(ledger, "summary")


def reminders(ledger):
    """The same for the delayed step with `unless_seen`."""
    yield from _told_once(ledger, "reminder")


def inbox_items(ledger):
    evidence, times = _Evidence(ledger), Counter(item.name for item in ledger.items)
    for name, person in ledger.items:
        if times[name] > 1 or person != person_of(name):
            yield f"{name} is in the inbox of {person}, and in inboxes {times[name]} times"
    for promise in (each for each in ledger.promises if each.template == "bell"):
        if not times[promise.name] and not evidence.excuses(promise):
            yield f"{promise.name} is in no inbox, and nothing explains that"
    if not times:
        yield "no inbox ever got an item"


def preferences(ledger):
    """No delivery begins while its channel is off, and nothing arrives without beginning."""
    for each in ledger.turned_off:
        if each.begun_while_off:
            yield f"{each.begun_while_off} steps began while {each.person} had {each.medium} off"
    bells = {each.name: each.queue_id for each in ledger.promises if each.template == "bell"}
    arrived = {each.queue_id for each in ledger.tellings}
    arrived |= {queue_id for item in ledger.items if (queue_id := bells.get(item.name))}
    for queue_id in arrived - ledger.ever_begun:
        yield f"{queue_id} arrived without beginning"
    if not ledger.turned_off:
        yield "nobody ever turned a channel off"

"""The list of batches, and one batch's progress."""

from starlette.responses import Response

from reach.server.dashboard.batch_counts import BatchCounts
from reach.server.dashboard.notices import waiting_notices
from reach.server.dashboard.operator_request import PAGE_SIZE, OperatorRequest


async def batches(counts: BatchCounts, visit: OperatorRequest) -> Response:
    if name := visit.text("name"):
        return await _batch(counts, visit, name)
    after = visit.text("after")
    found = (await visit.client.queue.batches(after=after, limit=PAGE_SIZE + 1)).unwrap()
    return await visit.page(
        "batches.html", batches=found[:PAGE_SIZE], after=after, has_more=len(found) > PAGE_SIZE
    )


async def _batch(counts: BatchCounts, visit: OperatorRequest, name: str) -> Response:
    if waiting_notices(visit.request, visit.csrf):
        counts.forget(name)  # the operator has just changed the batch
    return await visit.page("batch.html", name=name, progress=await counts.latest(name))

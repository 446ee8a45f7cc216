"""`reach worker`."""

import asyncio
import logging
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from reach.cli.logs import logging_to_stderr
from reach.cli.options import DEFAULT_CONFIG, AsJson, ConfigPath
from reach.cli.output import reporting_errors, say, show_json
from reach.cli.process import collect_garbage_less_often, loop_factory
from reach.cli.session import require_config

logger = logging.getLogger("reach.cli")
_NOTHING_DONE = dict.fromkeys(("sent", "retry", "unknown", "dead", "discarded"), 0)


def worker(
    drain: Annotated[
        bool,
        typer.Option("--drain", metavar="", help="Exit once nothing is due, and print the counts."),
    ] = False,
    quiet: Annotated[
        bool, typer.Option("--quiet", "-q", metavar="", help="Log only trouble.")
    ] = False,
    config: ConfigPath = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Deliver queued messages until SIGTERM or Ctrl-C."""
    with reporting_errors(as_json), logging_to_stderr(quiet=quiet, stamped=True):
        require_config(config)
        with asyncio.Runner(loop_factory=loop_factory()) as runner:
            stop = asyncio.Event()
            with _on_stop_signals(lambda: runner.get_loop().call_soon_threadsafe(stop.set)):
                counts = runner.run(_work(config, drain, stop))
    if counts is not None and as_json:
        show_json(counts)
    elif counts is not None:
        say(", ".join(f"{count:,} {outcome}" for outcome, count in counts.items()))


async def _work(config: str, drain: bool, stop: asyncio.Event) -> dict[str, int] | None:
    from reach.client import AsyncReach

    client = AsyncReach(config, worker=False)
    stopping = asyncio.create_task(stop.wait())
    opening = asyncio.create_task(client.init())
    await asyncio.wait([opening, stopping], return_when=asyncio.FIRST_COMPLETED)
    if opening.cancel():  # told to stop while the database had not answered yet
        await asyncio.wait([opening])
        return _NOTHING_DONE if drain else None
    opening.result().unwrap()
    collect_garbage_less_often()

    async with client:
        if drain:
            draining = asyncio.create_task(client.worker.drain())
            await asyncio.wait([draining, stopping], return_when=asyncio.FIRST_COMPLETED)
        else:
            (await client.worker.start()).unwrap()
            logger.info("Waiting for messages. Stop with Ctrl-C or SIGTERM.")
            await stopping
        if stop.is_set():
            logger.info("Stopping: deliveries in flight may finish first.")
    return (await draining).unwrap() if drain else None


@contextmanager
def _on_stop_signals(action: Callable[[], Any]) -> Iterator[None]:
    # A second signal does not force an exit: wrappers such as `timeout` pass one on twice, and
    # exiting early would turn the deliveries in flight into `unknown`.
    previous = {
        number: signal.signal(number, lambda *_: action())
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)

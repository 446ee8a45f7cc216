"""Settings for a process that Reach has to itself. The library touches none of them."""

import asyncio
import gc
from collections.abc import Callable


def loop_factory() -> Callable[[], asyncio.AbstractEventLoop]:
    try:
        import uvloop
    except ImportError:
        return asyncio.new_event_loop
    factory: Callable[[], asyncio.AbstractEventLoop] = uvloop.new_event_loop
    return factory


def collect_garbage_less_often() -> None:
    """Call after start-up. Walking imported modules and calls in flight took 15% of a drain."""
    gc.freeze()
    gc.set_threshold(50_000)

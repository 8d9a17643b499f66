"""Python's cycle collector, during a run."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_ALLOCATIONS_BETWEEN_PASSES = 100_000


@contextmanager
def rare_collections() -> Iterator[None]:
    """A run keeps many small objects. Scanning them took 40% of the time to resume 100,000 rollouts."""
    before = gc.get_threshold()
    if not 0 < before[0] < _ALLOCATIONS_BETWEEN_PASSES:
        yield  # the app, or another open run, has already chosen
        return
    gc.set_threshold(_ALLOCATIONS_BETWEEN_PASSES)
    try:
        yield
    finally:
        gc.set_threshold(*before)

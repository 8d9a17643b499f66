import asyncio
import os
import signal

import pytest

from openclaw_skill.bridge import run_sync


async def double(number):
    return 2 * number


async def test_it_works_inside_a_running_loop_as_in_a_notebook():
    assert run_sync(double(2)) == 4


def test_blocking_the_shared_loop_is_an_error_not_a_hang():
    async def nested():
        return run_sync(double(1))

    with pytest.raises(RuntimeError, match="async twin"):
        run_sync(nested())


def test_ctrl_c_waits_for_clean_up():
    steps = []

    async def work():
        try:
            await asyncio.sleep(0.2)
            os.kill(os.getpid(), signal.SIGINT)
            await asyncio.sleep(60)
        finally:
            await asyncio.sleep(0.05)
            steps.append("freed")

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run_sync(work())
    finally:
        signal.signal(signal.SIGINT, previous)
    assert steps == ["freed"]


def test_an_exit_inside_a_task_reaches_the_caller_and_leaves_the_loop_running():
    async def leave():
        raise SystemExit(3)

    with pytest.raises(SystemExit):
        run_sync(leave())
    assert run_sync(asyncio.sleep(0, "alive")) == "alive"

"""The event loop and the signals of a worker's process."""

import asyncio
import contextlib
import os
import signal
import threading
from collections.abc import Callable, Coroutine
from typing import TypeVar

T = TypeVar("T")

STOPS = (signal.SIGTERM, signal.SIGINT)
LAST_TASKS_SECONDS = 1

_is_trapping = False
_forking = threading.local()


def run_loop(main: Coroutine[object, None, T]) -> T:
    """Unlike asyncio.run, this returns even if a task that is left swallows its cancellation."""
    loop = asyncio.new_event_loop()
    try:
        return loop.run_until_complete(main)
    finally:
        if left := asyncio.all_tasks(loop):
            for task in left:
                task.cancel()
            loop.run_until_complete(asyncio.wait(left, timeout=LAST_TASKS_SECONDS))
        loop.close()


def trap_signals(stop: Callable[[], None]) -> None:
    """Has the first SIGTERM or SIGINT call stop. A second one ends the process at once."""
    global _is_trapping
    loop = asyncio.get_running_loop()

    def on_signal() -> None:
        for number in STOPS:
            loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL)  # a KeyboardInterrupt would be taken for a handler's failure
        stop()

    with contextlib.suppress(NotImplementedError, RuntimeError):  # on Windows, and outside the main thread
        for number in STOPS:
            loop.add_signal_handler(number, on_signal)
        _is_trapping = True


# A child that a handler forks, as multiprocessing does, inherits the trap. It would ignore a signal that is meant for it, and pass that
# on to the worker. So the signals are held back until the child has dropped the trap.


def _hold_signals() -> None:
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOPS)


def _release_signals() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _drop_trap() -> None:
    if _is_trapping:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the worker drains
    _release_signals()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_hold_signals, after_in_parent=_release_signals, after_in_child=_drop_trap)

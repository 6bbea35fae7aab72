"""The functions that one connection has asked for."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field

from . import api
from ._job import Job, Step, Task
from ._protocol import Order, Send, line
from ._run import Run, Turn, current_step
from ._slots import Slots


@dataclass
class Handlers:
    """What an app works."""

    jobs: dict[str, Callable[[Job, object], object]] = field(default_factory=dict)
    workflows: dict[str, Callable[[Run, object], Awaitable[object]]] = field(default_factory=dict)
    kinds: list[api.WorkerKind] = field(default_factory=list)


class Session:
    """Carries out a gateway's orders. It knows nothing of how they travel."""

    def __init__(self, handlers: Handlers, send: Send, slots: Slots) -> None:
        self._handlers = handlers
        self._send = send
        self._slots = slots
        self._tasks: dict[int, Task] = {}
        self._turns: dict[int, Turn] = {}
        self._running: dict[int, asyncio.Task[None]] = {}

    def open(self) -> None:
        """The gateway has let the worker in."""
        self._slots.follow(self._send)

    def hear(self, order: Order) -> None:
        number = order.get("task", 0)
        match order["type"]:
            case "start_job":
                self._start_job(number, order)
            case "start_run":
                self._start_run(number, order)
            case "start_step":
                self._start_step(number, order)
            case "forget" if number in self._turns:
                self._turns.pop(number).forget()
                self._running.pop(number, None)
            case "reply" if number in self._turns:
                self._turns[number].hear(order)
            case "reply" | "cancel" if number in self._tasks:
                self._tasks[number].hear(order)

    def close(self) -> None:
        """The connection is gone, and with it every attempt."""
        for task in self._tasks.values():
            task.cancel("lost")
            task.close()
        for turn in self._turns.values():
            turn.forget()

    def _start_job(self, number: int, order: Order) -> None:
        task = self._tasks[number] = Task(number, self._send)
        handler = self._handlers.jobs[order["job"]["kind"]]
        self._spawn(
            number, task.perform(functools.partial(handler, Job(task, order["job"]), order.get("value")), self._slots.use(self._send))
        )

    def _start_run(self, number: int, order: Order) -> None:
        turn = self._turns[number] = Turn(number, self._send, order["job"])
        workflow = self._handlers.workflows[order["job"]["kind"]]
        self._spawn(number, turn.perform(lambda run: workflow(run, order.get("value"))))

    def _start_step(self, number: int, order: Order) -> None:
        turn = self._turns.get(order["step"]["run"])
        if not turn:
            self._send(line("done", task=number, failure={"text": "the attempt is over"}))
            return
        task = self._tasks[number] = Task(number, self._send)
        function = functools.partial(turn.functions[order["request"]], Step(task, order["step"], turn.facts["token"]))

        async def perform() -> None:
            current_step.set(task)
            await task.perform(function, has_result=order["request"] not in turn.undos)

        self._spawn(number, perform())

    def _spawn(self, number: int, work: Coroutine[object, None, None]) -> None:
        def drop(_: asyncio.Task[None]) -> None:
            self._tasks.pop(number, None)
            self._running.pop(number, None)

        self._running[number] = asyncio.create_task(work)
        self._running[number].add_done_callback(drop)

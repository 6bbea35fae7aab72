"""A worker."""

import asyncio
import inspect
import itertools
import logging
import random
import secrets
import socket
from collections.abc import Callable, Sequence
from typing import TypeVar, Unpack, cast

from . import api
from ._connection import Connection
from ._process import run_loop, trap_signals
from ._protocol import VERSION
from ._session import Handlers
from ._slots import Slots
from ._values import A, Address, Kind, R, duration, name_of, wire_options

logger = logging.getLogger("tenure")

F = TypeVar("F", bound=Callable[..., object])

# Trying again would not help with these.
FATAL_CODES = ("unauthenticated", "forbidden", "invalid")
LONGEST_PAUSE_SECONDS = 2.0


class App:
    """Works jobs and workflows. server can name several nodes, with commas between them."""

    def __init__(self, server: str | None = None, key: str | None = None) -> None:
        self.handlers = Handlers()
        self._address = Address.resolve(server, key)
        self._stop: Callable[[], object] | None = None
        self._is_stopped = False

    def job(self, kind: Kind[A, R] | str, **policy: Unpack[api.PolicyOptions]) -> Callable[[F], F]:
        """Registers a handler, which takes a Job and the arguments. A def function runs in a thread of its own."""

        def register(handler: F) -> F:
            self._add(name_of(kind), wire_options(policy))
            self.handlers.jobs[name_of(kind)] = handler
            return handler

        return register

    def workflow(self, kind: Kind[A, R] | str, version: int = 0, **policy: Unpack[api.PolicyOptions]) -> Callable[[F], F]:
        """Registers a workflow, which takes a Run and the arguments.

        A StepError or Permanent fails the run for good. Any other exception is taken for a bug, and fails only the attempt, so that
        a deploy can still mend the run.
        """

        def register(function: F) -> F:
            if not inspect.iscoroutinefunction(function):
                raise TypeError(f"workflow {name_of(kind)!r} must be an async def function")
            self._add(name_of(kind), {**wire_options(policy), "workflow": True, "version": version})
            self.handlers.workflows[name_of(kind)] = function
            return cast(F, function)

        return register

    def _add(self, name: str, options: dict[str, object]) -> None:
        if self._stop:
            raise RuntimeError(f"kind {name!r} comes too late: register it before the app runs")
        if name in self.handlers.jobs or name in self.handlers.workflows:
            raise ValueError(f"kind {name!r} has a handler already")
        self.handlers.kinds.append(cast(api.WorkerKind, {**options, "name": name}))

    def run(self, capacity: int = 10, queues: Sequence[str] = (), grace: api.Duration = 20, name: str | None = None) -> None:
        """Is serve, until SIGTERM or SIGINT. A second signal ends the process at once."""

        async def serve() -> None:
            trap_signals(self.stop)
            await self.serve(capacity, queues, grace, name)

        run_loop(serve())

    def stop(self) -> None:
        """Has the app take no more jobs, and drain. It works from any thread, and also before the app runs."""
        self._is_stopped = True
        if self._stop:
            self._stop()

    async def serve(self, capacity: int = 10, queues: Sequence[str] = (), grace: api.Duration = 20, name: str | None = None) -> None:
        """Works until stop is called or it is cancelled, and then gives running jobs the grace to finish.

        It runs up to capacity jobs at once, from the queues that are named, or else from all that its key reaches. It reconnects by
        itself, and raises only if a node refuses its key or its settings.
        """
        if isinstance(queues, str):
            queues = [queues]
        hello = api.WorkerHello(
            protocol=VERSION,
            name=name or f"{socket.gethostname()}-{secrets.token_hex(3)}",
            queues=list(queues),
            capacity=capacity,
            grace=duration(grace),
            kinds=self.handlers.kinds,
        )
        connections: dict[Connection, asyncio.Task[None]] = {}
        connecting = asyncio.create_task(self._keep_connected(hello, connections))
        self._stop = lambda: connecting.get_loop().call_soon_threadsafe(connecting.cancel)
        try:
            if self._is_stopped:
                connecting.cancel()
            await asyncio.wait([connecting])
        finally:
            self._stop = None
            self._is_stopped = False
            connecting.cancel()
            for connection, serving in connections.items():
                if connection.welcomed.is_set():
                    connection.drain()
                else:
                    serving.cancel()
            await asyncio.gather(*connections.values(), return_exceptions=True)
        if not connecting.cancelled():
            connecting.result()

    async def _keep_connected(self, hello: api.WorkerHello, connections: dict[Connection, asyncio.Task[None]]) -> None:
        slots = Slots(hello["capacity"])
        pause = 0.0
        last_problem = ""
        for server in itertools.cycle(self._address.servers):
            connection = Connection(server, self._address.headers, {**hello, "busy": slots.busy})
            serving = connections[connection] = asyncio.create_task(connection.serve(self.handlers, slots))
            await connection.spent.wait()
            if serving.done():
                serving.result()
            for over in [other for other, task in connections.items() if task.done()]:
                del connections[over]
            problem = connection.problem
            if connection.welcomed.is_set():
                pause = 0.0
                last_problem = ""
            elif problem and problem.code in FATAL_CODES:
                raise problem
            if problem and str(problem) != last_problem:
                last_problem = str(problem)
                logger.warning("no jobs come from %s until the worker has reconnected, which it keeps trying: %s", server, problem)
            pause = min(max(2 * pause, 0.05), LONGEST_PAUSE_SECONDS)
            await asyncio.sleep(random.uniform(pause / 2, pause))

"""A worker's capacity, over all its connections."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator

from ._protocol import Send, line


class Slots:
    """Holds a worker to its capacity while it has jobs of more than one connection.

    The latest connection is told how many the others have, so that its gateway starts no job that would have to wait here. A
    connection is known by its function that sends.
    """

    def __init__(self, capacity: int) -> None:
        self._free = asyncio.Semaphore(max(capacity, 1))
        self._jobs = Counter[Send]()
        self._latest: Send | None = None

    @property
    def busy(self) -> int:
        return self._jobs.total()

    def follow(self, connection: Send) -> None:
        self._latest = connection
        self._report()

    @contextlib.asynccontextmanager
    async def use(self, connection: Send) -> AsyncIterator[None]:
        self._count(connection, 1)
        try:
            async with self._free:
                yield
        finally:
            self._count(connection, -1)

    def _count(self, connection: Send, change: int) -> None:
        self._jobs[connection] += change
        if not self._jobs[connection]:
            del self._jobs[connection]
        if connection != self._latest:
            self._report()

    def _report(self) -> None:
        if self._latest:
            self._latest(line("busy", count=self.busy - self._jobs[self._latest]))

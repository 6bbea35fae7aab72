"""What the SDK raises, and what a handler raises to steer its retries."""

from typing import ClassVar

from . import api


class Error(Exception):
    """A request has failed. Each code has a subclass in tenure.codes."""

    by_code: ClassVar[dict[str, type["Error"]]] = {}

    def __init_subclass__(cls, code: str = "") -> None:
        Error.by_code.setdefault(code, cls)

    def __init__(self, answer: api.Error) -> None:
        super().__init__(answer)
        self.code = answer["code"]
        self.field = answer.get("field")
        self.answer = answer

    def __str__(self) -> str:
        return self.answer["error"]


def error_of(answer: api.Error) -> Error:
    return Error.by_code.get(answer["code"], Error)(answer)


class JobFailed(Exception):
    """A job has failed for good, has expired or has been cancelled."""

    def __init__(self, job: api.Job) -> None:
        super().__init__(job)
        self.job = job

    def __str__(self) -> str:
        errors = self.job.get("errors", [])
        why = ": " + errors[-1]["text"] if errors and self.job["state"] == "failed" else ""
        return f"job {self.job['id']!r} has the outcome {self.job['state']}{why}"


class Refused(Exception):
    """A run has refused a question. The text is its reason."""


class Unanswered(Exception):
    """A run has ended, or has continued, without answering a question."""


class Permanent(Exception):
    """Raise it to fail a job, a step or a run for good."""


class RetryAfter(Exception):
    """Raise it to fail the attempt, and to set the wait before the next."""

    def __init__(self, wait: api.Duration, why: str = "") -> None:
        super().__init__(why)
        self.wait = wait


class Snooze(Exception):
    """Raise it to run again after a wait. That is no failure, and uses up no attempt."""

    def __init__(self, wait: api.Duration) -> None:
        super().__init__(wait)
        self.wait = wait


class Cancelled(BaseException):
    """A function in a thread is to stop. Like asyncio.CancelledError, it passes through "except Exception"."""


class StepError(Exception):
    """A step has failed for good. It is made from the step's record, so the step's own exception is only text here."""

    def __init__(self, step: str, text: str, batch: api.Batch | None = None) -> None:
        super().__init__(step, text)
        self.step = step
        self.text = text
        self.batch = batch
        """The batch as it has ended, if the step called one."""

    def __str__(self) -> str:
        return f"step {self.step!r}: {self.text}"


class StepTimeout(StepError, TimeoutError):
    """No signal has come in time."""

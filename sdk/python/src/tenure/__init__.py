"""Jobs and durable workflows on Tenure.

An App works jobs and workflows. A Client, or an AsyncClient, enqueues them and talks to them. Both find their server in
TENURE_SERVER, and their key in TENURE_API_KEY.
"""

from . import api, codes
from ._app import App
from ._client import AsyncClient, Client, Receipt
from ._errors import Cancelled, Error, JobFailed, Permanent, Refused, RetryAfter, Snooze, StepError, StepTimeout, Unanswered
from ._job import Job, Pending, Step
from ._run import Continue, Received, Run
from ._values import Kind, Signal, Writes, new_job
from ._webhooks import BadSignature, Delivery, verify_webhook

__all__ = [
    "App",
    "AsyncClient",
    "BadSignature",
    "Cancelled",
    "Client",
    "Continue",
    "Delivery",
    "Error",
    "Job",
    "JobFailed",
    "Kind",
    "Pending",
    "Permanent",
    "Receipt",
    "Received",
    "Refused",
    "RetryAfter",
    "Run",
    "Signal",
    "Snooze",
    "Step",
    "StepError",
    "StepTimeout",
    "Unanswered",
    "Writes",
    "api",
    "codes",
    "new_job",
    "verify_webhook",
]

import type * as api from "./api.js";

/** A request has failed. Its code says how. */
export class TenureError extends Error {
  override name = "TenureError";
  readonly code: api.Code;
  /** The key that is at fault, if the failure is about one. */
  readonly field: string | undefined;

  constructor(
    readonly answer: api.Error,
    options?: ErrorOptions,
  ) {
    super(answer.error, options);
    this.code = answer.code;
    this.field = answer.field;
  }
}

/** A job has failed for good, has expired or has been cancelled. */
export class JobFailed extends Error {
  override name = "JobFailed";

  constructor(readonly job: api.Job) {
    const last = job.state === "failed" ? job.errors?.at(-1) : undefined;
    super(`job ${JSON.stringify(job.id)} has the outcome ${job.state}${last ? `: ${last.text}` : ""}`);
  }
}

/** A run has refused a question. The message is its reason. */
export class Refused extends Error {
  override name = "Refused";
}

/** A run has ended, or has continued, without answering a question. */
export class Unanswered extends Error {
  override name = "Unanswered";
}

/** Throw it to fail a job, a step or a run for good. */
export class Permanent extends Error {
  override name = "Permanent";
}

/** Throw it to fail the attempt, and to set the wait before the next. */
export class RetryAfter extends Error {
  override name = "RetryAfter";

  constructor(
    readonly wait: api.Duration,
    why?: string,
    options?: ErrorOptions,
  ) {
    super(why, options);
  }
}

/** Throw it to run again after a wait. That is no failure, and uses up no attempt. */
export class Snooze extends Error {
  override name = "Snooze";

  constructor(readonly wait: api.Duration) {
    super(`for ${wait}`);
  }
}

export type CancelReason = "cancelled" | "timeout" | "stopping" | "lost";

/** The reason of a function's AbortSignal. */
export class Cancelled extends Error {
  override name = "Cancelled";

  constructor(readonly reason: CancelReason) {
    super(reason);
  }
}

/** A step has failed for good. It is made from the step's record, so the step's own error is only text here. */
export class StepError extends Error {
  override name = "StepError";

  constructor(
    readonly step: string,
    readonly text: string,
    /** No signal has come in time. */
    readonly timedOut = false,
    /** The batch as it has ended, if the step called one. */
    readonly batch?: api.Batch,
  ) {
    super(`step ${JSON.stringify(step)}: ${text}`);
  }
}

/**
 * Jobs and durable workflows on Tenure.
 *
 * An App works jobs and workflows. A Client enqueues them and talks to them. Both find their server in TENURE_SERVER, and their
 * key in TENURE_API_KEY.
 */

export type * as api from "./api.js";
export { App, type RunOptions, type WorkflowOptions } from "./app.js";
export { Client, type ClientOptions, type Receipt, type WaitOptions } from "./client.js";
export { Cancelled, JobFailed, Permanent, Refused, RetryAfter, Snooze, StepError, TenureError, Unanswered } from "./errors.js";
export type { Job, Log, Step } from "./job.js";
export { Continue, type Received, type Run } from "./run.js";
export { type Address, type Kind, newJob, type Signal, Writes } from "./values.js";
export { BadSignature, type Delivery, verifyWebhook } from "./webhooks.js";

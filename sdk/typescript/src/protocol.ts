// The messages between a gateway and a worker.

import { inspect } from "node:util";
import type * as api from "./api.js";
import { type CancelReason, Permanent, RetryAfter, Snooze, StepError } from "./errors.js";
import { encode } from "./json.js";

export const VERSION = 1;
export const MAX_TEXT = 8 << 10;
const MAX_LINE = 48 << 20;

export interface JobFacts {
  id: string;
  kind: string;
  queue: string;
  attempt: number;
  token: number;
  scheduled_at: string;
  tenant?: string;
  batch?: string;
  schedule?: string;
  labels?: Record<string, string>;
  traceparent?: string;
  tracestate?: string;
  progress?: unknown;
  ended_batch?: api.Batch;
  version?: number;
}

export interface StepFacts {
  run: number;
  id: string;
  attempt: number;
}

export interface Outcome {
  value?: unknown;
  signal?: string;
  error?: api.Error;
  failure?: { text: string; timed_out?: boolean };
}

/** A message of the gateway's. */
export type Order =
  | { type: "welcome"; terms: { node: string; patience_ms: number } }
  | { type: "refused"; error: api.Error }
  | { type: "move" }
  | { type: "start_job" | "start_run"; task: number; job: JobFacts; value?: unknown }
  | { type: "start_step"; task: number; request: number; step: StepFacts }
  | { type: "cancel"; task: number; reason: CancelReason }
  | { type: "forget"; task: number }
  | ({ type: "reply"; task: number; request: number } & Outcome);

export interface Failure {
  text: string;
  permanent?: boolean;
  snooze?: boolean;
  wait?: api.Duration;
  step?: string;
}

/** A message of the worker's, without its task. */
export interface Message {
  type: string;
  request?: number;
  name?: string;
  value?: unknown;
  text?: string;
  level?: string;
  writes?: api.Write[];
  failure?: Failure;
  continue?: boolean;
  wait?: api.Duration;
  until?: Date;
  policy?: api.PolicyOptions;
  signals?: string[];
  job?: api.NewJob;
  jobs?: api.NewJob[];
  question?: string;
  seen?: number;
  count?: number;
}

/** An urgent line leaves at once, since the function that sends it may go on to block the event loop. */
export type Send = (line: string, isUrgent: boolean) => void;

/** Encodes a message. One that is too large is refused here, since it would cost the connection. */
export function line(task: number, message: Message): string {
  const text = encode({ task, ...message });
  if (text.length > MAX_LINE / 3 && Buffer.byteLength(text) > MAX_LINE) {
    throw new RangeError(`the value is too large: it has ${Buffer.byteLength(text)} bytes of JSON, and the limit is 16 MiB`);
  }
  return `${text}\n`;
}

/** Encodes a task's last message. */
export function lastLine(task: number, done: Omit<Message, "type">): string {
  try {
    return line(task, { type: "done", ...done });
  } catch (error) {
    // Another attempt would repeat the work, and fail alike.
    return line(task, { type: "done", failure: { text: `the result cannot be stored: ${error}`, permanent: true } });
  }
}

/** Its text opens with the error, by which dead letters are grouped, and goes on with the stack. */
export function failureOf(error: unknown): Failure {
  const failure: Failure = { text: describe(error).slice(0, MAX_TEXT), step: failedStep(error, 0) };
  if (error instanceof Permanent) {
    failure.permanent = true;
  }
  if (error instanceof RetryAfter || error instanceof Snooze) {
    failure.wait = error.wait;
    failure.snooze = error instanceof Snooze;
  }
  return failure;
}

// Other properties of an error are left out, since those of an HTTP client's can hold credentials.
function describe(error: unknown, depth = 0): string {
  if (!(error instanceof Error)) {
    return typeof error === "string" ? error : inspect(error, { depth: 0 });
  }
  if (error instanceof AggregateError && error.errors.length > 0 && depth < 5) {
    return `${describe(error.errors[0], depth + 1)}\namong ${error.errors.length} in ${error.name}: ${error.message}`;
  }
  const frames = error.stack?.match(/^ {4}at .*$/gm) ?? [];
  const cause = error.cause !== undefined && depth < 5 ? [`caused by ${describe(error.cause, depth + 1)}`] : [];
  return [`${error.name}: ${error.message}`, ...frames, ...cause].join("\n");
}

function failedStep(error: unknown, depth: number): string | undefined {
  if (error instanceof StepError) {
    return error.step;
  }
  if (!(error instanceof Error) || depth > 10) {
    return undefined;
  }
  const inner: unknown[] = error instanceof AggregateError ? error.errors : [error.cause];
  return inner.map((cause) => failedStep(cause, depth + 1)).find((step) => step !== undefined);
}

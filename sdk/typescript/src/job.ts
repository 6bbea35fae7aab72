// What the function of a job or a step is given, and how that function is called.

import { format } from "node:util";
import type * as api from "./api.js";
import { Cancelled, type CancelReason, TenureError } from "./errors.js";
import { failureOf, type JobFacts, lastLine, line, MAX_TEXT, type Message, type Outcome, type Send, type StepFacts } from "./protocol.js";
import { Writes } from "./values.js";

/** One call of the function of a job or a step. */
export class Task {
  readonly writes = new Writes();
  cancelled: Cancelled | undefined;
  #controller: AbortController | undefined;
  #replies: Map<number, (outcome: Outcome) => void> | undefined;
  #requests = 0;
  #isOver = false;

  constructor(
    readonly number: number,
    readonly send: Send,
  ) {}

  /** It is made on demand, since that costs more than the rest of a short job. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.cancelled) {
      this.#controller.abort(this.cancelled);
    }
    return this.#controller.signal;
  }

  tell(message: Message): void {
    this.send(line(this.number, message), true);
  }

  /** Nobody has to await the promise: its failure does not end the process. */
  ask<T>(message: Message): Promise<T> {
    const request = ++this.#requests;
    this.tell({ ...message, request });
    const reply = new Promise<T>((resolve, reject) => {
      this.#replies ??= new Map();
      this.#replies.set(request, ({ value, error }) => (error ? reject(this.cancelled ?? new TenureError(error)) : resolve(value as T)));
    });
    reply.catch(() => {});
    if (this.#isOver) {
      this.close();
    }
    return reply;
  }

  hear(request: number, outcome: Outcome): void {
    this.#replies?.get(request)?.(outcome);
    this.#replies?.delete(request);
  }

  cancel(reason: CancelReason): void {
    this.cancelled ??= new Cancelled(reason);
    this.#controller?.abort(this.cancelled);
  }

  /** Fails the requests that no reply will come for. */
  close(): void {
    this.#isOver = true;
    for (const request of this.#replies?.keys() ?? []) {
      this.hear(request, { error: { code: "wrong_state", error: "the attempt is over" } });
    }
  }

  /** Calls the function, and reports what has come of that. */
  async perform(call: () => unknown): Promise<void> {
    let done: Omit<Message, "type">;
    try {
      if (this.cancelled) {
        throw this.cancelled;
      }
      const value = await call();
      done = this.writes.items.length > 0 ? { value, writes: this.writes.items } : { value };
    } catch (error) {
      done = { failure: failureOf(error) };
    }
    this.send(lastLine(this.number, done), false);
    this.close();
  }
}

/** Writes to the job's own log. It formats as the console does. */
export type Log = Record<"debug" | "info" | "warn" | "error", (...parts: unknown[]) => void>;

/** What is known of a job or a run. */
export class Facts {
  /** It is the same for every attempt, so use it as an idempotency key. */
  readonly id: string;
  readonly kind: string;
  readonly queue: string;
  readonly tenant: string | undefined;
  readonly batch: string | undefined;
  readonly schedule: string | undefined;
  readonly labels: Record<string, string>;
  /** The fencing token, which is larger than that of any earlier attempt. */
  readonly token: number;
  readonly #facts: JobFacts;

  constructor(facts: JobFacts) {
    this.id = facts.id;
    this.kind = facts.kind;
    this.queue = facts.queue;
    this.tenant = facts.tenant;
    this.batch = facts.batch;
    this.schedule = facts.schedule;
    this.labels = facts.labels ?? {};
    this.token = facts.token;
    this.#facts = facts;
  }

  get scheduledAt(): Date {
    return new Date(this.#facts.scheduled_at);
  }

  /** The W3C trace context, as a carrier for OpenTelemetry's propagation.extract. */
  get trace(): { traceparent: string; tracestate: string } {
    return { traceparent: this.#facts.traceparent ?? "", tracestate: this.#facts.tracestate ?? "" };
  }
}

function logOf(task: Task): Log {
  const at =
    (level: string) =>
    (...parts: unknown[]) =>
      task.tell({ type: "log", level, text: format(...parts).slice(0, MAX_TEXT) });
  return { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
}

/** One attempt at a job. Its writes are stored in order, and before its outcome. Await one to know that it has been. */
export class Job extends Facts {
  /** It counts from 1. */
  readonly attempt: number;
  /** What an earlier attempt has saved. */
  readonly lastProgress: unknown;
  /** The batch whose follow-up this job is. */
  readonly endedBatch: api.Batch | undefined;
  /** These writes commit with the success, or not at all. */
  readonly onSuccess: Writes;
  readonly #task: Task;

  constructor(task: Task, facts: JobFacts) {
    super(facts);
    this.attempt = facts.attempt;
    this.lastProgress = facts.progress;
    this.endedBatch = facts.ended_batch;
    this.onSuccess = task.writes;
    this.#task = task;
  }

  /** It aborts, with a Cancelled, when the handler is to stop. The job keeps its slot until the handler returns. */
  get signal(): AbortSignal {
    return this.#task.signal;
  }

  get log(): Log {
    return logOf(this.#task);
  }

  /** Stores up to 64 KiB, for people to watch and for later attempts to read. */
  progress(value: unknown): Promise<void> {
    return this.#task.ask({ type: "commit", value });
  }

  /** Commits now, under the fence. The writes stay even if the attempt then fails. */
  commit(writes: Writes, progress?: unknown): Promise<void> {
    return this.#task.ask({ type: "commit", writes: writes.items, value: progress });
  }

  /** Adds a label to find the job by. */
  label(name: string, value: string): Promise<void> {
    this.labels[name] = value;
    return this.#task.ask({ type: "label", name, text: value });
  }

  /** Adds a chunk of up to 64 KiB to the stream. */
  emit(chunk: unknown): Promise<void> {
    return this.#task.ask({ type: "emit", value: chunk });
  }

  /** Returns a token for Client.finish. Once the handler has returned, the job waits for that, and holds no slot. */
  finishLater(within: api.Duration): Promise<string> {
    return this.#task.ask({ type: "finish_later", wait: within });
  }
}

/** One attempt at a step, or at an undo. Its members are as those of a Job. */
export class Step {
  /** It is the same for every attempt at this step of this run, so use it as an idempotency key. */
  readonly id: string;
  readonly attempt: number;
  readonly onSuccess: Writes;
  readonly #task: Task;

  constructor(
    task: Task,
    facts: StepFacts,
    readonly token: number,
  ) {
    this.id = facts.id;
    this.attempt = facts.attempt;
    this.onSuccess = task.writes;
    this.#task = task;
  }

  get signal(): AbortSignal {
    return this.#task.signal;
  }

  get log(): Log {
    return logOf(this.#task);
  }

  emit(chunk: unknown): Promise<void> {
    return this.#task.ask({ type: "emit", value: chunk });
  }
}

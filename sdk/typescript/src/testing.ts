/**
 * Runs a handler or a workflow in a unit test, with no server.
 *
 * The function is called through the same code as in a worker. Nothing is stored and no time passes: a step is retried at once, and
 * a sleep is over at once. A workflow's function is called only once, so its replay is not tested.
 */

import { EventEmitter, on } from "node:events";
import type * as api from "./api.js";
import type { App } from "./app.js";
import { decode, encode } from "./json.js";
import type { Failure, Message, Order, Outcome as Reply } from "./protocol.js";
import { Session } from "./session.js";
import { Slots } from "./slots.js";
import type { Kind } from "./values.js";

/** What has come of one attempt at a job, or of a whole run. */
export interface Outcome<R = unknown> {
  /** It is "failed" only for good. A run is "waiting" if it needs a signal that it was not given. */
  state: "succeeded" | "failed" | "retried" | "snoozed" | "waiting" | "continued";
  result?: R;
  error?: string;
  /** The last progress of a job, or state of a run. */
  progress?: unknown;
  labels: Record<string, string>;
  log: string[];
  chunks: unknown[];
  /** Those that would have been committed. */
  writes: api.Write[];
  /** Their names, and then those of the undos that have run. */
  steps: string[];
  /** By the name of the step that has answered. */
  answers: Record<string, unknown>;
}

export interface JobSetup {
  attempt?: number;
  /** What an earlier attempt has saved. */
  progress?: unknown;
}

export interface WorkflowSetup {
  /** The run's inbox, as names with payloads. A wait for any other times out. */
  signals?: [string, unknown][];
  /** Stands in for steps and children, by the names of the steps. An Error fails the step. Any other child must be one of the app's kinds. */
  results?: Record<string, unknown>;
}

/** Makes one attempt at a job. */
export async function runJob<A, R>(app: App, kind: Kind<A, R>, args?: NoInfer<A>, setup: JobSetup = {}): Promise<Outcome<R>> {
  const gateway = new Gateway(app, {});
  return gateway.conclude(await gateway.start(kind, args, setup));
}

/** Takes a run as far as it goes. */
export async function runWorkflow<A, R>(app: App, kind: Kind<A, R>, args?: NoInfer<A>, setup: WorkflowSetup = {}): Promise<Outcome<R>> {
  const gateway = new Gateway(app, setup);
  return gateway.conclude(await gateway.start(kind, args, {}));
}

const DEFAULT_ATTEMPTS = 20;
// A step that snoozes, or a child that continues, is left waiting after this many calls.
const MOST_CALLS = 1000;

const isFinal = (failure?: Failure) => failure?.permanent === true || failure?.step !== undefined;

class Gateway {
  readonly #outcome: Outcome = { state: "succeeded", labels: {}, log: [], chunks: [], writes: [], steps: [], answers: {} };
  readonly #mail = new EventEmitter().setMaxListeners(0);
  readonly #session: Session;
  readonly #signals: [string, unknown][];
  #lastTask = 0;

  constructor(
    private readonly app: App,
    private readonly setup: WorkflowSetup,
  ) {
    const send = (line: string) => {
      const message = decode<Message & { task: number }>(line);
      this.#mail.emit(String(message.task), message);
    };
    this.#session = new Session(app.handlers, send, new Slots(1));
    this.#signals = [...(setup.signals ?? [])];
  }

  conclude<R>(last: Message): Outcome<R> {
    const { failure } = last;
    const outcome = { ...this.#outcome, result: last.value as R, error: failure?.text };
    if (last.type === "idle") {
      outcome.state = "waiting";
    } else if (last.continue) {
      outcome.state = "continued";
    } else if (failure) {
      outcome.state = isFinal(failure) ? "failed" : failure.snooze ? "snoozed" : "retried";
    }
    return outcome;
  }

  start(kind: string, value: unknown, { attempt = 1, progress }: JobSetup): Promise<Message> {
    const job = { id: "test", kind, queue: "default", attempt, token: attempt, scheduled_at: new Date().toISOString(), progress };
    const task = ++this.#lastTask;
    if (this.app.handlers.jobs.has(kind)) {
      return this.#perform({ type: "start_job", task, job, value });
    }
    if (this.app.handlers.workflows.has(kind)) {
      return this.#converse({ type: "start_run", task, job, value });
    }
    throw new Error(`the app has no kind "${kind}": if a step calls it, give that step's result in results`);
  }

  #tell(order: Order): void {
    this.#session.hear(decode(encode(order)));
  }

  // It starts a task, and yields its messages up to the last.
  async *#listen(start: Order & { task: number }): AsyncGenerator<Message> {
    const mail = on(this.#mail, String(start.task));
    this.#tell(start);
    for await (const [message] of mail as AsyncIterable<[Message]>) {
      this.#note(message);
      yield message;
    }
  }

  #note({ type, name = "", text = "", value, writes = [] }: Message): void {
    this.#outcome.writes.push(...writes);
    if (type === "log") {
      this.#outcome.log.push(text);
    } else if (type === "label") {
      this.#outcome.labels[name] = text;
    } else if (type === "emit") {
      this.#outcome.chunks.push(value);
    } else if ((type === "commit" || type === "state") && value !== undefined) {
      this.#outcome.progress = value;
    }
  }

  async #perform(start: Order & { task: number }): Promise<Message> {
    let last: Message = { type: "done" };
    for await (last of this.#listen(start)) {
      if (last.type === "done") {
        break;
      }
      if (last.request) {
        const value = last.type === "finish_later" ? "test-token" : undefined;
        this.#tell({ type: "reply", task: start.task, request: last.request, value });
      }
    }
    return last;
  }

  async #converse(start: Order & { task: number }): Promise<Message> {
    const undos: Message[] = [];
    const names = new Set<string | undefined>();
    let replies = 0;
    let isWaiting = false;
    let last: Message = { type: "done" };
    for await (last of this.#listen(start)) {
      if (last.type === "done" || (isWaiting && last.seen === replies)) {
        break;
      }
      if (!last.request) {
        continue;
      }
      if (names.has(last.name)) {
        throw new Error(`the run has two steps of the name "${last.name}"`);
      }
      names.add(last.name);
      if (last.type === "undo") {
        undos.push(last);
        continue;
      }
      const reply = await this.#take(start.task, last);
      isWaiting ||= !reply;
      if (reply) {
        replies++;
        this.#tell({ ...reply, type: "reply", task: start.task, request: last.request });
      }
    }
    for (const undo of isFinal(last.failure) ? undos.toReversed() : []) {
      await this.#take(start.task, undo);
    }
    return last;
  }

  // It returns a step's outcome, or nothing if the step has to wait.
  async #take(run: number, step: Message): Promise<Reply | undefined> {
    const { name = "" } = step;
    const { results = {} } = this.setup;
    this.#outcome.steps.push(name);
    if (Object.hasOwn(results, name)) {
      const value = results[name];
      return value instanceof Error ? { failure: { text: value.message } } : { value };
    }
    switch (step.type) {
      case "sleep":
        return {};
      case "receive":
        return this.#receive(step);
      case "answer":
        this.#outcome.answers[name] = step.failure?.text ?? step.value;
        return {};
      case "call_batch":
        return this.#callBatch(step.jobs ?? []);
      default:
        return this.#retry(run, step);
    }
  }

  #receive(step: Message): Reply | undefined {
    const at = this.#signals.findIndex(([name]) => step.signals?.includes(name));
    if (at < 0) {
      return step.wait && { failure: { text: "no signal came in time", timed_out: true } };
    }
    const [signal, value] = this.#signals.splice(at, 1)[0] ?? [];
    return { signal, value };
  }

  async #retry(run: number, { job, policy, request = 0, name = "" }: Message): Promise<Reply | undefined> {
    const kind = this.app.handlers.kinds.find(({ name }) => name === job?.kind);
    const maxAttempts = (job ?? policy)?.max_attempts ?? kind?.max_attempts ?? DEFAULT_ATTEMPTS;
    let args = job?.args;
    let attempt = 1;
    for (let calls = 0; calls < MOST_CALLS; calls++) {
      const last = job
        ? await this.start(job.kind, args, { attempt })
        : await this.#perform({ type: "start_step", task: ++this.#lastTask, request, step: { run, id: name, attempt } });
      if (last.continue) {
        args = last.value;
      } else if (!last.failure) {
        return last.type === "idle" ? undefined : { value: last.value };
      } else if (!last.failure.snooze) {
        if (isFinal(last.failure) || attempt >= maxAttempts) {
          return { failure: { text: last.failure.text } };
        }
        attempt++;
      }
    }
    return undefined;
  }

  async #callBatch(jobs: api.NewJob[]): Promise<Reply> {
    let failed = 0;
    for (const job of jobs) {
      const reply = await this.#retry(0, { type: "call", job });
      failed += !reply || reply.failure ? 1 : 0;
    }
    const counts = { total: jobs.length, succeeded: jobs.length - failed, failed, unfinished: 0, cancelled: 0, expired: 0 };
    const value: api.Batch = {
      queue: "default",
      name: "test",
      incarnation: 1,
      state: failed ? "failed" : "succeeded",
      ...counts,
    };
    return failed ? { value, failure: { text: `${failed} of its jobs have failed` } } : { value };
  }
}

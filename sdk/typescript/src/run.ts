// What a workflow's function is given. The gateway records, replays and retries the steps: this only asks for them.

import { AsyncLocalStorage } from "node:async_hooks";
import type * as api from "./api.js";
import { StepError } from "./errors.js";
import { Facts, type Step, type Task } from "./job.js";
import { failureOf, type JobFacts, lastLine, line, type Message, type Outcome, type Send } from "./protocol.js";
import { type Kind, newJob, type Signal } from "./values.js";

const LONG_AT = 100;

export const currentStep = new AsyncLocalStorage<Task>();

/** Return it from a workflow to start the run afresh with these arguments. Its state, its stream and its signals stay. */
export class Continue<A = unknown> {
  readonly #args: A;

  constructor(args: A) {
    this.#args = args;
  }

  get args(): A {
    return this.#args;
  }
}

type StepFunction = (step: Step) => unknown;

/** One call of a workflow's function. */
export class Turn {
  readonly functions = new Map<number, StepFunction>();
  asked = 0;
  readonly #replies = new Map<number, (outcome: Outcome) => void>();
  #seen = 0;
  #isStirred = false;

  constructor(
    readonly number: number,
    readonly send: Send,
    readonly facts: JobFacts,
  ) {}

  tell(message: Message): void {
    this.send(line(this.number, message), false);
    this.#stir();
  }

  request(message: Message, call?: StepFunction): number {
    if (currentStep.getStore()) {
      throw new Error(`step "${message.name}" is inside another step, which does not run again once it is recorded; move it out`);
    }
    const request = ++this.asked;
    if (call) {
      this.functions.set(request, call);
    }
    this.tell({ ...message, request });
    return request;
  }

  /** The promise never settles for a step that has to wait. One that is awaited late does not end the process by failing early. */
  take<T>(message: Message & { name: string }, convert: (outcome: Outcome) => unknown, call?: StepFunction): Promise<T> {
    const request = this.request(message, call);
    const taken = new Promise<T>((resolve, reject) => {
      this.#replies.set(request, (outcome) => {
        const { failure, value } = outcome;
        if (failure) {
          reject(new StepError(message.name, failure.text, failure.timed_out, value as api.Batch | undefined));
        } else {
          resolve(convert(outcome) as T);
        }
      });
    });
    taken.catch(() => {});
    return taken;
  }

  hear(request: number, outcome: Outcome): void {
    this.#seen++;
    this.#replies.get(request)?.(outcome);
    this.#replies.delete(request);
    this.#stir();
  }

  // By the time of an immediate, the function has gone as far as its promises let it.
  #stir(): void {
    if (this.#isStirred) {
      return;
    }
    this.#isStirred = true;
    setImmediate(() => {
      this.#isStirred = false;
      this.send(line(this.number, { type: "idle", seen: this.#seen }), false);
    });
  }

  async perform(call: (run: Run) => unknown): Promise<void> {
    let done: Omit<Message, "type">;
    try {
      const value = await call(new Run(this));
      done = value instanceof Continue ? { value: value.args, continue: true } : { value };
    } catch (error) {
      done = { failure: failureOf(error) };
    }
    this.send(lastLine(this.number, done), false);
  }
}

/** A signal or a question that a run has received. */
export interface Received<A, R> {
  signal: string;
  data: A;
  /** A step that answers the question. */
  answer(name: string, value: R): Promise<void>;
  /** A step that has the sender get Refused. */
  refuse(name: string, reason: string): Promise<void>;
}

const result = (outcome: Outcome) => outcome.value;

/**
 * One call of a workflow's function.
 *
 * The function is called from the top after each wait, and a step that is recorded returns what it returned before. So whatever
 * has an effect, can differ between calls or must be awaited goes inside a step. Each step has a name of its own. To run steps
 * side by side, use Promise.all.
 */
export class Run extends Facts {
  /** The version of the workflow under which the run began. */
  readonly version: number;
  readonly #turn: Turn;

  constructor(turn: Turn) {
    super(turn.facts);
    this.version = turn.facts.version ?? 0;
    this.#turn = turn;
  }

  /** Whether the function has come to 100 steps. A loop should then return a Continue. */
  get isLong(): boolean {
    return this.#turn.asked >= LONG_AT;
  }

  /** Runs a function, with retries, unless its result is recorded. That result has been through JSON even the first time. */
  step<T>(name: string, call: (step: Step) => T, policy?: api.PolicyOptions): Promise<Awaited<T>> {
    return this.#turn.take({ type: "step", name, policy }, result, call);
  }

  /** Waits for a time, or until one. The run holds no slot meanwhile. */
  sleep(name: string, wait: api.Duration | Date): Promise<void> {
    return this.#turn.take(wait instanceof Date ? { type: "sleep", name, until: valid(wait) } : { type: "sleep", name, wait }, result);
  }

  /** Waits for a signal, and returns its payload. If none comes in time, the StepError has timedOut. */
  receive<A>(name: string, signal: Signal<A>, options: { timeout?: api.Duration } = {}): Promise<A> {
    return this.#turn.take({ type: "receive", name, signals: [signal], wait: options.timeout }, result);
  }

  /** Waits for the first of some signals or questions. The others stay in the inbox. */
  select<A, R>(name: string, signals: Signal<A, R>[], options: { timeout?: api.Duration } = {}): Promise<Received<A, R>> {
    return this.#turn.take({ type: "receive", name, signals, wait: options.timeout }, ({ signal, value }) => ({
      signal,
      data: value,
      answer: (step: string, answer: R) => this.#turn.take({ type: "answer", name: step, question: name, value: answer }, result),
      refuse: (step: string, text: string) => this.#turn.take({ type: "answer", name: step, question: name, failure: { text } }, result),
    }));
  }

  /** Enqueues a job or a workflow of any language, once, and waits for its result. */
  call<A, R>(name: string, kind: Kind<A, R>, args?: NoInfer<A>, options?: api.JobOptions): Promise<R> {
    return this.#turn.take({ type: "call", name, job: newJob(kind, args, options) }, result);
  }

  /** Enqueues jobs from newJob as a batch, and waits for it. If any has not succeeded, the StepError has the batch. */
  callBatch(name: string, jobs: api.NewJob[]): Promise<api.Batch> {
    return this.#turn.take({ type: "call_batch", name, jobs }, result);
  }

  /** Registers a job that runs if the run fails, expires or is cancelled. Call it before the step that it undoes. */
  undoJob<A>(name: string, kind: Kind<A>, args?: NoInfer<A>, options?: api.JobOptions): void {
    this.#turn.request({ type: "undo", name, job: newJob(kind, args, options) });
  }

  /** Is undoJob for a function. If a deploy hides that, the run is blocked until another shows it again. */
  undo(name: string, call: (step: Step) => unknown, policy?: api.PolicyOptions): void {
    this.#turn.request({ type: "undo", name, policy }, async (step) => void (await call(step)));
  }

  /** Publishes a value of up to 64 KiB, which is saved with the next step. */
  setState(state: unknown): void {
    (currentStep.getStore() ?? this.#turn).tell({ type: "state", value: state });
  }

  /** Adds a label to find the run by. */
  label(name: string, value: string): void {
    this.labels[name] = value;
    (currentStep.getStore() ?? this.#turn).tell({ type: "label", name, text: value });
  }
}

// JSON would make an invalid date null, and the sleep would be over at once.
function valid(date: Date): Date {
  return new Date(date.toISOString());
}

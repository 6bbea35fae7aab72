import http from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import type * as api from "./api.js";
import { JobFailed, Refused, TenureError, Unanswered } from "./errors.js";
import { decode, encode } from "./json.js";
import { type Address, backoff, type Kind, newId, newJob, Servers, type Signal } from "./values.js";

export interface ClientOptions extends Address {
  /** For how many milliseconds a call is retried while the server is unavailable or busy. The default is 30,000. */
  patienceMs?: number;
  /** It is called for each request, as to pass on a trace. */
  headers?: () => Record<string, string>;
}

export interface WaitOptions {
  /** The queue of a job that is named by its id. */
  queue?: string;
  /** It ends the wait, as AbortSignal.timeout does. */
  signal?: AbortSignal;
}

declare const result: unique symbol;

/** Refers to a job. */
export interface Receipt<R = unknown> {
  id: string;
  queue: string;
  /** It is "stored", "duplicate" or "replaced". */
  outcome: string;
  readonly [result]?: R;
}

const PASSING_CODES: api.Code[] = ["unavailable", "unknown_outcome", "busy"];
const OUTCOMES = ["succeeded", "failed", "cancelled", "expired", "corrupt"];
// The server answers a wait within 20 seconds.
const SILENCE_MS = 40_000;

function refer(job: Receipt | string, queue?: string): { id: string; queue?: string } {
  return typeof job === "string" ? { id: job, queue } : { id: job.id, queue: job.queue };
}

/** Calls a server. It retries while that is unavailable or busy, and makes each write only once. */
export class Client {
  readonly #servers: Servers;
  readonly #options: ClientOptions;

  constructor(options: ClientOptions = {}) {
    this.#servers = new Servers(options);
    this.#options = options;
  }

  /** Enqueues a job, or starts a workflow. Unless it has an id, it gets one here, so a retry cannot store it twice. */
  async enqueue<A, R>(kind: Kind<A, R>, args?: NoInfer<A>, options?: api.JobOptions): Promise<Receipt<R>> {
    const job = newJob(kind, args, options);
    const ownId = job.id || job.debounce ? undefined : newId();
    const receipt = await this.#call<api.Receipt>("POST", "jobs/enqueue", { ...job, id: ownId ?? job.id }).catch((error) => {
      if (!ownId || !(error instanceof TenureError) || error.field !== "debounce") {
        throw error;
      }
      return this.#call<api.Receipt>("POST", "jobs/enqueue", job); // its kind is debounced, and then no id is needed
    });
    const outcome = ownId && receipt.id.endsWith(ownId) ? "stored" : receipt.outcome;
    return { id: receipt.id, queue: receipt.queue ?? job.queue ?? "default", outcome };
  }

  /** Reads a job or a run. */
  get(job: Receipt | string, options: WaitOptions = {}): Promise<api.Job> {
    return this.#call("GET", "jobs/get", refer(job, options.queue), options.signal);
  }

  /** Returns a job's result. Rejects with JobFailed for any outcome but success. */
  async wait<R>(job: Receipt<R> | string, options: WaitOptions = {}): Promise<R> {
    let found: api.Job;
    do {
      found = await this.#call("GET", "jobs/wait", refer(job, options.queue), options.signal);
    } while (!OUTCOMES.includes(found.state));
    if (found.state !== "succeeded") {
      throw new JobFailed(found);
    }
    if (found.result === undefined && (found.trimmed || found.omitted)) {
      const why = found.omitted ?? "retention has deleted it";
      throw new TenureError({ code: "not_found", error: `the result of job "${found.id}" cannot be read: ${why}` });
    }
    return found.result as R;
  }

  /** Cancels a job, or a run, which then runs its undos. It needs an operator's key. */
  async cancel(job: Receipt | string, options: WaitOptions = {}): Promise<void> {
    await this.#call("POST", "jobs/cancel", refer(job, options.queue), options.signal);
  }

  /** Sends a signal to a run, once. */
  async signal<A>(run: Receipt | string, signal: Signal<A>, data?: NoInfer<A>, options: api.SignalOptions = {}): Promise<void> {
    const message = { ...options, ...refer(run, options.queue), request_id: options.request_id || newId(), signal, data };
    await this.#call("POST", "workflows/signal", message);
  }

  /** Asks a run a question, once, and returns its answer. Rejects with Refused or Unanswered. */
  async ask<A, R>(
    run: Receipt | string,
    question: Signal<A, R>,
    data?: NoInfer<A>,
    options: api.SignalOptions & WaitOptions = {},
  ): Promise<R> {
    const { signal, ...sending } = options;
    const asked = { ...refer(run, options.queue), request_id: options.request_id || newId() };
    let answer = await this.#call<api.Answer>("POST", "workflows/ask", { ...sending, ...asked, question, data }, signal);
    while (answer.outcome === "open") {
      answer = await this.#call("GET", "workflows/answer", asked, signal);
    }
    if (answer.outcome === "refused") {
      throw new Refused(answer.reason);
    }
    if (answer.outcome !== "answered") {
      throw new Unanswered("the run has ended without answering");
    }
    return answer.value as R;
  }

  /** Reads what a run has last published. */
  async state<S>(run: Receipt | string, options: WaitOptions = {}): Promise<S | undefined> {
    const state = await this.#call<api.RunState>("GET", "workflows/state", refer(run, options.queue), options.signal);
    return state.value as S | undefined;
  }

  /**
   * Yields the chunks of a stream, until the job's outcome.
   * One with drop_from takes back those of its step from that number on, or those of all steps if it has none.
   */
  async *tail(job: Receipt | string, options: WaitOptions & { after?: number } = {}): AsyncGenerator<api.Chunk, void> {
    let tail: api.Tail = { chunks: [], after: options.after ?? 0, after_writer: 0, after_progress: 0 };
    while (!tail.outcome) {
      const query = {
        ...refer(job, options.queue),
        after: tail.after,
        after_writer: tail.after_writer,
        after_progress: tail.after_progress,
      };
      tail = await this.#call("GET", "jobs/tail", query, options.signal);
      yield* tail.chunks;
    }
  }

  /** Publishes an event, once, and returns its id. */
  async publish(topic: string, type: string, data?: unknown, options: api.EventOptions = {}): Promise<string> {
    return (await this.#call<api.Receipt>("POST", "events/publish", { ...options, id: options.id || newId(), topic, type, data })).id;
  }

  /** Gives its outcome to the attempt with a token from Job.finishLater. */
  async finish(token: string, outcome: { result?: unknown; error?: string; permanent?: boolean } = {}): Promise<void> {
    await this.#call("POST", "jobs/finish", { ...outcome, token });
  }

  // It keeps trying, at each server in turn, while the failure is one that passes. So a write must be safe to repeat.
  async #call<T>(method: "GET" | "POST", route: string, fields: object, signal?: AbortSignal): Promise<T> {
    let giveUp: number | undefined;
    let unknown: TenureError | undefined;
    for (let failures = 0; ; failures++) {
      const server = this.#servers.current;
      try {
        return await this.#try(server, method, route, fields, signal);
      } catch (error) {
        signal?.throwIfAborted();
        if (!(error instanceof TenureError) || !PASSING_CODES.includes(error.code)) {
          throw error;
        }
        unknown = error.code === "unknown_outcome" ? error : unknown;
        giveUp ??= Date.now() + (this.#options.patienceMs ?? 30_000);
        if (Date.now() >= giveUp) {
          const failure = unknown ?? error;
          failure.answer.unknown = Object.fromEntries(Object.entries(fields).filter(([key]) => key === "id" || key === "request_id"));
          throw failure;
        }
      }
      this.#servers.leave(server);
      await sleep(backoff(failures), undefined, { signal }).catch(() => signal?.throwIfAborted());
    }
  }

  async #try<T>(server: string, method: "GET" | "POST", route: string, fields: object, signal?: AbortSignal): Promise<T> {
    const url = new URL(`${server}/api/${route}`);
    const body = method === "POST" ? encode(fields) : undefined;
    if (method === "GET") {
      url.search = String(new URLSearchParams(Object.entries(fields).filter(([, value]) => value !== undefined)));
    }
    const headers = { ...this.#options.headers?.(), ...this.#servers.headers };
    const lost = method === "GET" ? "unavailable" : "unknown_outcome";
    const { status, isJson, text } = await exchange(url, { method, headers, signal, timeout: SILENCE_MS }, body).catch((cause) => {
      const code = cause.code === "ECONNREFUSED" || cause.code === "ENOTFOUND" ? "unavailable" : lost;
      throw new TenureError({ code, error: `${server} gave no answer: ${cause.message || cause.code}` }, { cause });
    });
    const answer = isJson ? decode<T & Partial<api.Error>>(text) : undefined;
    if (answer && status === 200) {
      return answer;
    }
    if (answer?.code && answer.error) {
      throw new TenureError(answer as api.Error);
    }
    const code = status >= 500 ? lost : status === 429 ? "busy" : "invalid";
    throw new TenureError({ code, error: `${server} answered with status ${status}, and not as Tenure does` });
  }
}

// The fetch of Node.js 20 can hang on a connection that is closed as soon as it is made, as by a balancer that has no node.
async function exchange(url: URL, options: http.RequestOptions, body?: string): Promise<{ status: number; isJson: boolean; text: string }> {
  const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
    const request = (url.protocol === "https:" ? https : http).request(url, options, resolve);
    request.on("error", reject);
    request.on("timeout", () => request.destroy(new Error("it has fallen silent")));
    request.end(body);
  });
  return { status: response.statusCode ?? 0, isJson: response.headers["content-type"] === "application/json", text: await text(response) };
}

import { randomUUID } from "node:crypto";
import type * as api from "./api.js";
import { decode, encode } from "./json.js";

declare const types: unique symbol;

/** The name of a job or a workflow, with the types of its arguments and its result. A plain name works too. */
export type Kind<A = unknown, R = unknown> = string & { readonly [types]?: { args: A; result: R } };

/** The name of a signal or a question, with the types of its payload and of its answer. */
export type Signal<A = unknown, R = unknown> = Kind<A, R>;

/** Describes a job without enqueuing it: as a follow-up, a member of a batch, an undo, or a run to start. */
export function newJob<A>(kind: Kind<A>, args?: NoInfer<A>, options: api.JobOptions = {}): api.NewJob {
  const text = (value?: string | Date) => (value instanceof Date ? value.toISOString() : value);
  return { ...options, at: text(options.at), expires: text(options.expires), kind, args };
}

/** Returns a UUID of version 7, which sorts by time as the server's own ids do. */
export function newId(): string {
  const time = Date.now().toString(16).padStart(12, "0");
  return `${time.slice(0, 8)}-${time.slice(8)}-7${randomUUID().slice(15)}`;
}

/** Writes that commit together, under the attempt's fence. */
export class Writes {
  readonly items: api.Write[] = [];

  enqueue<A>(kind: Kind<A>, args?: NoInfer<A>, options?: api.JobOptions): void {
    this.#add({ enqueue: newJob(kind, args, options) });
  }

  publish(topic: string, type: string, data?: unknown, options?: api.EventOptions): void {
    this.#add({ publish: { ...options, topic, type, data } });
  }

  signal<A>(runId: string, signal: Signal<A>, data?: NoInfer<A>, options?: api.SignalOptions): void {
    this.#add({ signal: { ...options, id: runId, signal, data } });
  }

  #add(write: api.Write): void {
    this.items.push(decode(encode(write))); // a copy, since the caller may go on to change its data
  }
}

export interface Address {
  /** The default is TENURE_SERVER. It can name several nodes, with commas between them. */
  server?: string;
  /** The default is TENURE_API_KEY. */
  key?: string;
}

/** The servers of one store, which are used in turn. */
export class Servers {
  readonly #urls: string[];
  readonly #key: string;
  #turn = 0;

  constructor({ server, key }: Address) {
    const listed = server || process.env.TENURE_SERVER || "http://127.0.0.1:8080";
    this.#urls = listed.split(",").map((url) => url.trim().replace(/\/+$/, ""));
    if (!this.#urls.every((url) => /^https?:\/\/[^@?]+$/.test(url) && URL.canParse(url))) {
      throw new TypeError("the server's address must be a URL such as http://127.0.0.1:8080, without a password or a query");
    }
    this.#key = (key || process.env.TENURE_API_KEY || "").trim();
    if (/[^ -~]/.test(this.#key)) {
      throw new TypeError("the API key has a character that no key has");
    }
  }

  get current(): string {
    return this.#urls[this.#turn] as string;
  }

  get headers(): Record<string, string> {
    return this.#key ? { authorization: `Bearer ${this.#key}` } : {};
  }

  /** Goes on to the next, unless another caller has done that already. */
  leave(url: string): void {
    if (url === this.current) {
      this.#turn = (this.#turn + 1) % this.#urls.length;
    }
  }
}

/** Returns how many milliseconds to wait after so many failures in a row. */
export function backoff(failures: number): number {
  return Math.min(50 * 2 ** failures, 2000) * (0.5 + Math.random() / 2);
}

import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import type * as api from "./api.js";
import { Connection } from "./connection.js";
import type { Job } from "./job.js";
import { VERSION } from "./protocol.js";
import type { Continue, Run } from "./run.js";
import type { Handlers } from "./session.js";
import { Slots } from "./slots.js";
import { type Address, backoff, type Kind, Servers } from "./values.js";

export interface RunOptions {
  /** How many jobs run at once. The default is 10. */
  capacity?: number;
  /** The default is all that the key reaches. */
  queues?: string[];
  /** How long running jobs get to finish at a stop. The default is "20s". */
  grace?: api.Duration;
  /** The worker's name among the nodes. */
  name?: string;
  /** It stops the app, in place of SIGTERM and SIGINT. */
  signal?: AbortSignal;
  /** It is told when the worker has no connection. The default is console.warn. */
  warn?: (text: string) => void;
}

export interface WorkflowOptions extends api.PolicyOptions {
  /** A run remembers the version under which it began, and a worker with a lower one leaves that run alone. */
  version?: number;
}

// Trying again would not help with these.
const FATAL_CODES: api.Code[] = ["unauthenticated", "forbidden", "invalid"];

/** Works jobs and workflows. */
export class App {
  /** @internal */
  readonly handlers: Handlers = { jobs: new Map(), workflows: new Map(), kinds: [] };
  readonly #servers: Servers;
  #isRunning = false;

  constructor(address: Address = {}) {
    this.#servers = new Servers(address);
  }

  /** Registers a handler, and returns the kind's name with its types. What the handler returns is the job's result. */
  job<A, R>(kind: Kind<A, R>, handler: (job: Job, args: A) => R | Promise<R>, policy: api.PolicyOptions = {}): Kind<A, R> {
    this.#add({ ...policy, name: kind });
    this.handlers.jobs.set(kind, handler);
    return kind;
  }

  /**
   * Registers a workflow. A StepError or a Permanent fails the run for good. Any other error is taken for a bug, and fails only
   * the attempt, so that a deploy can still mend the run.
   */
  workflow<A, R>(kind: Kind<A, R>, call: (run: Run, args: A) => Promise<R | Continue<A>>, options: WorkflowOptions = {}): Kind<A, R> {
    this.#add({ ...options, name: kind, workflow: true });
    this.handlers.workflows.set(kind, call);
    return kind;
  }

  #add(kind: api.WorkerKind): void {
    if (this.#isRunning) {
      throw new Error(`kind "${kind.name}" comes too late: register it before the app runs`);
    }
    if (this.handlers.jobs.has(kind.name) || this.handlers.workflows.has(kind.name)) {
      throw new Error(`kind "${kind.name}" has a handler already`);
    }
    this.handlers.kinds.push(kind);
  }

  /**
   * Works until SIGTERM or SIGINT, and then gives running jobs the grace to finish. A second signal ends the process at once. It
   * reconnects by itself, and rejects only if a node refuses its key or its settings.
   */
  async run(options: RunOptions = {}): Promise<void> {
    const signals = options.signal ? undefined : trapSignals();
    const stop = (options.signal ?? signals?.stop) as AbortSignal;
    const connections = new Set<Connection>();
    const drain = () => {
      for (const connection of connections) {
        connection.drain();
      }
    };
    this.#isRunning = true;
    stop.addEventListener("abort", drain);
    try {
      await this.#keepConnected(options, stop, connections);
    } finally {
      stop.removeEventListener("abort", drain);
      drain();
      await Promise.all([...connections].map((connection) => connection.closed));
      signals?.release();
      this.#isRunning = false;
    }
  }

  async #keepConnected(options: RunOptions, stop: AbortSignal, connections: Set<Connection>): Promise<void> {
    const { capacity = 10, queues, grace, name = `${hostname()}-${randomBytes(3).toString("hex")}`, warn = console.warn } = options;
    const hello = { protocol: VERSION, name, queues, capacity, grace, kinds: this.handlers.kinds };
    const slots = new Slots(capacity);
    let failures = 0;
    let lastProblem = "";
    while (!stop.aborted) {
      const server = this.#servers.current;
      const connection = new Connection(server, this.#servers.headers, { ...hello, busy: slots.busy }, this.handlers, slots);
      connections.add(connection);
      void connection.closed.then(() => connections.delete(connection));
      const problem = await connection.spent;
      if (connection.isWelcomed) {
        failures = 0;
        lastProblem = "";
      } else if (problem && FATAL_CODES.includes(problem.code)) {
        throw problem;
      }
      if (problem && problem.message !== lastProblem && !stop.aborted) {
        lastProblem = problem.message;
        warn(`tenure: no jobs come from ${server} until the worker has reconnected, which it keeps trying: ${problem.message}`);
      }
      this.#servers.leave(server);
      await sleep(backoff(failures++), undefined, { signal: stop }).catch(() => {});
    }
  }
}

function trapSignals(): { stop: AbortSignal; release: () => void } {
  const controller = new AbortController();
  const release = () => void process.off("SIGTERM", stop).off("SIGINT", stop);
  const stop = () => {
    release();
    controller.abort();
  };
  process.on("SIGTERM", stop).on("SIGINT", stop);
  return { stop: controller.signal, release };
}

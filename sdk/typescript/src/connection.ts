import { Worker } from "node:worker_threads";
import type * as api from "./api.js";
import { TenureError } from "./errors.js";
import { decode, encode } from "./json.js";
import type { Settings } from "./link.js";
import { line, type Order } from "./protocol.js";
import { type Handlers, Session } from "./session.js";
import type { Slots } from "./slots.js";

/** One connection to a gateway, by way of the thread in link.ts. */
export class Connection {
  isWelcomed = false;
  /** It resolves once the connection brings no more jobs, with the reason unless the node is only stopping. */
  readonly spent: Promise<TenureError | undefined>;
  readonly closed: Promise<void>;
  readonly #link: Worker;
  #unsent = "";

  constructor(server: string, headers: Record<string, string>, hello: api.WorkerHello, handlers: Handlers, slots: Slots) {
    const workerData: Settings = { url: `${server}/api/workers/connect`, headers, hello: `${encode(hello)}\n` };
    const session = new Session(handlers, (lines, isUrgent) => this.#send(lines, isUrgent), slots);
    // Without the process's own flags, the thread loads none of its instrumentation or loaders.
    this.#link = new Worker(new URL("./link.js", import.meta.url), { workerData, execArgv: [] });
    this.closed = new Promise((resolve) => this.#link.once("exit", () => resolve(session.close())));
    this.spent = new Promise((resolve) => {
      this.#link.once("error", (cause) => resolve(new TenureError({ code: "unavailable", error: String(cause) }, { cause })));
      this.#link.once("exit", () => resolve(undefined));
      this.#link.on("message", (lines: string) => {
        for (const order of lines.split("\n").map(decode<Order>)) {
          this.isWelcomed ||= order.type === "welcome";
          if (order.type === "move" || order.type === "refused") {
            resolve(order.type === "refused" ? new TenureError(order.error) : undefined);
          }
          session.hear(order);
        }
      });
    });
  }

  drain(): void {
    if (this.isWelcomed) {
      this.#send(line(0, { type: "stop" }), true);
    } else {
      void this.#link.terminate();
    }
  }

  #send(lines: string, isUrgent: boolean): void {
    if (!isUrgent && this.#unsent === "") {
      setImmediate(() => this.#send("", true));
    }
    this.#unsent += lines;
    if (isUrgent && this.#unsent !== "") {
      this.#link.postMessage(this.#unsent);
      this.#unsent = "";
    }
  }
}

import { line, type Send } from "./protocol.js";

/**
 * Holds a worker to its capacity while it has jobs of more than one connection. The latest connection is told how many the others
 * have, so that its gateway starts no job that would have to wait here. A connection is known by its function that sends.
 */
export class Slots {
  /** How many jobs there are, of all connections. */
  busy = 0;
  readonly #waiting: (() => void)[] = [];
  readonly #jobs = new WeakMap<Send, number>();
  #latest: Send | undefined;

  constructor(private readonly capacity: number) {}

  follow(connection: Send): void {
    this.#latest = connection;
    this.#report();
  }

  async use(connection: Send, work: () => Promise<void>): Promise<void> {
    this.#count(connection, 1);
    if (this.busy > this.capacity) {
      await new Promise<void>((resolve) => this.#waiting.push(resolve));
    }
    await work();
    this.#count(connection, -1);
    this.#waiting.shift()?.();
  }

  #count(connection: Send, change: number): void {
    this.busy += change;
    this.#jobs.set(connection, (this.#jobs.get(connection) ?? 0) + change);
    if (connection !== this.#latest) {
      this.#report();
    }
  }

  #report(): void {
    this.#latest?.(line(0, { type: "busy", count: this.busy - (this.#jobs.get(this.#latest) ?? 0) }), true);
  }
}

import type * as api from "./api.js";
import { Job, Step, Task } from "./job.js";
import { lastLine, type Order, type Send } from "./protocol.js";
import { currentStep, type Run, Turn } from "./run.js";
import type { Slots } from "./slots.js";

/** What an app works. */
export interface Handlers {
  jobs: Map<string, (job: Job, args: never) => unknown>;
  workflows: Map<string, (run: Run, args: never) => unknown>;
  kinds: api.WorkerKind[];
}

/** Carries out a gateway's orders. It knows nothing of how they travel. */
export class Session {
  readonly #tasks = new Map<number, Task>();
  readonly #turns = new Map<number, Turn>();

  constructor(
    private readonly handlers: Handlers,
    private readonly send: Send,
    private readonly slots: Slots,
  ) {}

  hear(order: Order): void {
    switch (order.type) {
      case "welcome":
        this.slots.follow(this.send);
        break;
      case "start_job": {
        const task = new Task(order.task, this.send);
        const call = () => this.handlers.jobs.get(order.job.kind)?.(new Job(task, order.job), order.value as never);
        this.#tasks.set(task.number, task);
        void this.slots.use(this.send, () => this.#perform(task, call));
        break;
      }
      case "start_run": {
        const turn = new Turn(order.task, this.send, order.job);
        this.#turns.set(turn.number, turn);
        void turn.perform((run) => this.handlers.workflows.get(order.job.kind)?.(run, order.value as never));
        break;
      }
      case "start_step":
        this.#startStep(order);
        break;
      case "cancel":
        this.#tasks.get(order.task)?.cancel(order.reason);
        break;
      case "reply":
        (this.#tasks.get(order.task) ?? this.#turns.get(order.task))?.hear(order.request, order);
        break;
      case "forget":
        this.#turns.delete(order.task);
        break;
    }
  }

  /** The connection is gone, and with it every attempt. */
  close(): void {
    for (const task of this.#tasks.values()) {
      task.cancel("lost");
      task.close();
    }
    this.#turns.clear();
  }

  #startStep(order: Order & { type: "start_step" }): void {
    const turn = this.#turns.get(order.step.run);
    const call = turn?.functions.get(order.request);
    if (!turn || !call) {
      this.send(lastLine(order.task, { failure: { text: "the attempt is over" } }), false);
      return;
    }
    const task = new Task(order.task, this.send);
    this.#tasks.set(task.number, task);
    void this.#perform(task, () => currentStep.run(task, call, new Step(task, order.step, turn.facts.token)));
  }

  async #perform(task: Task, call: () => unknown): Promise<void> {
    await task.perform(call);
    this.#tasks.delete(task.number);
  }
}

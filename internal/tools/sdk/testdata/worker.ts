// The kinds of the conformance suite. worker.py has the same.

import { existsSync, writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import * as tenure from "tenure";

const app = new tenure.App();
const say = (...words: unknown[]) => void writeSync(1, `${words.join(" ")}\n`);

const echo = app.job("echo", (_job, args: unknown) => args);

app.job("facts", (job) => {
  job.log.warn("width is %d", 7);
  job.label("order", "1234");
  job.progress({ done: 0.5 });
  job.emit("one");
  job.emit({ two: 2 });
  return [job.id, job.kind, job.queue, job.tenant, job.labels, job.attempt, job.token > 0, job.trace.traceparent.slice(0, 35)];
});

app.job(
  "steer",
  async (job, script: string[]) => {
    const calls = Number(job.lastProgress ?? 0);
    await job.progress(calls + 1);
    switch (script[calls]) {
      case "fail":
        throw new RangeError("it broke");
      case "permanent":
        throw new tenure.Permanent("no such card");
      case "hour":
        throw new tenure.RetryAfter("1h", "rate limited");
      case "snooze":
        throw new tenure.Snooze("10ms");
      case "exit":
        throw "it left";
    }
    return job.attempt;
  },
  { backoff: "10ms", max_attempts: 4 },
);

app.job("hold", async (job, args: { deaf?: boolean }) => {
  say("holding", job.id, job.token);
  while (!existsSync(job.id)) {
    if (!args.deaf && job.signal.aborted) {
      say("stopped", job.id, job.signal.reason.reason);
      throw job.signal.reason;
    }
    await sleep(10, undefined, { ref: false });
  }
  job.onSuccess.enqueue(echo, job.token, { queue: job.queue, id: `after-${job.id}-${job.token}` });
  say("returning", job.id, job.token);
  return job.token;
});

app.job("await", async (job) => {
  say("holding", job.id, job.token);
  await sleep(3_600_000, undefined, { signal: job.signal }).finally(() => say("stopped", job.id, job.signal.reason.reason));
});

app.job(
  "stage",
  async (job, args: { fail?: boolean; options?: tenure.api.JobOptions }) => {
    const now = new tenure.Writes();
    now.enqueue(echo, undefined, { queue: job.queue, id: `${job.id}-now` });
    await job.commit(now);
    job.onSuccess.enqueue(echo, 1, { queue: job.queue, id: `${job.id}-next`, ...args.options });
    job.onSuccess.publish(job.queue, "staged", { by: job.id }, { id: job.id });
    job.onSuccess.signal(`${job.id}-run`, "approved", true, { queue: job.queue, start: tenure.newJob("trip", 1) });
    if (args.fail) {
      throw new RangeError("it broke");
    }
  },
  { max_attempts: 1 },
);

app.job("later", async (job) => say("token", job.id, await job.finishLater("1m")));

app.job("block", (job, seconds: number) => {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, seconds * 1000);
  return job.attempt;
});

app.job("make", (_job, what: "nan" | "set" | number) =>
  typeof what === "string" ? { nan: Number.NaN, set: new Set([1]) }[what] : "x".repeat(what),
);

const count = app.job("count", (_job, n: number | bigint) => (typeof n === "bigint" ? n + 1n : n + 1));

const note = app.job("note", (_job, text: string) => say("note", text));

app.workflow("trip", async (run, args: unknown) => {
  const charge = await run.step("charge", (step) => {
    say("charging", run.id, step.id.length);
    step.log.info("charged");
    return args;
  });
  await run.sleep("pause", "10ms");
  const approved = await run.receive("approval", "approved", { timeout: "1d" });
  const timedOut = await run.receive("afterthought", "more", { timeout: "0s" }).catch((error: tenure.StepError) => error.timedOut);
  return timedOut && { charge, approved };
});

app.workflow("parallel", async (run) => {
  const waiting: (() => void)[] = [];
  const meet = () =>
    new Promise<void>((resolve) => {
      if (waiting.push(resolve) === 2) {
        for (const go of waiting) {
          go();
        }
      }
    });
  const flaky = (step: tenure.Step) => {
    if (step.attempt < 3) {
      throw new Error("not yet");
    }
    return step.attempt;
  };
  const chain = async () => {
    await Promise.all([run.step("left", meet), run.step("right", meet)]);
    await run.step("tell", (step) => step.onSuccess.signal(run.id, "go", "went", { queue: run.queue }));
    return run.step("flaky", flaky, { backoff: "10ms" });
  };
  return Promise.all([run.receive("wait", "go"), chain()]);
});

app.workflow("race", async (run) => {
  const slow = run.receive("slow", "slow");
  const first = await Promise.race([slow, run.receive("fast", "fast"), run.sleep("never", "1d")]);
  await slow;
  await run.sleep("replay", "10ms");
  return first;
});

app.workflow("saga", async (run, how: string) => {
  run.undoJob("refund", note, `${run.id} refund`, { queue: run.queue });
  const amount = await run.step("charge", () => 5);
  run.undo("release", () => say("note", run.id, "release", amount));
  await run.step("reserve", () => {});
  await (how === "fail" ? run.step("ship", () => Promise.reject(new tenure.Permanent("no stock"))) : run.receive("wait", "go"));
});

app.workflow("swallow", async (run) => {
  for (let i = 0; i < 3; i++) {
    try {
      return await run.receive(`wait ${i}`, "go");
    } catch {
      await run.step(`wrong ${i}`, () => say("swallowed")).catch(() => {});
    }
  }
  return "swallowed";
});

const cart = app.workflow("cart", async (run, total: number) => {
  run.setState(total);
  const asked = await run.select<number, number>("listen", ["add", "close"]);
  if (asked.signal === "close") {
    return total;
  }
  if (asked.data < 0) {
    await asked.refuse("refuse", "it is negative");
    return new tenure.Continue(total);
  }
  await run.step("tell", (step) => step.emit(asked.data));
  run.setState(total + asked.data);
  await asked.answer("answer", total + asked.data);
  return new tenure.Continue(total + asked.data);
});

app.workflow("family", async (run, queue: string) => {
  run.label("family", run.id);
  const job = await run.call("job", count, 1, { queue });
  const child = await run.call("run", "parallel", undefined, { queue });
  const counts = Array.from({ length: 40 }, (_, i) => tenure.newJob(count, i, { queue }));
  const batch = await run.callBatch("batch", counts);
  const steered = ["permanent", "ok"].map((how) => tenure.newJob("steer", [how], { queue }));
  const bad = await run.callBatch("bad", steered).catch((error: tenure.StepError) => error.batch?.failed);
  return [job, child, batch.succeeded, bad];
});

app.workflow("large", async (run, text: string) => {
  const doubled = await run.step("double", () => text + text);
  await run.sleep("replay", "10ms");
  return doubled;
});

app.workflow(
  "mistake",
  async (run, how: string) => {
    if (how === "nested") {
      await run.step("outer", () => sleep(1).then(() => run.sleep("inner", "1s")), { max_attempts: 1 });
    }
    if (how === "twice") {
      await run.sleep("same", "0s");
      await run.sleep("same", "0s");
    }
    throw new TypeError("a bug");
  },
  { backoff: "1h" },
);

app.job("verify", (_job, call: { secret: string; headers: Record<string, string>; body: string }) => {
  try {
    const deliveries = tenure.verifyWebhook(call.secret, call.headers, Buffer.from(call.body, "base64"));
    return deliveries.map((d) => [d.id, d.type, d.topic, d.orderingKey ?? "", Buffer.from(d.payload).toString()]);
  } catch (error) {
    return error instanceof tenure.BadSignature ? "bad" : Promise.reject(error);
  }
});

app.job(
  "client",
  async ({ id, queue }, address: tenure.Address) => {
    const c = new tenure.Client(address);
    const outcome = (call: Promise<unknown>) => call.catch((error) => (error instanceof tenure.TenureError ? error.code : error.name));
    const values = async (chunks: AsyncIterable<tenure.api.Chunk>) => {
      const all: unknown[] = [];
      for await (const chunk of chunks) {
        all.push(chunk.value);
      }
      return all;
    };
    const add = (n: number) => c.ask(`${id}-cart`, "add", n, { queue, start: tenure.newJob(cart, 0) });
    const receipt = await c.enqueue(echo, 2n ** 63n - 1n, { queue, labels: { by: id } });
    const seen = [receipt.outcome, await c.wait(receipt), await add(2), await add(3), await outcome(add(-1))];
    seen.push(await c.state(`${id}-cart`, { queue }));
    await c.signal(`${id}-cart`, "close", undefined, { queue });
    seen.push(await c.wait(`${id}-cart`, { queue }), await values(c.tail(`${id}-cart`, { queue })));
    const delayed = await c.enqueue(echo, undefined, { queue, in: "1h" });
    seen.push(await outcome(c.wait(delayed, { signal: AbortSignal.timeout(50) })));
    await c.cancel(delayed);
    seen.push(await outcome(c.wait(delayed)), await outcome(c.get("nobody")));
    await c.publish(id, "paid", { n: 1 });
    return [...seen, await values(c.tail(await c.enqueue("facts", undefined, { queue })))];
  },
  { max_attempts: 1 },
);

const [queue = "", capacity, grace] = process.argv.slice(2);
await app.run({ capacity: Number(capacity), queues: [queue], grace: grace as tenure.api.Duration, name: queue });

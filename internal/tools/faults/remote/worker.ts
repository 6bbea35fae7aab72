// A remote worker of the fault run. It shares the kinds "pay" and "order" with the nodes, whose code in package load says what they do.

import { writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { App, type api, newJob, Permanent, type Step, StepError, Writes } from "tenure";

const app = new App();
const [workerName] = process.argv.slice(2);
const STEP_POLICY: api.PolicyOptions = { max_attempts: 1000, backoff: "20ms", max_backoff: "100ms" };

function report(kind: string, name: string, token: number, id?: string): void {
  writeSync(1, `${JSON.stringify({ process: workerName, kind, name, id, numbers: [token] })}\n`);
}

function record(writes: Writes, topic: string, name: string): void {
  writes.publish(topic, "x", undefined, { id: name, data_base64: btoa(name) });
}

function failSometimes(): void {
  if (Math.random() < 1 / 8) {
    throw new Error("failing on purpose");
  }
}

app.job(
  "pay",
  async (job, millis: number) => {
    report("handles", `queues/${job.queue}/jobs/${job.id}`, job.token);
    const name = `${job.queue}:${job.id}:${job.token}`;
    await sleep(millis);
    if (millis % 2 === 0) {
      const mark = new Writes();
      record(mark, "marks", name);
      await job.commit(mark).catch(() => {});
    }
    record(job.onSuccess, "ledger", name);
    record(job.onSuccess, "events", name);
    failSometimes();
  },
  { max_attempts: 3, backoff: "100ms" },
);

app.workflow("order", async (run, fails: boolean) => {
  const effect = (name: string) => async (step: Step) => {
    report("steps", `jobs/${run.queue}/${run.id}/~steps/${name}`, step.token, step.id);
    await sleep(Math.random() * 80);
    record(step.onSuccess, "effects", `${run.id}:${name}:${step.token}`);
    failSometimes();
  };
  const receive = (name: string) =>
    run.receive(name, "approval", { timeout: "200ms" }).catch((error) => {
      if (!(error instanceof StepError && error.timedOut)) {
        throw error;
      }
    });

  run.undo("release", effect("release"), STEP_POLICY);
  await run.step("reserve", effect("reserve"), STEP_POLICY);
  await receive("first");
  run.undoJob("recall", "part", false);
  await run.call("child", "part", false, { id: `${run.id}+only` });
  await receive("second");
  await run.sleep("rest", "50ms");
  const members = [1, 2].map((i) => newJob("part", false, { id: `${run.id}+${i}` }));
  await run.callBatch("children", members);
  await run.step("ship", effect("ship"), STEP_POLICY);
  if (fails) {
    throw new Permanent("failing on purpose");
  }
});

await app.run({ capacity: 6, grace: "200ms", name: workerName });

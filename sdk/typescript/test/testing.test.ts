import assert from "node:assert/strict";
import { test } from "node:test";
import { App, newJob, Permanent, Snooze, type StepError } from "tenure";
import { runJob, runWorkflow } from "tenure/testing";

const app = new App();

const resize = app.job("resize", (job, width: number) => {
  job.log.info("width is %d", width);
  job.progress(0.5);
  job.onSuccess.publish("images", "resized", { width });
  if (width < 2) {
    throw [new Permanent("the width is negative"), new Snooze("1s"), new Error("it broke")][width + 1];
  }
  return width + 2;
});

const trip = app.workflow("trip", async (run, width: number) => {
  run.undo("refund", (step) => step.log.info("refunded"));
  const flaky = run.step("charge", (step) => (step.attempt > 1 ? 1 : Promise.reject(new Error("not yet"))));
  const [charge, size] = await Promise.all([flaky, run.call("photo", resize, width)]);
  await run.sleep("cool off", "14d");
  run.setState("asking");
  const asked = await run.select("approval", ["approve"]);
  await asked.answer("thank", "thanks");
  await assert.rejects(run.receive("tip", "tip", { timeout: "1m" }), (error: StepError) => error.timedOut);
  const batch = await run.callBatch("album", Array(3).fill(newJob(resize, 2)));
  return [charge, size, asked.data, batch.succeeded];
});

const echo = app.job("echo", (_job, value: unknown) => value);

test("a job shows what it has done", async () => {
  const { state, result, progress, log, writes } = await runJob(app, resize, 3);
  assert.deepEqual([state, result, progress, log], ["succeeded", 5, 0.5, ["width is 3"]]);
  assert.deepEqual(writes, [{ publish: { topic: "images", type: "resized", data: { width: 3 } } }]);
});

test("a job that does not succeed commits nothing", async () => {
  for (const [i, wanted] of ["failed", "snoozed", "retried"].entries()) {
    const { state, writes } = await runJob(app, resize, i - 1);
    assert.deepEqual([state, writes], [wanted, []]);
  }
});

test("a run goes to its end", async () => {
  const { state, result, answers } = await runWorkflow(app, trip, 3, { signals: [["approve", true]] });
  assert.deepEqual([state, result, answers], ["succeeded", [1, 5, true, 3], { thank: "thanks" }]);
});

test("a run waits for a signal that it lacks", async () => {
  const { state, progress } = await runWorkflow(app, trip, 3);
  assert.deepEqual([state, progress], ["waiting", "asking"]);
});

test("a run that fails is undone", async () => {
  const { state, steps, log, error } = await runWorkflow(app, trip, 3, { results: { charge: new Error("declined"), photo: 1 } });
  assert.deepEqual([state, steps.at(-1), log], ["failed", "refund", ["refunded"]]);
  assert.match(error ?? "", /^StepError: step "charge": declined/);
});

test("only a whole number that a number cannot hold becomes a bigint", async () => {
  const value = [2n ** 53n, -(2n ** 63n), Number.MAX_SAFE_INTEGER, 0.12345678901234566, 1e300, '\\"9007199254740993'];
  assert.deepEqual((await runJob(app, echo, value)).result, value);
});

test("arguments and results have the types of their kind", async () => {
  // @ts-expect-error: its arguments are a number
  const outcome = await runJob(app, resize, "3");
  const result: number | undefined = outcome.result;
  assert.equal(result, "32");
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { App, Continue, type Job, newJob, Permanent, Snooze, type StepError } from "tenure";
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

test("a number stays a number, and what JSON would change is refused", async () => {
  assert.equal((await runJob(app, echo, 1.7e18)).result, 1.7e18);
  for (const value of [new Error("no"), new Uint8Array(2), new Date(Number.NaN)]) {
    await assert.rejects(runJob(app, echo, { value }), /JSON cannot hold/);
  }
});

test("children and snoozes fare as on a server", async () => {
  const countdown = app.workflow("countdown", async (_run, left: number) => (left > 0 ? new Continue(left - 1) : "end"));
  const fail = async (job: Job) => {
    job.log.info("called");
    await Promise.any([Promise.reject(new RangeError("no"))]);
  };
  const once = app.job("once", fail, { max_attempts: 1 });
  const family = app.workflow("family", async (run) => {
    let snoozes = 0;
    await run.step("poll", () => (snoozes++ < 29 ? Promise.reject(new Snooze("1s")) : null));
    run.setState(await run.call("count", countdown, 2));
    await run.call("fail", once);
  });
  const { state, progress, log, error } = await runWorkflow(app, family);
  assert.deepEqual([state, progress, log], ["failed", "end", ["called"]]);
  assert.match(error ?? "", /^StepError: step "fail": RangeError: no/);
});

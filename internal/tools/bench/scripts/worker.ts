// The benchmark's worker in TypeScript. It says "ready", starts at a line of input, and says "done" after so many jobs.

import { once } from "node:events";
import { App } from "tenure";

const app = new App();
const [jobs, kind = ""] = process.argv.slice(2);
let left = Number(jobs);

app.job(kind, async () => {
  if (--left === 0) {
    console.log("done");
  }
});

app.workflow("counting", async (run, steps: number) => {
  let count = 0;
  for (let i = 0; i < steps; i++) {
    count = await run.step(String(i), () => count + 1);
  }
  return count;
});

console.log("ready");
await once(process.stdin, "data");
await app.run({ capacity: 100 });

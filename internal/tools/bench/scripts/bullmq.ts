// The same for BullMQ, which also fills its queue. It says "done" once every job is recorded as completed.

import { once } from "node:events";
import { Queue, Worker } from "bullmq";

const [count, text, port] = process.argv.slice(2);
const jobs = Number(count);
const connection = { host: "127.0.0.1", port: Number(port) };
const queue = new Queue("default", { connection });
for (let added = 0; added < jobs; added += 1000) {
  await queue.addBulk(Array.from({ length: 1000 }, () => ({ name: "job", data: { text } })));
}

console.log("ready");
await once(process.stdin, "data");
let left = jobs;
new Worker("default", async () => {}, { connection, concurrency: 100 }).on("completed", async () => {
  if (--left === 0) {
    console.log((await queue.getCompletedCount()) === jobs ? "done" : "not all are completed");
  }
});

// The benchmark's workflow on Restate.

import { createServer } from "node:http2";
import { createEndpointHandler, type WorkflowContext, workflow } from "@restatedev/restate-sdk";

// Restate's SDK needs this, which came with Node.js 22.
if (!("withResolvers" in Promise)) {
  const withResolvers = () => {
    let resolvers = {};
    const promise = new Promise((resolve, reject) => {
      resolvers = { resolve, reject };
    });
    return { promise, ...resolvers };
  };
  Object.assign(Promise, { withResolvers });
}

const counting = workflow({
  name: "counting",
  handlers: {
    run: async (context: WorkflowContext, steps: number) => {
      let count = 0;
      for (let i = 0; i < steps; i++) {
        count = await context.run(String(i), () => count + 1);
      }
      return count;
    },
  },
});

const handler = createEndpointHandler({ services: [counting], logger: () => {} });
createServer(handler).listen(Number(process.argv[2]), "127.0.0.1", () => console.log("ready"));

import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";

const hosts = fileURLToPath(new URL("../../infra/clouds/aws", import.meta.url));

/** Lambda's runtime ends the process on an unhandled rejection. Here one comes while an invocation is under way. */
const invocation = (delivery, event) => `
  const { lambdaHandler } = await import(${JSON.stringify(`${hosts}/lambda-`)} + "${delivery}.ts");
  const log = { error: (message, { error }) => console.log(message + ": " + error), warn() {} };
  const handler = lambdaHandler({ description: { name: "test", controllers: [] } }, { store: {}, log });
  process.on("unhandledRejection", () => process.exit(128));
  for (const turn of ["first", "second"]) {
    const answer = handler(${JSON.stringify(event)}, {});
    Promise.reject(new Error(turn));
    await Promise.all([answer, new Promise(setImmediate)]);
  }`;

test.for([
  ["sqs", { Records: [] }],
  ["relay", { rawPath: "/", headers: { host: "localhost" }, requestContext: { http: { method: "GET" } } }],
])("on Lambda, a promise that nothing awaits is logged once, and ends no %s invocation", ([delivery, event]) => {
  const args = ["--import", "tsx", "--input-type", "module", "--eval", invocation(delivery, event)];
  const { status, stdout, stderr } = spawnSync(process.execPath, args, { encoding: "utf8" });
  expect([status, stdout], stderr).toEqual([
    0,
    "a promise was not awaited: first\na promise was not awaited: second\n",
  ]);
});

import { once } from "node:events";
import { createServer } from "node:http";
import { defineController, Service } from "rouse";
import { expect, onTestFinished, test } from "vitest";
import { connect } from "../../shared/kube/connection.js";
import { listPages } from "../../shared/kube/list.js";
import { hostFunction } from "../../shared/pass/hosted.js";
import { runPass } from "../../shared/pass/run.js";
import { silentLog } from "../../shared/runtime/log.js";
import { Widget } from "../cluster/core/resources.js";
import { hintFor } from "./sqs-fixtures.js";

const { resource } = Widget;
const nested = (depth) => "[".repeat(depth) + "]".repeat(depth);

async function serverAnswering(answer) {
  const server = createServer((request, response) => response.end(answer(new URL(request.url, "http://localhost"))));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const connection = connect({ server: `http://127.0.0.1:${server.address().port}`, credentials: async () => ({}) });
  onTestFinished(() => (connection.close(), void server.close()));
  return connection;
}

test("a reply may nest as deep as the API server allows, and is refused beyond the limit", async () => {
  const connection = await serverAnswering(({ pathname }) => `{"spec":${nested(Number(pathname.split("/").at(-1)))}}`);
  const get = (depth) => connection.call({ verb: "get", resource, name: String(depth) });
  expect((await get(10_000)).code).toBe(200);
  expect(await get(10_100)).toMatchObject({ code: 0, body: { message: "the reply nests deeper than 10100 levels" } });
});

test("a page past the limits is listed in smaller ones, unless one object is past them", async () => {
  const bulk = { crowded: `[${"[],".repeat(1_000_000)}[]]`, deep: nested(20_000), small: "1" };
  let specs = ["small", "crowded", "crowded", "small"];
  const connection = await serverAnswering(({ searchParams }) => {
    const from = Number(searchParams.get("continue"));
    const to = from + Number(searchParams.get("limit"));
    const items = specs.slice(from, to).map((name) => `{"metadata":{"name":"${name}"},"spec":${bulk[name]}}`);
    return `{"metadata":{"resourceVersion":"7","continue":"${to < specs.length ? to : ""}"},"items":[${items}]}`;
  });
  const names = [];
  const list = () => listPages(connection, { resource }, ({ metadata }) => names.push(metadata.name), { limit: 8 });
  expect([await list(), names]).toEqual([{ resourceVersion: "7" }, specs]);
  specs = ["deep"];
  expect((await list()).failed.body.message).toContain("nests deeper");
});

test.for([
  ["is longer than 16777216 bytes", () => `"${"x".repeat(16 * 1024 * 1024)}"`],
  ["nests deeper than 10100 levels", () => nested(20_000)],
])("a pass fails, and says so, when a Service's reply %s", async ([cause, body]) => {
  const hint = hintFor("w");
  const primary = { metadata: { name: "w", namespace: "default", uid: hint.uid, resourceVersion: "1" }, spec: {} };
  const transport = await serverAnswering(({ pathname }) =>
    /proxy/.test(pathname) ? body() : JSON.stringify(primary),
  );
  const controller = defineController({
    name: "widget",
    for: Widget,
    services: [Service],
    reconcile: async (_widget, ctx) => void (await ctx.service("s", { port: 80, path: "/" })).json(),
  });
  const fn = hostFunction("test", controller, "epoch");
  const { receipt } = await runPass(fn, hint, { transport, settings: {}, log: silentLog });
  expect(receipt.error).toContain(cause);
});

test("a pass can read an object that nests as deep as the API server allows", async () => {
  const hint = hintFor("w");
  const metadata = JSON.stringify({ name: "w", namespace: "default", uid: hint.uid, resourceVersion: "1" });
  const transport = await serverAnswering(() => `{"metadata":${metadata},"spec":{},"extra":${nested(9990)}}`);
  let depth = 0;
  const controller = defineController({
    name: "widget",
    for: Widget,
    reads: [Widget],
    async reconcile(_widget, ctx) {
      for (let { extra } = await ctx.get(Widget, "w"); extra; [extra] = extra) depth++;
    },
  });
  const fn = hostFunction("test", controller, "epoch");
  const { receipt } = await runPass(fn, hint, { transport, settings: {}, log: silentLog });
  expect([receipt.error, depth]).toEqual([undefined, 9990]);
});

import { Hono } from "hono";
import { relayApp } from "../../shared/delivery/relay/receive.js";
import type { HostedFunction } from "../../shared/pass/hosted.js";
import type { Registry } from "../../shared/registry/registry.js";
import { listen, type RelayServer } from "../../shared/runtime/http-server.js";
import type { Log } from "../../shared/runtime/log.js";
import { messageOf } from "../../shared/runtime/text.js";

/** Answers signed relay requests for each function at `/<function>`. */
export async function serveFunctions(
  hosted: readonly HostedFunction[],
  { findKey, settingsOf }: Pick<Registry, "findKey" | "settingsOf">,
  { host, port }: { host: string; port: number },
  log: Log,
): Promise<RelayServer> {
  const paths = hosted.map(({ description }) => `/${description.name}`).join(", ");
  const app = new Hono().get("/healthz", (c) => c.text("ok\n"));
  for (const fn of hosted) {
    const { name } = fn.description;
    app.route(`/${name}`, relayApp(fn, { findKey, settings: settingsOf(name), log }));
  }
  app.notFound((c) => c.json({ v: 1, error: `no function is served at this path; there are ${paths}` }, 404));
  const server = await listen(app, { host, port }).catch((error: unknown) => {
    throw new Error(`cannot listen on ${host}, port ${port}: ${messageOf(error)}`, { cause: error });
  });
  log.info("serving", { url: server.url, functions: paths });
  return server;
}

import { Deployment } from "rouse";
import { conditionOf, recordPass, replayPass } from "rouse/testing";
import { expect, test } from "vitest";
import database, { Database } from "../../../docs/examples/functions/database/index.js";
import dnsRecord, { DnsRecord } from "../../../docs/examples/functions/dns-record/index.js";
import website, { Website } from "../../../docs/examples/starter/functions/website/index.js";
import { harnessFor } from "../../support/scenarios.js";
import { startProvider } from "./dns-provider.js";

test.concurrent("a replay ends with the status that the real pass stored", async (context) => {
  const rouse = await harnessFor(context, { controllers: website, start: false });
  await rouse.create(Website, { metadata: { name: "hello" }, spec: { image: "nginx:1.29" } });
  const saved = JSON.stringify(await recordPass(rouse, website, "hello"));

  const pass = await replayPass(website, JSON.parse(saved));
  expect(conditionOf(pass, "Available")?.status).toBe("False");
  expect(pass.writes).toMatchObject([{ verb: "apply", name: "hello", body: { spec: { replicas: 1 } } }]);
  expect(pass.unused).toEqual([]);

  expect(pass.status).toEqual((await rouse.get(Website, "hello")).status);
  expect((await rouse.get(Deployment, "hello")).spec.replicas).toBe(1);
});

test.concurrent("a replay draws the same random bytes, and finds calls that were made together", async (context) => {
  const rouse = await harnessFor(context, { controllers: database, installCrds: false, start: false });
  await rouse.create(Database, { metadata: { name: "shop" }, spec: { migrationImage: "schema:1" } });
  const pass = await replayPass(database, await recordPass(rouse, database, "shop"));
  expect(pass.writes.map(({ body }) => body.kind).sort()).toEqual(["Secret", "Service", "StatefulSet"]);
  expect(pass.unused).toEqual([]);
});

test.concurrent("a replay relives a step's failure without running it, and no setting is recorded", async (context) => {
  const provider = Object.assign(await startProvider(context), { refusal: 429 });
  const { settings } = provider;
  const rouse = await harnessFor(context, { controllers: dnsRecord, settings, installCrds: false, start: false });
  await rouse.create(DnsRecord, { metadata: { name: "www" }, spec: { hostname: "example.com", address: "192.0.2.1" } });
  rouse.clock.advance(3_600_000);
  const moved = rouse.clock.now();
  const transcript = await recordPass(rouse, dnsRecord, "www");
  expect(Date.parse(transcript.now)).toBeGreaterThanOrEqual(moved);
  expect(JSON.stringify(transcript)).not.toContain(settings.DNS_API_TOKEN);
  expect(await replayPass(dnsRecord, transcript, { settings })).toMatchObject({
    steps: ["look up"],
    wakeInMs: 600_000,
    events: [{ type: "Warning", reason: "RateLimited" }],
  });
  expect(provider.requests).toBe(1);
});

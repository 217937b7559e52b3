import { conditionOf } from "rouse/testing";
import { expect, test } from "vitest";
import controllers, { DnsRecord } from "../../../docs/examples/functions/dns-record/index.js";
import { DELIVERIES, harnessFor } from "../../support/scenarios.js";
import { startProvider } from "./dns-provider.js";

test.concurrent.for(DELIVERIES)(
  "a DnsRecord is published, waits out a rate limit, and is withdrawn before it goes, on %s",
  async (delivery, context) => {
    const provider = await startProvider(context);
    const rouse = await harnessFor(context, { controllers, delivery, installCrds: false, settings: provider.settings });
    const untilReason = (reason) =>
      rouse.until(DnsRecord, "www", (record) => conditionOf(record, "Reconciled")?.reason === reason);
    const published = () => [...provider.records.values()];
    const spec = { hostname: "www.example.com", address: "192.0.2.1" };

    await rouse.create(DnsRecord, { metadata: { name: "www" }, spec });
    await untilReason("Reconciled");
    expect(published()).toEqual([{ ...spec, ttl: 300 }]);
    await rouse.settle();
    const before = { ...provider };
    await rouse.advance(2 * 60 * 60_000);
    expect([provider.requests > before.requests, provider.writes]).toEqual([true, before.writes]);

    provider.refusal = 429;
    await rouse.patch(DnsRecord, "www", { spec: { address: "192.0.2.2" } });
    await untilReason("RateLimited");
    await rouse.settle();
    provider.refusal = undefined;
    const asked = provider.requests;
    await rouse.advance(300_000);
    expect(provider.requests).toBe(asked);
    await rouse.advance(300_000);
    expect(published()).toMatchObject([{ address: "192.0.2.2" }]);

    provider.refusal = 503;
    await rouse.delete(DnsRecord, "www");
    const stuck = await untilReason("ProviderError");
    expect(JSON.stringify([stuck, rouse.logs])).not.toContain(provider.settings.DNS_API_TOKEN);
    provider.refusal = undefined;
    await rouse.untilGone(DnsRecord, "www");
    expect(published()).toEqual([]);
  },
);

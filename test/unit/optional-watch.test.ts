import { eventually } from "rouse/testing";
import { expect, test } from "vitest";
import { DEFAULT_TUNING } from "../../infra/forwarder/tuning.js";
import { Feeds } from "../../infra/forwarder/watch.js";
import { RECEIPTS } from "../../shared/protocol/receipt-homes.js";
import { systemClock } from "../../shared/runtime/clock.js";
import { silentLog } from "../../shared/runtime/log.js";

test("one of Rouse's own kinds is in use again once its watch, forbidden for a while, is heard from", async ({
  onTestFinished,
}) => {
  const stopping = new AbortController();
  onTestFinished(() => stopping.abort());
  let forbidden = true;
  const connection = {
    call: async () => ({ code: 200, body: { metadata: { resourceVersion: "1" }, items: [] } }),
    async watch(_request, onEvent) {
      if (forbidden) return { code: 403, body: { message: "forbidden" } };
      onEvent({ type: "BOOKMARK", object: { metadata: { resourceVersion: "2" } } });
      return new Promise(() => {});
    },
  };
  const runtime = {
    connection,
    clock: systemClock,
    random: Math.random,
    log: silentLog,
    tuning: DEFAULT_TUNING,
    counters: {},
    signal: stopping.signal,
  };
  const feed = new Feeds(runtime).subscribeOptional({ resource: RECEIPTS, namespace: "install" }, { keys: () => [] });
  void feed.run();
  await feed.synced;
  await eventually("the refusal", () => !feed.available);
  forbidden = false;
  expect(await eventually("the kind to be in use", () => feed.available)).toBe(true);
});

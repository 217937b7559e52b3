import { ConfigMap } from "rouse";
import { expect, test } from "vitest";
import { Gate } from "../../shared/delivery/relay/gate.js";
import { checkInRequest, playRounds } from "../../shared/delivery/relay/rounds.js";
import { Lines, pack, unpack } from "../../shared/delivery/relay/wire.js";
import { checkInHint } from "../../shared/protocol/check-in.js";
import { silentLog } from "../../shared/runtime/log.js";
import { widgetController } from "../cluster/core/widget.js";
import { START } from "../support/relay.js";

/** The first release runs no controller code for a request that has rounds, unless it names its own epoch. */
const runsOnFirstRelease = ([head, , ...rounds]) => rounds.length === 0 || head.epoch !== undefined;

test("a function that would not confirm the watch's copy of a primary is never made to run on one", async () => {
  const runs = [];
  const send = async (body) => (runs.push(runsOnFirstRelease(unpack(body))), { v: 1, next: "epoch" });
  for (const fromWatch of [true, undefined]) {
    const options = { start: { ...START, fromWatch }, send, working: new AbortController().signal, msLeft: () => 1000 };
    expect((await playRounds(options)).next).toBe("restart");
  }
  expect(runs).toEqual([false, true]);
});

test("a function that knows no check-ins runs no controller for one", () => {
  const request = checkInRequest(checkInHint({ id: "a", cluster: "edge", controller: "widget" }));
  expect(runsOnFirstRelease(unpack(request))).toBe(false);
});

test("a prefetched object outside the declared labels is shown only in outline", () => {
  const { description } = widgetController({ owns: [ConfigMap.labelled({ team: "a" })], reconcile() {} });
  const call = { verb: "get", resource: ConfigMap.resource, namespace: "home", name: "theirs" };
  const body = { metadata: { name: "theirs", namespace: "home", uid: "x" }, data: { secret: "value" } };
  const gate = new Gate(description, START.primary, {}, silentLog);
  const { prefetched } = gate.brief({ ...START, prefetched: [{ call, reply: { code: 200, body } }] });
  expect(prefetched[0].reply.body).toEqual({ metadata: body.metadata });
});

test("rounds that are alike are compressed together, and read back as the same lines", () => {
  const rounds = Array.from({ length: 300 }, (_, index) => ({ ...START, index }));
  const { members } = rounds.reduce((lines, round) => lines.with(JSON.stringify(round)), new Lines());
  const body = Buffer.concat(members.map(({ bytes }) => bytes));
  expect(members.length).toBeGreaterThan(1);
  expect(unpack(body)).toEqual(rounds);
  expect(body.length).toBeLessThan((rounds.length * pack(JSON.stringify(rounds[0])).bytes.length) / 10);
});

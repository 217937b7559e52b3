import { Event, Secret } from "rouse";
import { expect, test } from "vitest";
import { eventually } from "../../infra/testing/eventually.js";
import { unpack } from "../../shared/delivery/relay/wire.js";
import { receiptOf } from "../../shared/protocol/receipt-homes.js";
import { runCli } from "../support/cli.js";
import { DELIVERIES, useLab } from "./lab.js";
import { Tile } from "./project/resources.js";
import { startSite } from "./site.js";

const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";

const lab = useLab();

/** As `kubectl apply` leaves a Secret that was written with `stringData`. */
const planted = (word) => ({
  metadata: {
    name: "source",
    annotations: { [LAST_APPLIED]: JSON.stringify({ stringData: { key: `planted-note-${word}` } }) },
  },
  data: { key: btoa(`planted-data-${word}`) },
});

/** Both values begin alike: as text, in base64, and as Go prints bytes. */
const PLANTED = new RegExp(["planted", btoa("plante"), "0x70, 0x6c, 0x61, 0x6e", "112 108 97 110"].join("|"));

/** The forwarder is frozen and the Secret changed, so that each command has a change to tell of. */
async function printedByCommands(context, { client, forwarder, folder }) {
  (await forwarder.up()).signal("SIGSTOP");
  await client.apply(Secret, planted("three"));
  const flags = ["--built", lab.built, "--kubeconfig", lab.sandbox.kubeconfig, "-n", client.namespace];
  const commands = [["why", "tile/copy"], ["why", "tile/invalid"], ["status"], ["plan"]];
  const printed = {};
  for (const args of commands.flatMap((words) => [words, [...words, "-o", "json"]])) {
    const { stdout, stderr } = await runCli(context, [...args, ...flags], { cwd: folder });
    expect(stdout, `rouse ${args.join(" ")}: ${stderr}`).toMatch(/copy|invalid/);
    printed[`rouse ${args.join(" ")}`] = stdout + stderr;
  }
  expect(printed["rouse plan"]).toContain("Secret");
  return printed;
}

test.concurrent.for(DELIVERIES)("a planted Secret value shows nowhere on %s", async (delivery, context) => {
  const site = await startSite(context, lab, delivery);
  const { client, faults } = site;
  const copied = (word) => client.until(Secret, "copy", ({ data }) => data.key === planted(word).data.key);
  const failed = (name) => client.until(Tile, name, (tile) => receiptOf(tile, "tile").error.includes("secrets"));

  // Copied; refused by the API server, as the type needs other keys; and refused by Rouse, as the name is taken.
  await client.apply(Secret, planted("one"));
  const types = { copy: "Opaque", invalid: "kubernetes.io/dockerconfigjson", source: "Opaque" };
  for (const [name, value] of Object.entries(types)) {
    await client.create(Tile, { metadata: { name }, spec: { value, secret: "source" } });
  }
  // This is the refusal in which the API server quotes the value.
  const spec = { value: "Opaque", secret: "source", trap: "mistypes" };
  await client.create(Tile, { metadata: { name: "mistyped" }, spec });
  await Promise.all([
    copied("one"),
    failed("invalid"),
    failed("mistyped"),
    client.until(Tile, "source", (tile) => receiptOf(tile, "tile").error),
  ]);

  // A parser's own error would quote what it was given.
  faults.arm("secrets reply not JSON", 2);
  faults.arm("secrets watch not JSON");
  await client.apply(Secret, planted("two"));
  await eventually(
    "the garbling",
    () => faults.struck["secrets reply not JSON"] === 2 && faults.struck["secrets watch not JSON"],
  );
  await copied("two");

  const metrics = await site.metrics();
  // What the commands print does not depend on the delivery.
  const printed = delivery === "local" ? await printedByCommands(context, site) : {};
  const hints = site.sent.map((sent) => (delivery === "relay" ? unpack(sent)[1].hint : JSON.parse(sent)));
  const places = {
    ...printed,
    metrics,
    hints: JSON.stringify(hints),
    "receipts and status": JSON.stringify((await client.list(Tile)).map((tile) => [tile, tile.status?.receipts])),
    events: JSON.stringify(await client.list(Event)),
    logs: site.pods.map((pod) => pod.output()).join(""),
  };
  expect(JSON.stringify(await client.get(Secret, "copy"))).toMatch(PLANTED);
  expect(hints.length > 0).toBe(delivery !== "local");
  expect(places.events).toContain("the Secret was rejected");
  expect(places.logs).toContain('"level":"debug"');
  expect(places.metrics).toContain("rouse_hints_total");
  for (const [place, text] of Object.entries(places)) context.expect.soft(text, place).not.toMatch(PLANTED);
});

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { findFunctions } from "../../infra/build/sources.js";
import { hookLinesFor } from "../../infra/cli/forward-inputs.js";
import { writeArtifacts } from "../../infra/clouds/aws/artifacts.js";
import { formatRelayKey } from "../../shared/delivery/relay/key.js";
import { hostFunction } from "../../shared/pass/hosted.js";
import { silentLog } from "../../shared/runtime/log.js";
import { mirror, widgetController } from "../cluster/core/widget.js";
import { runCli, tempFolder } from "../support/cli.js";
import { KEY } from "../support/relay.js";

const plain = hostFunction("plain", mirror, "one").description;
const strict = hostFunction("strict", widgetController({ reconcile() {}, validate() {} }), "one").description;

test.each([
  [{}, /^a queue cannot carry the hooks of strict: pass --hook-url, .*, and --relay-key-file, /],
  [{ hookUrl: ["https://example.com"] }, /: pass --relay-key-file, with a key from "rouse key new"$/],
  [{ relayKeyFile: "relay.key" }, /: pass --hook-url, [^,]*$/],
])("a forwarder on sqs with %j names what it lacks for hooks", async (flags, message) => {
  await expect(hookLinesFor(flags, [plain, strict], silentLog)).rejects.toThrow(message);
});

test("only a function that has hooks needs a line for them", async (context) => {
  expect((await hookLinesFor({}, [plain], silentLog))(plain, {})).toBeUndefined();
  const relayKeyFile = join(tempFolder(context), "relay.key");
  writeFileSync(relayKeyFile, formatRelayKey(KEY));
  const lineOf = await hookLinesFor({ hookUrl: ["http://127.0.0.1:1/"], relayKeyFile }, [plain, strict], silentLog);
  expect([lineOf(plain, {}), lineOf(strict, {})]).toEqual([undefined, expect.any(Function)]);
});

test.for([
  [["sqs"], [expect.stringMatching(/^amalthea has hooks, .* add it to the param relay$/)]],
  [["sqs", "relay"], []],
])(
  "packaging a function with hooks for %j warns if nothing could call them",
  async ([deliveries, expected], context) => {
    const [source] = findFunctions(["amalthea"]);
    const warnings = [];
    const units = deliveries.map((delivery) => ({ key: delivery, source, delivery }));
    await writeArtifacts(units, tempFolder(context), (message) => warnings.push(message));
    expect(warnings).toEqual(expected);
  },
);

test.concurrent.for([
  [["--hook-port", "0"], "--hook-port needs --registry or --relay-key-file"],
  [["--relay-key-file", "a"], "--relay-key-file has no use without --hook-port"],
  [["--hook-port", "0", "--relay-key-file", "a", "--registry", "b"], "leave out --relay-key-file"],
])("rouse worker refuses %j", async ([flags, message], context) => {
  const result = await runCli(context, ["worker", "--queue-url", "http://127.0.0.1:1/a.fifo", ...flags]);
  context.expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
});

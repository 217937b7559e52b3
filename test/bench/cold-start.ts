import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { unzipSync } from "fflate";
import { findFunctions } from "../../infra/build/sources.js";
import { artifactPath, writeArtifacts } from "../../infra/clouds/aws/artifacts.js";
import { condaEnvironment } from "../../infra/sandbox/index.js";
import { BUNDLED } from "./lab.js";
import { run } from "./processes.js";

/** Loads the bundle, hands it one hint, and exits when the API server has answered its first call. */
const INVOKE = `
  import { subscribe } from "node:diagnostics_channel";
  subscribe("http.client.response.finish", ({ request }) => request.path.startsWith("/apis/") && process.exit(0));
  const { handler } = await import(process.argv[2]);
  await handler({ Records: [{ messageId: "1", body: process.argv[3], attributes: {} }] }, { getRemainingTimeInMillis: () => 30000 });
  process.exit(1);`;

async function parameterStore({ server, caData, adminToken }) {
  const Value = JSON.stringify({
    v: 1,
    server,
    ca: caData,
    auth: { type: "token", token: adminToken },
    senders: ["*"],
  });
  const store = createServer(async (request, response) => {
    const { Name } = JSON.parse(await text(request));
    response.end(JSON.stringify(Name ? { Parameter: { Name, Value } } : { Parameters: [] }));
  }).listen(0, "127.0.0.1");
  await once(store, "listening");
  return store;
}

/** The table of the author's lines is the end of a bundle. See infra/build/line-table.ts. */
function splitAtTable(bundle) {
  const code = readFileSync(bundle, "utf8");
  const at = code.lastIndexOf("function __rouseLines(");
  if (at < 0) throw new Error(`${bundle} has no table of lines`);
  return { code: code.slice(0, at), tableLength: code.length - at };
}

/** The function with the largest table, with it and without. The difference is small, so it takes more starts. */
async function measureLineTable(lab, commands, starts, time, record) {
  const [{ command, code }] = commands
    .map((each) => ({ command: each, ...splitAtTable(each[1]) }))
    .toSorted((a, b) => b.tableLength - a.tableLength);
  const turns = Object.entries({ "no table": command.with(1, lab.file("no-table.mjs", code)), table: command });
  for (let i = 0; i < 3 * starts; i++)
    for (const [who, args] of i % 2 ? turns.toReversed() : turns) record(who, "lineTableMs", await time(args));
}

/** The whole process of each packaged function, in turns with `node -e 0`: on this Node, and on Lambda's. */
export async function measureColdStart(lab, { starts }, record) {
  const units = findFunctions(BUNDLED).map((source) => ({ source, delivery: "sqs", key: source.name }));
  await writeArtifacts(units, lab.folder);
  const store = await parameterStore(lab.sandbox);
  const env = {
    ...lab.sqs.env,
    AWS_ENDPOINT_URL: `http://127.0.0.1:${store.address().port}`,
    ROUSE_REGISTRY: "ssm:/bench",
  };
  const time = async (node, args) => {
    const started = performance.now();
    await run(node, args, { env });
    return performance.now() - started;
  };
  const invoke = lab.file("invoke.mjs", INVOKE);
  const commands = units.map((unit) => {
    const bundle = lab.file(
      `${unit.key}.mjs`,
      unzipSync(readFileSync(join(lab.folder, artifactPath(unit))))["index.mjs"],
    );
    const [{ name: controller }] = JSON.parse(
      readFileSync(join(lab.built, unit.key, "description.json"), "utf8"),
    ).controllers;
    const hint = {
      v: 1,
      id: "cold",
      cluster: "default",
      controller,
      namespace: "default",
      name: "x",
      uid: "x",
      cause: "new",
    };
    return [invoke, bundle, JSON.stringify(hint)];
  });
  const node24 = join(await condaEnvironment("node24", ["nodejs=24"]), "node");
  for (const [measure, node] of Object.entries({ coldStartMs: process.execPath, coldStart24Ms: node24 })) {
    for (let i = 0; i < starts; i++) {
      record("node", measure, await time(node, ["-e", "0"]));
      for (const [index, command] of commands.entries()) record(units[index].key, measure, await time(node, command));
    }
  }
  await measureLineTable(lab, commands, starts, (args) => time(node24, args), record);
  store.close();
}

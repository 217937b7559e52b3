import { join } from "node:path";
import { inject } from "vitest";
import { runCli, tempFolder } from "../../support/cli.js";
import { recordInstall } from "../operate/scope.js";

/** Runs a command on the harness's install, from a folder that has no source, and parses what it prints. */
export async function operate(context, rouse, args, options) {
  const flags = ["--kubeconfig", inject("cluster").kubeconfig, "-o", "json"];
  const install = args[0] === "backup" ? ["--install-namespace", rouse.namespace] : [];
  const result = await runCli(context, [...args, ...flags, ...install], { cwd: tempFolder(context), ...options });
  return { ...result, ...JSON.parse(result.stdout || "{}") };
}

/** Settles, saves the harness's install, and gives the file's path. */
export async function backUp(context, rouse, controllers) {
  const file = join(tempFolder(context), "backup.json");
  await Promise.all([rouse.settle(), recordInstall(rouse, controllers)]);
  const { code, stdout, stderr } = await operate(context, rouse, ["backup", file]);
  if (code !== 0) throw new Error(`rouse backup ended with ${code}: ${stdout}${stderr}`);
  return file;
}

/** Deletes each `[kind, name, where]` in turn, and waits until it has gone. */
export async function lose(rouse, ...objects) {
  for (const [kind, name, where] of objects) {
    if (await rouse.find(kind, name, where)) await rouse.delete(kind, name, where).catch(() => {});
    await rouse.untilGone(kind, name, where);
  }
}

export const outcomes = ({ results }) =>
  Object.fromEntries(results.map(({ kind, name, outcome }) => [`${kind} ${name}`, outcome]));

export const jobsCreated = (rouse) =>
  rouse.writes.filter(({ verb, resource }) => verb === "create" && resource.plural === "jobs");

import { statSync } from "node:fs";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import type { Command } from "commander";
import type { KubeconfigOptions } from "../../../shared/kube/kubeconfig.js";
import { withExample, withKubeconfig } from "../options.js";

interface TypesFlags extends KubeconfigOptions {
  filename?: string[];
  apiVersion?: string;
  out?: string;
}

async function writeTypes(names: string[], flags: TypesFlags, command: Command): Promise<void> {
  const { filename, out } = flags;
  if (!filename && names.length === 0) command.error("error: name a CRD or a group in the cluster, or pass -f FILE");
  const { crdsInCluster, crdsInFiles } = await import("../types/find-crds.js");
  const { isReplaceable, moduleFor } = await import("../types/module.js");
  const crds = await (filename ? crdsInFiles(filename, names) : crdsInCluster(flags, names));
  const text = moduleFor(crds, flags.apiVersion?.split("/").at(-1));
  if (!out) return void process.stdout.write(text);
  const existing = statSync(out, { throwIfNoEntry: false });
  if (existing?.isDirectory()) throw new Error(`${out} is a folder; name a file with --out`);
  if (existing?.isFile() && !isReplaceable(await readFile(out, "utf8")))
    throw new Error(`${out} was not made by "rouse types"; remove it, or name another file with --out`);
  await mkdir(dirname(out), { recursive: true });
  await writeFile(out, text);
}

export function addTypesCommand(program: Command): void {
  const command = program
    .command("types")
    .summary("write typed kinds for another project's CRDs, from files or from a cluster")
    .description(
      "write typed kinds for another project's CRDs, from files or from a cluster. A controller can read or own such " +
        'a kind, or name it in "for"',
    )
    .argument("[names...]", "CRDs by full name or plural, or whole groups (with -f, default: all)")
    .option(
      "-f, --filename <path>",
      "read a file, a folder or - instead of the cluster; may be repeated",
      (path: string, earlier: string[] = []) => [...earlier, path],
    )
    .option("--api-version <version>", "such as v1beta1 (default: the stored version)")
    .option("--out <file>", "write here instead of to standard output; replaces only a file that it made")
    .action(writeTypes);
  withExample(
    withKubeconfig(command),
    "rouse types -f cert-manager.crds.yaml --out functions/website/cert-manager.ts",
    "rouse types certificates.cert-manager.io --context prod",
  );
}

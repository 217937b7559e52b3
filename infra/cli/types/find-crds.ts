import { ApiError, bodyOf } from "../../../shared/kube/errors.js";
import type { KubeconfigOptions } from "../../../shared/kube/kubeconfig.js";
import { listPages } from "../../../shared/kube/list.js";
import type { Call } from "../../../shared/kube/transport.js";
import { CRDS } from "../../install/crds.js";
import { connectOrExplain } from "../connect.js";
import { readManifests } from "../manifests.js";
import { crdName, parseCrd, type CrdSpec } from "./module.js";

/** Those of `available` that are named in full, by their plural or by their group. With no names, all. */
function choose(available: readonly string[], names: readonly string[], where: string): string[] {
  if (available.length === 0) throw new Error(`there is no CRD in ${where}`);
  if (names.length === 0) return [...available];
  return names.flatMap((name) => {
    const found = available.filter((each) => [each, ...each.split(/\.(.*)/, 2)].includes(name.toLowerCase()));
    if (found.length > 0) return found;
    const some = `${available.slice(0, 10).join(", ")}${available.length > 10 ? ` and ${available.length - 10} more` : ""}`;
    throw new Error(`there is no CRD or group ${JSON.stringify(name)} in ${where}, only ${some}`);
  });
}

/** Other objects are passed over, so that a project's whole install manifest will do. */
export async function crdsInFiles(paths: string[], names: readonly string[]): Promise<CrdSpec[]> {
  const crds = (await readManifests(paths))
    .filter(({ object }) => object.kind === "CustomResourceDefinition")
    .map(({ file, object }) => parseCrd(object, file));
  const chosen = choose(
    crds.map(crdName),
    names,
    paths.map((path) => (path === "-" ? "standard input" : path)).join(", "),
  );
  return crds.filter((crd) => chosen.includes(crdName(crd)));
}

export async function crdsInCluster(options: KubeconfigOptions, names: readonly string[]): Promise<CrdSpec[]> {
  const { connection } = await connectOrExplain(options);
  try {
    const available: string[] = [];
    const selection = { resource: CRDS, metadataOnly: true };
    const listed = await listPages(connection, selection, ({ metadata }) => available.push(metadata.name));
    if ("failed" in listed) throw new ApiError({ verb: "list", ...selection }, listed.failed);
    const crds: CrdSpec[] = [];
    for (const name of choose(available, names, connection.server)) {
      const call: Call = { verb: "get", resource: CRDS, name };
      crds.push(parseCrd(bodyOf(call, await connection.call(call)), name));
    }
    return crds;
  } finally {
    connection.close();
  }
}

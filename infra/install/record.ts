import * as z from "zod/mini";
import { ApiError, bodyOf, isAbsent } from "../../shared/kube/errors.js";
import { listPages } from "../../shared/kube/list.js";
import type { Call, Transport } from "../../shared/kube/transport.js";
import { parseDescription, type FunctionDescription } from "../../shared/protocol/description.js";
import { messageOf } from "../../shared/runtime/text.js";
import { DELIVERIES, INSTALL } from "./names.js";

const CONFIG_MAPS = { group: "", version: "v1", plural: "configmaps" };
const SUMMARY_KEY = "install.json";
const DESCRIPTION_SUFFIX = ".description.json";

const summarySchema = z.object({
  cluster: z.string(),
  delivery: z.enum(DELIVERIES),
  served: z.array(z.string()),
  admission: z.optional(z.boolean()),
});

/** What an install's ConfigMap says of it. `served` is empty when every namespace is. */
export interface InstallRecord extends z.infer<typeof summarySchema> {
  descriptions: readonly FunctionDescription[];
}

export const descriptionKey = ({ name }: FunctionDescription): string => name + DESCRIPTION_SUFFIX;

export function recordData({
  cluster,
  delivery,
  served,
  admission,
  descriptions,
}: InstallRecord): Record<string, string> {
  const text = (value: object): string => `${JSON.stringify(value, undefined, 2)}\n`;
  return {
    [SUMMARY_KEY]: text({ cluster, delivery, served, admission }),
    ...Object.fromEntries(descriptions.map((description) => [descriptionKey(description), text(description)])),
  };
}

function parseRecord(namespace: string, { data = {} }: { data?: Record<string, string> }): InstallRecord {
  try {
    const summary = summarySchema.safeParse(JSON.parse(data[SUMMARY_KEY] ?? "{}")).data;
    if (!summary) throw new Error(`${SUMMARY_KEY} is missing or incomplete`);
    const texts = Object.entries(data).filter(([key]) => key.endsWith(DESCRIPTION_SUFFIX));
    return { ...summary, descriptions: texts.map(([, text]) => parseDescription(JSON.parse(text))) };
  } catch (cause) {
    const where = `${namespace}/${INSTALL.configMap}`;
    throw new Error(`cannot read the ConfigMap ${where}: ${messageOf(cause)}; apply "rouse render" again`, { cause });
  }
}

/** `undefined` when Rouse is not installed in `namespace`. */
export async function readInstall(transport: Transport, namespace: string): Promise<InstallRecord | undefined> {
  const call: Call = { verb: "get", resource: CONFIG_MAPS, namespace, name: INSTALL.configMap };
  const reply = await transport.call(call);
  return isAbsent(reply) ? undefined : parseRecord(namespace, bodyOf(call, reply));
}

export type PlacedInstall = InstallRecord & { namespace: string };

/** Every install in the cluster, or `undefined` if this account may not look in every namespace. */
export async function readInstalls(transport: Transport): Promise<PlacedInstall[] | undefined> {
  const installs: PlacedInstall[] = [];
  const selection = { resource: CONFIG_MAPS, fieldSelector: `metadata.name=${INSTALL.configMap}` };
  const listed = await listPages(transport, selection, (object) => {
    const { namespace = "" } = object.metadata;
    try {
      installs.push({ ...parseRecord(namespace, Object(object)), namespace });
    } catch {
      // Whoever has a namespace can make a ConfigMap of this name, and that must not stop a command about another.
    }
  });
  if (!("failed" in listed)) return installs;
  if (listed.failed.code === 403) return undefined;
  throw new ApiError({ verb: "list", ...selection }, listed.failed);
}

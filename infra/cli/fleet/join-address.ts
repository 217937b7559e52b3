// Remembers how a member reaches the hub, so that a repeated join does not send it to another address.
// The record is in the member's namespace on the hub, because whoever may write there controls the member anyway. On the
// Member, it would let anyone who may edit labels choose the server that gets the next credential.
import { isDeepStrictEqual } from "node:util";
import { hubNamespaceOf } from "../../../shared/fleet/names.js";
import { ConfigMap } from "../../../shared/kube/builtin-kinds.js";
import { bodyOf, causeOf, isAbsent } from "../../../shared/kube/errors.js";
import { succeeded, type Call, type Transport } from "../../../shared/kube/transport.js";
import { printable } from "../../../shared/runtime/log.js";
import { UsageError } from "../usage.js";
import { advise } from "../with-registry.js";
import { readAuthorities, type AddressChoices, type AddressFlags } from "./join-credential.js";

const RECORD = "rouse-hub-address";
const FLAGS = ["hub-url", "hub-ca", "hub-server-name"] as const;

const isAddressFlag = (name: string): boolean => FLAGS.some((flag) => flag === name);

/** Parts the names of `--forget` into those that concern the address, and those that concern the install. */
export function partForgotten(forget: readonly string[] = []): { address: string[]; install: string[] } {
  const names = forget.map((name) => name.replace(/^--/, ""));
  return { address: names.filter(isAddressFlag), install: names.filter((name) => !isAddressFlag(name)) };
}

async function givenIn({ hubUrl, hubCa, hubServerName }: AddressFlags): Promise<AddressChoices> {
  const ca = hubCa === "system" ? hubCa : hubCa && (await readAuthorities(hubCa));
  return { "hub-url": hubUrl, "hub-ca": ca, "hub-server-name": hubServerName };
}

/** Joins the given flags with the recorded ones. Call `save` once the member's namespace exists. */
export async function recallAddress(
  hub: Transport,
  { name, isNew, forgotten }: { name: string; isNew: boolean; forgotten: readonly string[] },
  flags: AddressFlags,
): Promise<{ choices: AddressChoices; save: () => Promise<void> }> {
  const target = { resource: ConfigMap.resource, namespace: hubNamespaceOf(name), name: RECORD };
  async function read(): Promise<AddressChoices> {
    const call: Call = { verb: "get", ...target };
    const reply = await hub.call(call);
    if (reply.code === 403) advise(`Warning: the address of an earlier join was not read: ${causeOf(reply)}`);
    return reply.code === 403 || isAbsent(reply) ? {} : (bodyOf<{ data?: AddressChoices }>(call, reply).data ?? {});
  }
  const given = await givenIn(flags);
  const both = FLAGS.find((flag) => given[flag] && forgotten.includes(flag));
  if (both) throw new UsageError(`--${both} is both given and forgotten; leave out one of them`);
  const recorded = isNew ? {} : await read();
  const kept = FLAGS.filter((flag) => recorded[flag] && !given[flag] && !forgotten.includes(flag));
  const choices: AddressChoices = {};
  for (const flag of FLAGS) {
    const value = kept.includes(flag) ? recorded[flag] : given[flag];
    if (value) choices[flag] = value;
  }
  if (kept.length > 0) {
    const words = kept.map((flag) => (flag === "hub-ca" ? "--hub-ca" : `--${flag} ${recorded[flag]}`));
    advise(`From an earlier join, until you pass --forget with a flag's name: ${printable(words.join(", "))}`);
  }

  async function save(): Promise<void> {
    // A new Member may have taken over the namespace of an earlier one, whose record must go.
    const isUnchanged = isDeepStrictEqual(choices, recorded);
    if (isUnchanged && !isNew) return;
    const body = ConfigMap.of({ metadata: { name: RECORD }, data: choices });
    const reply = await hub.call(
      Object.keys(choices).length > 0
        ? { verb: "apply", ...target, body, manager: "rouse-join" }
        : { verb: "delete", ...target },
    );
    if (!succeeded(reply) && !isUnchanged)
      advise(`Warning: the hub's address was not recorded, so give the same flags next time: ${causeOf(reply)}`);
  }
  return { choices, save };
}

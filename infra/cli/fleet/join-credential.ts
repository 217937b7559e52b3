// A member's kubeconfig for the hub: where the hub is, a token, and the file that holds them.
import { randomUUID, X509Certificate } from "node:crypto";
import { constants } from "node:fs";
import { access, readFile, rename, rm, stat, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { hubNamespaceOf, MEMBER_OBJECT } from "../../../shared/fleet/names.js";
import { Secret, ServiceAccount } from "../../../shared/kube/builtin-kinds.js";
import type { Access } from "../../../shared/kube/connection.js";
import { bodyOf } from "../../../shared/kube/errors.js";
import { chooseContext, contextsIn } from "../../../shared/kube/kubeconfig-files.js";
import type { KubeObject } from "../../../shared/kube/object.js";
import type { Call, Transport } from "../../../shared/kube/transport.js";
import { pause, systemClock } from "../../../shared/runtime/clock.js";
import { decodeText } from "../../../shared/runtime/decode-text.js";
import { messageOf } from "../../../shared/runtime/text.js";
import { toYaml } from "../../install/yaml.js";

const DAY_SECONDS = 24 * 60 * 60;
const WANTED_DAYS = 90;
/** A member that is cut off for longer than its token lasts has to be joined again by hand. */
const LEAST_DAYS = 30;
const LASTING_TOKEN = "rouse-member-token";
const FILLED_WITHIN_MS = 30_000;

export interface AddressFlags {
  hubUrl?: string;
  hubCa?: string;
  hubServerName?: string;
}

/** The same flags by their names, with the certificates themselves in place of the path of `hub-ca`. */
export type AddressChoices = Partial<Record<"hub-url" | "hub-ca" | "hub-server-name", string>>;

export interface HubAddress {
  server: string;
  /** PEM. Left out, the member trusts the public authorities. */
  ca?: string;
  serverName?: string;
}

/** Only the certificates are taken, so that a key in the same file does not travel to a member. */
function certificatesIn(pem: string): string {
  const blocks = pem.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  if (blocks.length === 0) throw new Error("it holds no PEM certificate");
  return blocks.map((block) => new X509Certificate(block).toString()).join("");
}

export async function readAuthorities(path: string): Promise<string> {
  try {
    return certificatesIn(decodeText(await readFile(path)));
  } catch (cause) {
    throw new Error(`cannot use --hub-ca ${path}: ${messageOf(cause)}`, { cause });
  }
}

/** How the member reaches the hub: as the operator does, but for what the flags say. */
export async function hubAddress(operator: Access, choices: AddressChoices): Promise<HubAddress> {
  const { "hub-url": url, "hub-ca": ca, "hub-server-name": name } = choices;
  const { tls } = await operator.credentials(false);
  const server = url ?? operator.server;
  if (!/^https:/i.test(server)) throw new Error(`a member sends no credential to ${server}; pass an https --hub-url`);
  const serverName = name ?? (url ? undefined : tls?.servername);
  if (ca === "system") return { server, serverName };
  if (ca) return { server, serverName, ca };
  if (!tls?.rejectUnauthorized && !tls?.ca) {
    throw new Error(
      'your kubeconfig does not check the hub\'s certificate, but a member must; pass --hub-ca FILE, or "--hub-ca system"',
    );
  }
  return { server, serverName, ca: tls.ca ? certificatesIn(String(tls.ca)) : undefined };
}

/** Kubernetes fills the Secret in, and deletes it with the ServiceAccount. */
async function lastingToken(hub: Transport, namespace: string): Promise<string> {
  const read: Call = { verb: "get", resource: ServiceAccount.resource, namespace, name: MEMBER_OBJECT };
  const { uid = "" } = bodyOf<KubeObject>(read, await hub.call(read)).metadata;
  // With the uid in its name, it cannot be taken for the revoked token of a member that has been rebuilt.
  const target = { resource: Secret.resource, namespace, name: `${LASTING_TOKEN}-${uid.slice(0, 8)}` };
  const annotations = { "kubernetes.io/service-account.name": MEMBER_OBJECT, "kubernetes.io/service-account.uid": uid };
  const body = { metadata: { name: target.name, annotations }, type: "kubernetes.io/service-account-token" };
  const create: Call = { verb: "create", ...target, body };
  const created = await hub.call(create);
  if (created.code !== 409) bodyOf(create, created);
  const get: Call = { verb: "get", ...target };
  for (const ends = Date.now() + FILLED_WITHIN_MS; Date.now() < ends; await pause(systemClock, 200)) {
    const token = bodyOf<{ data?: { token?: string } }>(get, await hub.call(get)).data?.token;
    if (token) return atob(token);
  }
  throw new Error(`the hub has put no token into the Secret ${namespace}/${target.name}; see its controller manager`);
}

/** A token for the member's account, and a sentence on how long it lasts. */
export async function issueToken(hub: Transport, member: string): Promise<{ token: string; note: string }> {
  const namespace = hubNamespaceOf(member);
  const call: Call = {
    verb: "create",
    resource: ServiceAccount.resource,
    subresource: "token",
    namespace,
    name: MEMBER_OBJECT,
    body: { spec: { expirationSeconds: WANTED_DAYS * DAY_SECONDS } },
  };
  const { status } = bodyOf<{ status: { token: string; expirationTimestamp: string } }>(call, await hub.call(call));
  const hours = Math.round((Date.parse(status.expirationTimestamp) - Date.now()) / 3_600_000);
  if (hours >= LEAST_DAYS * 24) {
    const note = `Its token lasts ${Math.round(hours / 24)} days, and the member renews it by itself.`;
    return { token: status.token, note };
  }
  const note = `The hub grants tokens for only ${hours} h, which an outage could outlast. So this token is from a Secret, and never ends until it is revoked.`;
  return { token: await lastingToken(hub, namespace), note };
}

export function kubeconfigText(member: string, { server, ca, serverName }: HubAddress, token: string): string {
  const cluster = { server, "certificate-authority-data": ca && btoa(ca), "tls-server-name": serverName };
  const config = {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name: "hub", cluster }],
    users: [{ name: member, user: { token } }],
    contexts: [{ name: "hub", context: { cluster: "hub", user: member, namespace: hubNamespaceOf(member) } }],
    "current-context": "hub",
  };
  return toYaml([config]).replace("---\n", "");
}

async function isKubeconfigOf(path: string, member: string): Promise<boolean> {
  const [contexts, { namespace }] = await Promise.all([contextsIn([path]), chooseContext([path], undefined)]);
  return contexts.length === 1 && namespace === hubNamespaceOf(member);
}

export async function checkFolderOf(path: string, flag: string): Promise<void> {
  await access(`${dirname(path)}/`, constants.W_OK).catch((cause: unknown) => {
    throw new Error(`cannot write ${path}: ${messageOf(cause)}; give ${flag} a path in a folder of yours`, { cause });
  });
}

/** Throws unless `path` can be written, and holds nothing but an earlier kubeconfig of this member. */
export async function checkHubFile(path: string, member: string): Promise<void> {
  await checkFolderOf(path, "--hub-file");
  const found = await stat(path).catch(() => undefined);
  if (!found || (found.isFile() && (found.size === 0 || (await isKubeconfigOf(path, member).catch(() => false)))))
    return;
  throw new Error(`${path} exists, and is not a kubeconfig of the member ${member}; give --hub-file another path`);
}

/** It replaces the file whole, so nobody else can ever read it, and a running member never reads half of it. */
export async function writeHubFile(path: string, text: string): Promise<void> {
  const draft = `${path}.${randomUUID()}`;
  try {
    await writeFile(draft, text, { mode: 0o600, flag: "wx" });
    await rename(draft, path);
  } finally {
    await rm(draft, { force: true });
  }
}

// Whether a member's credential still opens the hub, and whether the hub takes this cluster for that member.
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseDocument } from "yaml";
import { lastContactOf } from "../../../shared/fleet/contact.js";
import {
  MEMBER_OBJECT,
  memberOfNamespace,
  PARCELS_NAMESPACE,
  REPORTS,
  TOKEN_SECRET,
} from "../../../shared/fleet/names.js";
import { Namespace } from "../../../shared/kube/builtin-kinds.js";
import { bodyOf, causeOf } from "../../../shared/kube/errors.js";
import type { KubeObject } from "../../../shared/kube/object.js";
import { succeeded, type Call, type Reply } from "../../../shared/kube/transport.js";
import { readPath } from "../../../shared/runtime/json-path.js";
import { INSTALL } from "../../install/names.js";
import { HubFile } from "../../link/hub-file.js";
import type { LiveReport } from "../../link/report.js";
import { forwarderLogLine, shellWord, storeHubLine } from "../operate/advice.js";
import { relative } from "../operate/output.js";
import type { Scope } from "../operate/scope.js";
import { secretData } from "../operate/secret.js";
import { fail, ok, warn, type Verdict } from "./check.js";

/** The cluster's Secret must not make this machine run a program, or send one of its own files to some server. */
function withTokenOnly(kubeconfig: string): string | undefined {
  const parsed: unknown = parseDocument(kubeconfig, { logLevel: "silent" }).toJS();
  const first = (section: string, entry: string, field: string): unknown =>
    readPath([readPath(parsed, [section])].flat()[0], [entry, field]);
  const fields = ["server", "certificate-authority-data", "tls-server-name"];
  const cluster = Object.fromEntries(fields.map((field) => [field, first("clusters", "cluster", field)]));
  const [token, namespace] = [first("users", "user", "token"), first("contexts", "context", "namespace")];
  if (!token) return undefined;
  return JSON.stringify({
    clusters: [{ name: "hub", cluster }],
    users: [{ name: "hub", user: { token } }],
    contexts: [{ name: "hub", context: { cluster: "hub", user: "hub", namespace } }],
    "current-context": "hub",
  });
}

/** What differs between a member in pods and one that runs as a process. */
interface Remedies {
  rejoin(more?: string): string;
  /** Where to learn why the hub has not heard from the member. */
  log: string;
  unreachable(cause: string): Verdict;
  /** What to add when all is well. */
  note?: string;
}

/** Asks as the link does, with the token that it has renewed if there is one. */
async function readReport(scope: Scope, file: HubFile, timeoutMs: number): Promise<Reply> {
  const stored = await secretData(scope.connection, { ...scope, installNamespace: PARCELS_NAMESPACE }, TOKEN_SECRET);
  if (stored?.token) file.use({ token: stored.token, from: stored.from ?? "", server: stored.server ?? "" });
  const call: Call = { verb: "get", resource: REPORTS, namespace: file.namespace, name: MEMBER_OBJECT };
  return file.connection.call(call, AbortSignal.timeout(timeoutMs)).finally(file.connection.close);
}

async function replyVerdict(
  { connection }: Scope,
  cluster: string,
  reply: Reply,
  remedies: Remedies,
): Promise<Verdict> {
  const { rejoin, log, unreachable, note = "" } = remedies;
  if ([401, 403, 404].includes(reply.code))
    return fail(`the hub does not accept the credential of ${cluster}`, rejoin());
  if (!succeeded(reply)) return unreachable(causeOf(reply));

  const report = reply.body as LiveReport; // The call was for a MemberReport.
  const identity: Call = { verb: "get", resource: Namespace.resource, name: "kube-system" };
  const { uid } = bodyOf<KubeObject>(identity, await connection.call(identity)).metadata;
  if ((report.spec.clusterId ?? uid) !== uid)
    return fail(`the hub knows another cluster as ${cluster}`, `if this cluster replaces it, ${rejoin(" --rebuilt")}`);
  const heard = lastContactOf(report);
  const contact = heard
    ? `last heard from ${cluster} ${relative(heard.toISOString(), Date.now())}`
    : `has never heard from ${cluster}`;
  return !heard || report.spec.silentSince ? fail(`the hub ${contact}`, log) : ok(`the hub ${contact}${note}`);
}

/** For a member that runs as a process. That is most likely on this machine, so a hub that is out of reach is a failure. */
export async function hubFileVerdicts(scope: Scope, path: string, timeoutMs: number): Promise<Verdict> {
  const file = await HubFile.open(path);
  const cluster = memberOfNamespace(file.namespace) ?? "";
  const rejoin = (more = ""): string => `at the hub: rouse fleet join ${cluster}${more} --hub-file ${shellWord(path)}`;
  return replyVerdict(scope, cluster, await readReport(scope, file, timeoutMs), {
    rejoin,
    log: `start "rouse run --hub ${shellWord(path)}", or read its log if it is up`,
    unreachable: (cause) =>
      fail(
        `this machine cannot reach the hub at ${file.connection.server}: ${cause}`,
        `check the network and the hub. If the address is wrong, ${rejoin(" --hub-url URL")}`,
      ),
  });
}

export async function memberVerdicts(scope: Scope, timeoutMs: number): Promise<Verdict | Verdict[]> {
  const { install, connection } = scope;
  if (!install?.member) return [];
  const { cluster, member } = install;
  const log = forwarderLogLine(scope);
  const rejoin = (more = ""): string =>
    `at the hub: rouse fleet join ${cluster}${more} --hub-file FILE; and here: ${storeHubLine(scope, "FILE")}`;
  const secret = await secretData(connection, scope, INSTALL.hubSecret);
  if (!secret) return warn("the credential was not checked", `use an account that may read ${INSTALL.hubSecret}`);
  const text = secret[INSTALL.hubField];
  if (!text) return fail(`the Secret ${INSTALL.hubSecret} holds no ${INSTALL.hubField}`, rejoin());
  const kubeconfig = withTokenOnly(text);
  if (!kubeconfig) return warn("the credential was not checked, as it is not a plain token", log);
  const reach = member.namespaces?.join(", ") ?? `the whole cluster${member.managed ? ", this install included" : ""}`;
  const folder = await mkdtemp(join(tmpdir(), "rouse-doctor-"));
  try {
    const path = join(folder, INSTALL.hubField);
    await writeFile(path, kubeconfig, { mode: 0o600 });
    return await replyVerdict(scope, cluster, await readReport(scope, await HubFile.open(path), timeoutMs), {
      rejoin,
      log,
      unreachable: (cause) =>
        warn(`this machine cannot reach the hub: ${cause}`, `the pods' own log tells whether they can: ${log}`),
      note: `; its Parcels may touch ${reach}`,
    });
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

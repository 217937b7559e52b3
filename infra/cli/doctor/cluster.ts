import { bodyOf } from "../../../shared/kube/errors.js";
import { resourceName, type Call, type Connection } from "../../../shared/kube/transport.js";
import type { Source } from "../../../shared/protocol/description.js";
import { readPath } from "../../../shared/runtime/json-path.js";
import { INSTALL } from "../../install/names.js";
import { electionGrant, grantsFor, type Identity } from "../../install/rbac.js";
import { applyLine, kubectlLine } from "../operate/advice.js";
import type { InstalledForwarder } from "../operate/forwarder.js";
import { readLeader } from "../operate/leader.js";
import { counted, relative } from "../operate/output.js";
import type { Scope } from "../operate/scope.js";
import { describePermission, lacking } from "../preflight.js";
import { fail, ok, warn, type Verdict } from "./check.js";

const REVIEWS = { group: "authorization.k8s.io", version: "v1", plural: "subjectaccessreviews" };

export async function crdVerdicts(scope: Scope): Promise<Verdict[]> {
  const { connection, descriptions, namespace } = scope;
  async function missing(sources: Source[]): Promise<string[]> {
    const names = sources.map(async ({ resource, namespaced }) => {
      const call: Call = { verb: "list", resource, namespace: namespaced ? namespace : undefined };
      const reply = await connection.call({ ...call, limit: 1, metadataOnly: true });
      if (reply.code !== 404) bodyOf(call, reply);
      return reply.code === 404 ? [resourceName(resource)] : [];
    });
    return [...new Set((await Promise.all(names)).flat())];
  }
  const verdicts = descriptions.map(async ({ name, controllers }) => {
    const primaries = await missing(controllers.map(({ primary }) => primary));
    if (primaries.length > 0)
      return fail(`${name} lacks ${primaries.join(", ")}`, applyLine(scope, `crds --functions ${name}`));
    const others = await missing(controllers.flatMap(({ sources }) => sources.filter(({ builtin }) => !builtin)));
    if (others.length === 0) return ok(`every kind that ${name} uses is served`);
    return warn(
      `${name} can also use ${others.join(", ")}, which this cluster lacks`,
      "install what serves them, if you need them",
    );
  });
  return Promise.all(verdicts);
}

/** Turns each question about the caller's own access into one about a service account's. */
function askingAbout(connection: Connection, namespace: string, account: string): Connection {
  const user = `system:serviceaccount:${namespace}:${account}`;
  const groups = ["system:authenticated", "system:serviceaccounts", `system:serviceaccounts:${namespace}`];
  return {
    ...connection,
    async call(question) {
      const spec = { user, groups, resourceAttributes: readPath(question, ["body", "spec", "resourceAttributes"]) };
      const call: Call = { verb: "create", resource: REVIEWS, name: account, body: { spec } };
      return { code: 200, body: bodyOf(call, await connection.call(call)) };
    },
  };
}

export async function rbacVerdicts(scope: Scope, only: string | undefined): Promise<Verdict[]> {
  const { connection, descriptions, install, installNamespace } = scope;
  if (scope.hidden) return [warn(`not checked: ${scope.absence}`, "run this as a cluster administrator")];
  async function verdict(account: string | undefined, identities: Identity[]): Promise<Verdict> {
    const asking = account ? askingAbout(connection, installNamespace, account) : connection;
    const grants = grantsFor(descriptions, identities, only ? [only] : (install?.served ?? []));
    const election = account === INSTALL.forwarderAccount ? [electionGrant(installNamespace)] : [];
    const missing = await lacking(asking, [...grants, ...election]);
    const who = account ?? "your own account";
    if (missing.length === 0) return ok(`${who} has all that the ${identities.join(" and the ")} must have`);
    const more = missing.length > 3 ? `, and ${missing.length - 3} more` : "";
    const fix = account ? applyLine(scope, "render …") : 'give "rouse run" an account that may, or narrow both with -n';
    return fail(`${who} may not ${missing.slice(0, 3).map(describePermission).join(", ")}${more}`, fix);
  }
  return Promise.all(
    install?.delivery === "sqs"
      ? [verdict(INSTALL.forwarderAccount, ["forwarder"]), verdict(INSTALL.functionAccount, ["function"])]
      : [verdict(install && INSTALL.forwarderAccount, ["forwarder", "function"])],
  );
}

export function forwarderVerdict(scope: Scope, forwarder: InstalledForwarder | undefined): Verdict {
  if (!forwarder) return fail(`there is no Deployment ${INSTALL.deployment}`, applyLine(scope, "render …"));
  const { available, wanted } = forwarder;
  const kubectl = kubectlLine(scope, `-n ${scope.installNamespace}`);
  if (wanted === 0) return fail("it is scaled to 0", `${kubectl} scale deployment/${INSTALL.deployment} --replicas=2`);
  const detail = `${available} of ${counted(wanted, "replica")} available`;
  if (available >= wanted) return ok(detail);
  return (available > 0 ? warn : fail)(detail, `${kubectl} describe pods -l app.kubernetes.io/name=rouse`);
}

export async function leaderVerdict(scope: Scope): Promise<Verdict> {
  const leader = await readLeader(scope);
  const fix = kubectlLine(scope, `-n ${scope.installNamespace} logs deployment/${INSTALL.deployment}`);
  if (!leader) return fail("no replica holds the Lease, so no hints are sent", fix);
  const detail = `${leader.holder} renewed the Lease ${relative(leader.renewedAt, Date.now())}`;
  return leader.expired ? fail(`${detail}, and nobody has taken over`, fix) : ok(detail);
}

// Says what a controller must declare in order to get a permission that the API server has found it to lack.
import { causeOf } from "../../../shared/kube/errors.js";
import type { Call, Reply } from "../../../shared/kube/transport.js";
import { readPath } from "../../../shared/runtime/json-path.js";

const RBAC = "rbac.authorization.k8s.io";
const NOT_HELD = "is attempting to grant RBAC permissions not currently held";
const CANNOT = /cannot (\S+) resource "([^"]+)" in API group "([^"]*)"/;
const DECLARED_IN: Record<string, string> = {
  get: '"reads"',
  list: '"reads"',
  watch: '"reads"',
  create: '"owns"',
  patch: '"owns" or "patches"',
  delete: '"owns" or "deletes"',
};

/** A rule as it is written in TypeScript. */
function ruleText(group: string, resource: string, verb: string, name?: string): string {
  const lists = Object.entries({ apiGroups: group, resources: resource, resourceNames: name, verbs: verb });
  const fields = lists.flatMap(([key, item]) => (item === undefined ? [] : `${key}: [${JSON.stringify(item)}]`));
  return `{ ${fields.join(", ")} }`;
}

function grantAdvice(call: Call): string {
  const roleRef = (key: string): unknown => ("body" in call ? readPath(call.body, ["roleRef", key]) : undefined);
  const name = roleRef("name");
  if (typeof name === "string") {
    const rule = ruleText(RBAC, roleRef("kind") === "Role" ? "roles" : "clusterroles", "bind", name);
    return `add ${rule} to the controller's "rules"`;
  }
  const escalate = ruleText(RBAC, "namespace" in call && call.namespace ? "roles" : "clusterroles", "escalate");
  return `add the permissions that the role grants to the controller's "rules", or else add ${escalate}`;
}

/** `undefined` unless it was RBAC that refused the call. A quota or a policy answers with 403 too. */
export function adviceOnDenial(call: Call, reply: Reply): string | undefined {
  if (reply.code !== 403) return undefined;
  const cause = causeOf(reply);
  if (cause.includes(NOT_HELD)) return grantAdvice(call);
  const [, verb, resource = "", group = ""] = CANNOT.exec(cause) ?? [];
  if (!verb) return undefined;
  const rule = `add ${ruleText(group, resource, verb)} to the controller's "rules"`;
  const option = resource.includes("/") ? undefined : DECLARED_IN[verb];
  return option ? `declare the kind in ${option}, with a scope that reaches this object, or ${rule}` : rule;
}

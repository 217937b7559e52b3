// A missing CRD, a version that is not served and a proxy in front of the API server all give the same 404. Only
// discovery tells them apart.
import { isRecord } from "../runtime/json.js";
import { causeOf, isNotInstalled, NOT_SERVED, UNCONFIRMED } from "./errors.js";
import type { HttpRequest } from "./request.js";
import { apiVersionOf, resourceName, succeeded, type Reply, type Resource, type ResourceCall } from "./transport.js";

type Send = (request: HttpRequest) => Promise<Reply>;

interface Served {
  version: string;
  namespaced: boolean;
}

const recordsIn = (list: unknown): Record<string, unknown>[] => (Array.isArray(list) ? list.filter(isRecord) : []);

/** The versions at which the cluster serves a kind, or the reply that kept discovery from telling. */
async function discover(send: Send, { group, plural }: Resource): Promise<Served[] | Reply> {
  const get = (path: string): Promise<Reply> => send({ method: "GET", path, headers: { accept: "application/json" } });
  let versions = ["v1"];
  if (group) {
    // A 404 for the group's own path could be a proxy's too, so the group must be missing from the list of all.
    const all = await get("/apis");
    if (!succeeded(all) || !isRecord(all.body) || all.body.kind !== "APIGroupList") return all;
    const listed = recordsIn(all.body.groups).find(({ name }) => name === group);
    versions = recordsIn(listed?.versions).map(({ version }) => String(version));
  }
  const served: Served[] = [];
  for (const version of versions) {
    const reply = await get(group ? `/apis/${encodeURIComponent(group)}/${encodeURIComponent(version)}` : "/api/v1");
    if (!succeeded(reply) || !isRecord(reply.body) || reply.body.kind !== "APIResourceList") return reply;
    const found = recordsIn(reply.body.resources).find(({ name }) => name === plural);
    if (found) served.push({ version, namespaced: found.namespaced === true });
  }
  return served;
}

function mismatchOf({ resource, namespace, verb }: ResourceCall, served: Served[]): string | undefined {
  const name = resourceName(resource);
  const match = served.find(({ version }) => version === resource.version);
  if (!match) {
    const versions = served.map(({ version }) => version).join(" and ");
    return `the cluster serves ${name} at ${versions}, and not at ${resource.version}`;
  }
  if (namespace && !match.namespaced) return `${name} are cluster-scoped, but their kind is declared as namespaced`;
  if (!namespace && match.namespaced && verb !== "list")
    return `${name} are namespaced, but their kind is declared as cluster-scoped`;
  return undefined;
}

const doubted = (reason: string, message: string): Reply => ({ code: 404, body: { reason, message } });

/**
 * Sends a call's request. If the reply is a 404 that names no object, discovery is asked. The reply stays as it is
 * if the kind is absent. Otherwise it gets a reason and a message that name the cause, and `isAbsent` is false for it.
 */
export async function withDiscovery(call: ResourceCall, request: HttpRequest, send: Send): Promise<Reply> {
  const reply = await send(request);
  if (!isNotInstalled(reply)) return reply;
  const served = await discover(send, call.resource);
  const advice = "check any proxy in front of the API server";
  if (!Array.isArray(served)) {
    const cause = served.code === 404 ? "HTTP 404" : causeOf(served);
    const what = apiVersionOf(call.resource);
    return doubted(UNCONFIRMED, `the answer was 404, and discovery of ${what} failed (${cause}); ${advice}`);
  }
  if (served.length === 0) return reply;
  const mismatch = mismatchOf(call, served);
  if (mismatch) return doubted(NOT_SERVED, mismatch);

  // The CRD may have been installed between the call and discovery.
  const again = await send(request);
  if (!isNotInstalled(again)) return again;
  return doubted(
    UNCONFIRMED,
    `the answer was 404, although the cluster serves ${resourceName(call.resource)}; ${advice}`,
  );
}

// Whether the API server can call the hooks, and what stops while it cannot.
import { X509Certificate } from "node:crypto";
import { ApiError, bodyOf, causeOf } from "../../../shared/kube/errors.js";
import { listPages } from "../../../shared/kube/list.js";
import type { KubeObject, LiveMetadata } from "../../../shared/kube/object.js";
import { succeeded, type Call, type Reply } from "../../../shared/kube/transport.js";
import type { ControllerDescription } from "../../../shared/protocol/description.js";
import { namespacesOf, selectionOf } from "../../../shared/protocol/permission.js";
import { conversionAddressOf, CRDS } from "../../install/crds.js";
import {
  admissionHooksOf,
  admits,
  configurationName,
  CONFIGURATIONS,
  conversionsOf,
  failsOpen,
  sparedNamespaces,
  type AdmissionHook,
  type ClientConfig,
} from "../../install/hooks.js";
import { INSTALL } from "../../install/names.js";
import { nudgeName } from "../../install/nudge.js";
import { NO_ANSWER } from "../../webhook/answer.js";
import { holdsUpCollection, stepsToStore, versionsOf, whatFails } from "../../webhook/crd-versions.js";
import { readObject, webhooksOf } from "../../webhook/targets.js";
import { applyLine, forwarderLogLine, kubectlLine, renderAgain, rouseLine } from "../operate/advice.js";
import type { Scope } from "../operate/scope.js";
import { fail, mendConversion, ok, warn, type Verdict } from "./check.js";

/** A certificate is renewed when it has eleven months left, so one this close to its end is not being renewed. */
const EXPIRY_WARNING_MS = 60 * 24 * 3_600_000;

function mendServer(scope: Scope): string {
  const { install } = scope;
  if (!install) return 'start "rouse run", or read its log if it is up';
  if (install.podless)
    return `mend what is not ok above, let the control plane reach ${install.podless.url}, or read the function's log`;
  return `mend what is not ok above, let the control plane reach the pods' port "webhook", or read ${forwarderLogLine(scope)}`;
}

function addressProblem(scope: Scope, what: string, { url, caBundle }: ClientConfig): Verdict | undefined {
  const podless = scope.install?.podless;
  if (podless && !(podless.url && url?.startsWith(`${podless.url}/`)))
    return fail(
      `${what} does not call the function's URL, and the install has no pod to answer it`,
      renderAgain(scope),
    );
  // The function's URL can have a certificate from a public authority.
  if (podless && !caBundle) return undefined;
  if (!caBundle) return fail(`${what} cannot be called, as no server has published its address`, mendServer(scope));
  const authorities = atob(caBundle).match(/-----BEGIN CERTIFICATE-----[^]+?-----END CERTIFICATE-----/g) ?? [];
  const ends = Math.max(0, ...authorities.map((pem) => Date.parse(new X509Certificate(pem).validTo)));
  if (ends - Date.now() > EXPIRY_WARNING_MS) return undefined;
  const day = new Date(ends).toISOString().slice(0, 10);
  return (ends > Date.now() ? warn : fail)(`the certificate for ${what} ends on ${day}`, mendServer(scope));
}

/** A write to an object that the hooks judge, which the API server checks and does not store. */
async function dryRunFor(scope: Scope, controller: ControllerDescription): Promise<Reply | undefined> {
  const { connection, install, installNamespace } = scope;
  const { primary } = controller;
  const spared = sparedNamespaces(primary, installNamespace);
  const isJudged = ({ name, namespace = name, annotations = {} }: LiveMetadata): boolean =>
    !spared.includes(namespace) &&
    Object.entries(primary.annotations ?? {}).every(
      ([key, value]) => key in annotations && annotations[key] === (value ?? annotations[key]),
    );
  for (const place of namespacesOf(controller, primary, install?.served)) {
    const list: Call = { verb: "list", ...selectionOf(primary, place), limit: 100, metadataOnly: true };
    const { items } = bodyOf<{ items: KubeObject[] | null }>(list, await connection.call(list));
    const found = items?.find(({ metadata }) => isJudged(metadata))?.metadata;
    if (!found) continue;
    const body = { metadata: { annotations: { "rouse.dev/doctor": new Date().toISOString() } } };
    const { namespace, name } = found;
    return connection.call({ verb: "patch", resource: primary.resource, namespace, name, dryRun: true, body });
  }
  return undefined;
}

async function admissionVerdict(scope: Scope, hooks: AdmissionHook[], live: KubeObject[]): Promise<Verdict[]> {
  const controller = hooks[0]?.controller;
  if (!controller) return [];
  const what = `admission for ${controller.name}`;
  const webhooks = live.flatMap(webhooksOf).filter(({ name }) => hooks.some((hook) => hook.name === name));
  if (webhooks.length === 0 && !scope.install?.admission)
    return [ok(`${what} is off, so only passes run its hooks; --admission turns it on`)];
  if (webhooks.length < hooks.length) return [fail(`${what} lacks a webhook configuration`, renderAgain(scope))];
  const problem = webhooks.map(({ clientConfig }) => addressProblem(scope, what, clientConfig)).find(Boolean);
  if (problem) return [problem];

  const { kind } = controller.primary;
  if (failsOpen(controller.primary))
    return [ok(`${what} is published. While the function is down, a ${kind} is written unchecked`)];
  const where = controller.admission?.versions ? " in the stored version" : "";
  const stops = `no ${kind} that it serves can be created or edited; each can still be read, paused and deleted${where}`;
  const reply = await dryRunFor(scope, controller);
  const cause = reply && !succeeded(reply) ? causeOf(reply) : "";
  if (cause.includes("failed calling webhook") || cause.includes(NO_ANSWER)) {
    const remove = live.map((each) => `${each.kind.toLowerCase()}/${each.metadata.name}`).join(" ");
    const fix = `${mendServer(scope)}. To admit all writes for now: ${kubectlLine(scope, `delete ${remove}`)}`;
    return [fail(`${what} does not answer, so ${stops}: ${cause}`, fix)];
  }
  const state = !reply
    ? `is published, with no ${kind} to try it on`
    : succeeded(reply) || cause.includes("denied the request")
      ? "answers"
      : `is published, and could not be tried (${cause})`;
  return [ok(`${what} ${state}. While the function is down, ${stops}`)];
}

async function admissionVerdicts(scope: Scope): Promise<Verdict[]> {
  const { connection, install, installNamespace, descriptions } = scope;
  const hooks = admissionHooksOf(descriptions);
  const live: KubeObject[] = [];
  for (const { kind, resource } of Object.values(CONFIGURATIONS)) {
    const selection = { resource, labelSelector: `${INSTALL.label}=${installNamespace}` };
    const listed = await listPages(connection, selection, (object) => {
      if (object.metadata.name !== nudgeName(installNamespace)) live.push({ ...object, kind });
    });
    if ("failed" in listed && hooks.length > 0) throw new ApiError({ verb: "list", ...selection }, listed.failed);
  }
  // `kubectl apply` leaves them behind when a later render has none.
  const rendered = live.filter(
    (each) => each.metadata.name === configurationName(installNamespace) && webhooksOf(each).length > 0,
  );
  if (install && !admits(install) && rendered.length > 0) {
    const names = rendered.map(({ kind, metadata }) => `${kind.toLowerCase()}/${metadata.name}`).join(" ");
    const detail = "admission is off, but its webhook configurations are still there, and refuse writes";
    return [fail(detail, kubectlLine(scope, `delete ${names}`))];
  }
  const controllers = [...new Set(hooks.map(({ controller }) => controller))];
  const verdicts = controllers.map((each) =>
    admissionVerdict(
      scope,
      hooks.filter(({ controller }) => controller === each),
      live,
    ),
  );
  return (await Promise.all(verdicts)).flat();
}

async function conversionVerdict(scope: Scope, name: string): Promise<Verdict> {
  const what = `the conversion of ${name}`;
  const crd = await readObject(scope.connection, CRDS, name);
  const address = conversionAddressOf(crd);
  if (!crd || !address) {
    const fix = scope.install ? applyLine(scope, "render …") : rouseLine(scope, "run --install-crds …");
    return fail(`the CRD ${name} is missing or asks for no conversion, and the code has versions that need one`, fix);
  }
  const problem = addressProblem(scope, what, address);
  if (problem) return { ...problem, detail: `${problem.detail}. Without it, ${whatFails(crd)}` };

  const { stored, converted } = versionsOf(crd);
  let tried = false;
  // One object is stored in one version, so to read it in each is to have it converted.
  for (const version of converted.length > 0 ? [...converted, stored.version] : []) {
    // Every object is listed, because a conversion may throw for only one.
    const list = { resource: { ...stored, version }, metadataOnly: true };
    const listed = await listPages(scope.connection, list, () => (tried = true));
    if (!("failed" in listed) || listed.failed.code === 404) continue;
    if (listed.failed.code === 403) throw new ApiError({ verb: "list", ...list }, listed.failed);
    const cause = causeOf(listed.failed);
    return fail(`${what} fails, so ${whatFails(crd)}: ${cause}`, mendConversion(cause) ?? mendServer(scope));
  }
  const detail = `${what} ${tried ? "answers" : "is published"}. While the function is down, ${whatFails(crd)}`;
  if (!holdsUpCollection(crd)) return ok(detail);
  return warn(detail, stepsToStore(crd, scope.descriptions, rouseLine(scope, `migrate ${name}`)));
}

/** Functions without hooks get no verdict, unless an earlier install has left something behind. */
export async function hookVerdicts(scope: Scope): Promise<Verdict[]> {
  const conversions = conversionsOf(scope.descriptions).map((name) => conversionVerdict(scope, name));
  return (await Promise.all([admissionVerdicts(scope), ...conversions])).flat();
}

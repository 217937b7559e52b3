import { isControlledBy, reportSpec } from "rouse";
import type { Pass } from "./converge.js";
import type { Idleness } from "./idleness.js";
import type { Found } from "./observe.js";
import { isInteractive } from "./resource.js";
import { isSafeToPublish } from "./routing.js";
import { whatReleases } from "./strategy.js";
import type { Support } from "./support.js";

type Verdict = [holds: boolean, reason: string, message?: string];

const MAX_FIELDS_NAMED = 5;

function routing({ session }: Pass, { ingress, service }: Found): Verdict {
  if (session.spec.ingress && isInteractive(session)) {
    if (session.spec.hibernated) return [false, "IngressDeleted", "The session is hibernated"];
    if (ingress && isControlledBy(ingress, session)) return [true, "IngressOperational"];
    return isSafeToPublish(session, service)
      ? [false, "IngressMissing", "The Ingress could not be created"]
      : [false, "IngressWithheld", "The Service is not this session's, or does not lead through authentication yet"];
  }
  const before = session.status?.conditions?.find(({ type }) => type === "RoutingReady");
  const hadOne = before && before.reason !== "SessionCreated";
  return [false, hadOne ? "IngressDeleted" : "SessionCreated", "The session has no ingress"];
}

function upToDate({ session, ledger }: Pass, rejection: string | undefined): Verdict {
  if (rejection) return [false, "Rejected", rejection];
  if (ledger.failures.length > 0) return [false, "WriteFailed", "A child could not be written, and is tried again"];
  if (ledger.held.length === 0) return [true, "Applied"];
  const children = ledger.held.map(({ kind, name, fields }) => {
    const more = fields.length > MAX_FIELDS_NAMED ? ` and ${fields.length - MAX_FIELDS_NAMED} more` : "";
    return `${kind} ${name} (${fields.slice(0, MAX_FIELDS_NAMED).join(", ")}${more})`;
  });
  const jobIsHeld = !isInteractive(session) && (!ledger.hold || ledger.held.some(({ kind }) => kind === "Job"));
  // A long message is cut at its end, so the advice on releasing the change comes before the list.
  return [
    false,
    "HeldBack",
    `A change is held back. ${whatReleases(session, jobIsHeld)}. Held: ${children.join("; ")}`,
  ];
}

export function setConditions(
  pass: Pass,
  facts: { children: Found; support: Support; rejection: string | undefined; idleness: Idleness | undefined },
): void {
  const { ctx } = pass;
  ctx.condition("Ready", ctx.status.state === "Running", ctx.status.state, ctx.status.error);
  ctx.condition("RoutingReady", ...routing(pass, facts.children));
  ctx.condition("UpToDate", ...upToDate(pass, facts.rejection));
  reportSpec(ctx, { ignored: facts.support.ignored, refused: facts.support.declined });
  if (facts.idleness?.missing) {
    ctx.condition("MetricsAvailable", false, "NoMetrics", `The session counts as active: ${facts.idleness.missing}`);
  }
}

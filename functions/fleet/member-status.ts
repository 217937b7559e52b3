// What a Member's status says, from a report that is not trusted.
import { timestamp, type Context, type Live } from "rouse";
import type { contactOf, Member, MemberReport } from "rouse/fleet";

type Reporting = Pick<Context<typeof Member>, "condition" | "status" | "now">;
type ReportStatus = NonNullable<Live<typeof MemberReport>["status"]>;

const STEERS_A_TERMINAL = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

/** Each such character becomes one space, so the text stays within the lengths that the CRD allows. */
function withPlainText(facts: ReportStatus["facts"]): ReportStatus["facts"] {
  const plain = (_key: string, value: unknown) =>
    typeof value === "string" ? value.replace(STEERS_A_TERMINAL, " ") : value;
  return facts && JSON.parse(JSON.stringify(facts), plain);
}

function reportHealth(ctx: Reporting): void {
  const { counts, problems = [] } = ctx.status.facts ?? {};
  if (!counts) return ctx.condition("Healthy", "Unknown", "NotReported", "The member has not reported its health yet");
  if (counts.failing === 0) return ctx.condition("Healthy", true);
  const [worst] = problems;
  const example = worst ? `, such as ${worst.kind} ${worst.name}: ${worst.message}` : "";
  const message = `${counts.failing} of ${counts.primaries} resources are not ready${example}`;
  ctx.condition("Healthy", false, "Failing", message);
}

function reportSilence(ctx: Reporting): void {
  const [reason, message] = ctx.status.lastContact
    ? ["Silent", `It was last heard from at ${ctx.status.lastContact}`]
    : ["NeverSeen", "It has not been heard from yet"];
  for (const type of ["Connected", "Healthy"]) ctx.condition(type, "Unknown", reason, message);
}

function reportSecondCluster(ctx: Reporting, member: string, other: string): void {
  const message =
    `Another cluster (${other}) has this member's credential, and was refused. ` +
    `If the cluster was rebuilt, run "rouse fleet join ${member} --rebuilt". If not, remove the member to revoke the credential`;
  ctx.condition("SecondCluster", true, "SecondCluster", message);
}

/** Sets the status and the conditions of a Member, and returns whether it is connected. */
export function reportMember(
  ctx: Reporting,
  member: string,
  { clusterId, isItsReport, lastContact, silentAt }: ReturnType<typeof contactOf>,
  reported: ReportStatus = {},
): boolean {
  ctx.status.clusterId = clusterId;
  ctx.status.lastContact = lastContact && timestamp(lastContact);
  ctx.status.facts = isItsReport ? withPlainText(reported.facts) : undefined;

  const connected = ctx.now < silentAt;
  if (connected) {
    ctx.condition("Connected", true);
    reportHealth(ctx);
  } else reportSilence(ctx);

  const other = [reported.refusedClusterId, reported.clusterId].find((id) => id !== undefined && id !== clusterId);
  if (other) reportSecondCluster(ctx, member, other);
  return connected;
}

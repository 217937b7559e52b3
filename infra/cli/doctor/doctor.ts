import { objectKey } from "../../../shared/kube/object.js";
import { epochMatches } from "../../../shared/protocol/check-in.js";
import { remoteOf } from "../../install/record.js";
import type { DeliveryFlags } from "../delivery-options.js";
import { applyLine, forwarderLogLine, renderAgain, rouseLine, warningAdvice } from "../operate/advice.js";
import { describeCheckIn, describeMissing, expectedEpochOf, type CheckIn } from "../operate/check-ins.js";
import { checkInsOf, type Finding } from "../operate/examine.js";
import type { StaleFlags } from "../operate/flags.js";
import { readForwarder } from "../operate/forwarder.js";
import { inUse } from "../operate/in-use.js";
import { counted, table, type Colour, type Line } from "../operate/output.js";
import type { Scope } from "../operate/scope.js";
import { findStranded, groupStranded } from "../operate/stranded.js";
import { survey } from "../operate/survey.js";
import { checking, fail, ok, warn, type Check, type Verdict } from "./check.js";
import { crdVerdicts, forwarderVerdict, leaderVerdict, rbacVerdicts, recordsVerdicts } from "./cluster.js";
import { hookVerdicts } from "./hooks.js";
import { hubFileVerdicts, memberVerdicts } from "./member.js";
import { leftoverPodVerdicts, nudgeVerdicts, registryVerdict, sweepsVerdict } from "./podless.js";
import { queueVerdicts } from "./queue.js";
import { relayVerdicts } from "./relay.js";
import type { Route } from "./route.js";

export type DoctorFlags = StaleFlags & DeliveryFlags & { registry?: string; hub?: string };

function installVerdict(scope: Scope): Verdict {
  const { install, absence, context, descriptions } = scope;
  if (!install) {
    const names = descriptions.map(({ name }) => name).join(", ");
    const unknown = scope.sweeps ? "" : ", and not whether a forwarder is up";
    const fix = `fine for "rouse dev" and "rouse run"; else pass --install-namespace, or: ${applyLine(scope, "render …")}`;
    return warn(
      `${absence}; checking ${names} from this machine's code${unknown}`,
      scope.hidden ? "run this as a cluster administrator" : fix,
    );
  }
  const functions = remoteOf(install, install.descriptions).map(({ name }) => name);
  const local = install.local ? `, and ${install.local.join(", ")} in its own pods` : "";
  const where = install.served.join(", ") || "all namespaces";
  const how = install.podless ? "sweeps, with no pod" : install.delivery;
  return ok(`${context} runs ${functions.join(", ")} by ${how}${local}, in ${where}`);
}

/** Rouse works without check-ins, so none of these is a failure. */
function checkInVerdict(scope: Scope, checkIn: CheckIn): Verdict {
  const { standing } = checkIn;
  const detail = describeCheckIn(checkIn, Date.now());
  if (standing === "current" || standing === "off") return ok(detail);
  if (standing === "hidden") return warn(`not checked: ${detail}`, "run this as a cluster administrator");
  if (scope.sweeps) return warn(detail, "mend what is not ok above; the first sweep that runs the function writes one");
  const upgrade = "upgrade the function and the forwarder, and until then apply the install after each deploy";
  if (standing === "replaced") return warn(detail, upgrade);
  // The cluster's link can be down while this machine's is up, and then every check above is ok.
  const mend = `mend what is not ok above, or the cluster's link to the function: ${forwarderLogLine(scope)}`;
  return warn(detail, `${mend}. If either is of a release without check-ins, ${upgrade}`);
}

function contractVerdicts(scope: Scope, checkIns: CheckIn[]): Verdict[] {
  return checkIns
    .filter(({ standing }) => standing === "current")
    .map((checkIn) =>
      checkIn.missing.length > 0
        ? fail(describeMissing(checkIn), renderAgain(scope))
        : ok(`the install allows all that the deployed code of ${checkIn.function} needs`),
    );
}

/** A function stamps its own epoch on each receipt. Without a check-in, that is the only witness of what is deployed. */
function epochVerdicts({ install }: Scope, checkIns: CheckIn[], findings: Finding[]): Verdict[] {
  return (install?.descriptions ?? []).map(({ name, epoch: described }) => {
    const checkIn = checkIns.find((each) => each.function === name);
    const epoch = expectedEpochOf(checkIn, described) ?? described;
    const stamps = findings.flatMap((each) => (each.function === name && each.lastPass?.epoch) || []);
    const others = stamps.filter((stamp) => !epochMatches(stamp, epoch));
    if (others.length === 0) return ok(`${name} is expected at ${epoch}, and no receipt says otherwise`);
    const detail = `${name} is expected at ${epoch}, but ${others.length} of ${counted(stamps.length, "receipt")} came from ${others[0]}`;
    // The forwarder knows what is deployed, and is bringing the rest up to it. If it is stuck, they show as stale.
    if (checkIn?.standing === "current")
      return warn(detail, "wait for the deploy to reach them; there is nothing to apply");
    return fail(
      detail,
      "unless a deploy is under way, deploy the function and render the install from the same source",
    );
  });
}

function passVerdicts(scope: Scope, findings: Finding[]): Verdict[] {
  const first = (what: string, all: Finding[], verdict: typeof fail, fix: (example: string) => string): Verdict[] =>
    all.slice(0, 1).map((one) => {
      const place = one.namespace ? ` -n ${one.namespace}` : "";
      const example = rouseLine(scope, `why ${one.kind.toLowerCase()}/${one.name}${place}`);
      return verdict(`${all.length} ${what}, such as ${one.kind} ${objectKey(one)}: ${one.summary}`, fix(example));
    });
  const mend = scope.sweeps
    ? `mend what failed above, or read ${forwarderLogLine(scope)}`
    : scope.install || scope.hidden
      ? "mend what failed above, or read the forwarder's and the function's logs"
      : 'start "rouse run", or read its log if it is up';
  const allow = "passes go on; to end this, let the policy or webhook pass Rouse's writes to the resource unchanged";
  const failing = findings.filter(({ state, notStored }) => state === "failing" && !notStored);
  const warned = failing.filter(({ warning, lastPass }) => warning && !lastPass?.failures);
  const reasons = new Set(warned.map(({ warning }) => warning?.reason ?? ""));
  const verdicts = [
    ...first(
      "stale",
      findings.filter(({ state }) => state === "stale"),
      fail,
      () => mend,
    ),
    ...first(
      "with no home for a receipt",
      findings.filter(({ notStored }) => notStored),
      fail,
      (example) => example,
    ),
    ...[...reasons].flatMap((reason) =>
      first(
        "with passes that do not come to rest",
        warned.filter(({ warning }) => warning?.reason === reason),
        fail,
        (example) => warningAdvice(scope, reason) ?? example,
      ),
    ),
    ...first(
      "failing",
      failing.filter((each) => !warned.includes(each)),
      warn,
      (example) => example,
    ),
    ...first(
      "with a refused receipt",
      findings.filter(({ receipt }) => receipt?.refusal),
      warn,
      () => allow,
    ),
  ];
  return verdicts.length > 0 ? verdicts : [ok(`${counted(findings.length, "resource")}, none stale or failing`)];
}

async function finalizerVerdicts(scope: Scope, flags: DoctorFlags): Promise<Verdict[]> {
  if (scope.hidden) return [warn(`not checked: ${scope.absence}`, "run this as a cluster administrator")];
  const { stranded, unread } = await findStranded(scope, flags);
  const verdicts = [
    ...groupStranded(scope, stranded).map(({ detail, fix }) => fail(detail, fix)),
    ...unread
      .slice(0, 1)
      .map(({ code, message }) =>
        warn(
          `some kinds were not checked: ${message}`,
          code === 403 ? "run this as a cluster administrator" : "fix this cause, and run the check again",
        ),
      ),
  ];
  return verdicts.length > 0 ? verdicts : [ok("none was found that nothing will remove")];
}

/** Follows a hint's path, from the CRDs to the receipts. It changes nothing. */
export async function diagnose(whole: Scope, flags: DoctorFlags): Promise<Check[]> {
  const scope = await inUse(whole);
  const { install, sweeps } = scope;
  const { registry, requestTimeout } = flags;
  const forwarder = install && readForwarder(scope, scope.installNamespace);
  const findings = survey(scope, flags.namespace, flags.staleAfter).then((all) =>
    all.flatMap((each) => each.findings ?? []),
  );
  // A function's needs are worth telling even if its primaries cannot be read. The check of the passes says why not.
  const checkIns = findings.catch(() => []).then((all) => checkInsOf(scope.controllers, all));

  async function deliveryVerdicts(): Promise<Verdict[]> {
    const given = Boolean(flags.queueUrl ?? flags.relayUrl);
    if (!given && install?.podless) return [];
    const route: Route = { ...(given ? flags : await forwarder), given, timeoutMs: flags.requestTimeout };
    if (route.queueUrl) return queueVerdicts(scope, route);
    return route.relayUrl ? relayVerdicts(scope, route) : [];
  }
  const checks = await Promise.all([
    checking("install", async () => installVerdict(scope)),
    checking("CRDs", () => crdVerdicts(scope)),
    checking("RBAC", () => rbacVerdicts(scope, flags.namespace)),
    checking("records", () => recordsVerdicts(scope)),
    install?.podless && registry ? checking("registry", () => registryVerdict(scope, install, registry)) : [],
    install
      ? checking("forwarder", async () =>
          (install.podless ? leftoverPodVerdicts : forwarderVerdict)(scope, await forwarder),
        )
      : [],
    sweeps ? checking("sweeps", async () => sweepsVerdict(scope, sweeps)) : [],
    install ? checking("nudge", () => nudgeVerdicts(scope, install, requestTimeout)) : [],
    install && !install.podless
      ? checking("leader", async () =>
          leaderVerdict(
            scope,
            await forwarder?.then(
              (each) => !each?.wanted,
              () => false,
            ),
          ),
        )
      : [],
    checking("delivery", deliveryVerdicts),
    checking("hub", () =>
      flags.hub !== undefined
        ? hubFileVerdicts(scope, flags.hub, requestTimeout)
        : memberVerdicts(scope, requestTimeout),
    ),
    checking("hooks", () => hookVerdicts(scope)),
    checking("check-in", async () => (await checkIns).map((each) => checkInVerdict(scope, each))),
    checking("contract", async () => contractVerdicts(scope, await checkIns)),
    install ? checking("epoch", async () => epochVerdicts(scope, await checkIns, await findings)) : [],
    checking("passes", async () => passVerdicts(scope, await findings)),
    checking("finalizers", () => finalizerVerdicts(whole, flags)),
  ]);
  return checks.flat();
}

const COLOURS: Record<Check["result"], Colour | undefined> = { ok: undefined, warn: "yellow", fail: "red" };

export function doctorLines(checks: readonly Check[]): Line[] {
  const rows = checks.flatMap(({ result, check, detail, fix }) => [
    { cells: [result, check, detail], colour: COLOURS[result] },
    ...(fix ? [{ cells: ["", "", `fix: ${fix}`], colour: undefined }] : []),
  ]);
  return table(rows.map(({ cells }) => cells)).map((text, i) => ({ text, colour: rows[i]?.colour }));
}

import { isControlledBy, PersistentVolumeClaim, type KubeObject } from "rouse";
import { internalSecretFor } from "./internal-secret.js";
import type { Ledger } from "./ledger.js";
import { withLeftovers } from "./leftovers.js";
import { selectorOf } from "./metadata.js";
import type { Found } from "./observe.js";
import { podSpecFor } from "./pod.js";
import { isInteractive, type Session } from "./resource.js";
import { ingressFor, isSafeToPublish, serviceFor } from "./routing.js";
import { RUN_ANNOTATION, withRun, type Run } from "./run.js";
import type { Ctx } from "./settings.js";
import { dataClaimName, dataClaimsFor, homeClaimFor, needsNewClaim } from "./storage.js";
import { endOf, isStarted, jobFor, statefulSetFor, type Workload } from "./workload.js";

export interface Pass {
  session: Session;
  ctx: Ctx;
  found: Found;
  run: Run | undefined;
  ledger: Ledger;
}

const isLive = (object: KubeObject | undefined, session: Session): object is KubeObject =>
  object !== undefined && !object.metadata.deletionTimestamp && isControlledBy(object, session);

/** Hibernation must free the compute even when the rest of the spec is refused. */
async function stopIfHibernated({ session, ctx, found: { workload }, ledger }: Pass): Promise<Workload | undefined> {
  if (!session.spec.hibernated || !isStarted(workload) || endOf(workload)) return workload;
  const stopped: Promise<Workload> =
    workload.kind === "Job"
      ? ctx.patch(workload, { spec: { suspend: true } })
      : ctx.patch(workload, { spec: { replicas: 0 } });
  return (await ledger.attempt(stopped)) ?? workload;
}

async function writeJob({ session, ctx, found, run, ledger }: Pass): Promise<Workload> {
  const desired = jobFor(session, withLeftovers(podSpecFor(session, ctx.config), found));
  const job = await ctx.ensure(withRun(ledger.gate(desired, found.workload, true), run, undefined));
  const { suspend, activeDeadlineSeconds } = desired.spec ?? {};
  if (endOf(job) || (job.spec?.suspend === suspend && job.spec?.activeDeadlineSeconds === activeDeadlineSeconds)) {
    return job;
  }
  return ctx.patch(job, {
    metadata: { annotations: { [RUN_ANNOTATION]: run?.id ?? null } },
    spec: { suspend, activeDeadlineSeconds: activeDeadlineSeconds ?? null },
  });
}

function writeStatefulSet({ session, ctx, found, run, ledger }: Pass): Promise<Workload> {
  const desired = statefulSetFor(session, withLeftovers(podSpecFor(session, ctx.config), found));
  return ctx.apply(withRun(ledger.gate(desired, found.workload), run, found.workload));
}

/** A new pod must not mount a volume that merely shares the session's name. */
const mayStart = (session: Session, { workload, homeClaim }: Found): boolean =>
  workload !== undefined || !homeClaim || isControlledBy(homeClaim, session);

async function convergeWorkload(pass: Pass): Promise<Workload | undefined> {
  if (!mayStart(pass.session, pass.found)) return undefined;
  const write = isInteractive(pass.session) ? writeStatefulSet(pass) : writeJob(pass);
  return (await pass.ledger.attempt(write)) ?? stopIfHibernated(pass);
}

async function removeUnwantedIngress({ session, ctx, found, ledger }: Pass): Promise<Found["ingress"]> {
  if (ingressFor(session) || !isLive(found.ingress, session)) return found.ingress;
  return (await ledger.attempt(ctx.delete(found.ingress).then(() => true))) ? undefined : found.ingress;
}

async function convergeIngress(pass: Pass): Promise<Found["ingress"]> {
  const { session, ctx, found, ledger } = pass;
  const desired = ingressFor(session);
  if (!desired) return removeUnwantedIngress(pass);
  if (!found.ingress && !isSafeToPublish(session, found.service)) return undefined;
  return (await ledger.attempt(ctx.apply(ledger.gate(desired, found.ingress)))) ?? found.ingress;
}

/** A claim's class is immutable, so a spec that names none leaves the one that it has. */
function convergeHomeClaim({ session, ctx, found, ledger }: Pass): Promise<Found["homeClaim"]> {
  const preserve = session.spec.session.storage.className === undefined ? ["spec.storageClassName"] : [];
  return ledger.attempt(ctx.apply(ledger.gate(homeClaimFor(session), found.homeClaim), { preserve }));
}

/** A data source's claim holds no data, so it can be replaced. A deleted one stays for as long as a pod mounts it. */
function convergeDataClaims({ session, ctx, found, ledger }: Pass): Promise<Found["dataClaims"]> {
  const writes = dataClaimsFor(session, ctx.config).map(async (desired, index) => {
    const live = found.dataClaims[index];
    const stale = live !== undefined && needsNewClaim(desired, live);
    const manifest = ledger.gate(desired, live, ledger.hold || stale);
    if (!stale || ledger.hold || found.workload?.kind === "Job" || !isLive(live, session)) {
      return ledger.attempt(ctx.apply(manifest, { preserve: ["spec.storageClassName"] }));
    }
    await ledger.attempt(ctx.delete(live).then(() => ctx.again()));
    return undefined;
  });
  return Promise.all(writes);
}

const mountsSurplus = ({ workload, surplusClaim }: Found): boolean =>
  workload?.spec?.template.spec?.volumes?.some(({ name }) => name === surplusClaim?.metadata.name) ?? false;

/** The first surplus claim is the sign that there are any, so it goes last. */
async function removeSurplusClaims({ session, ctx, found }: Pass): Promise<void> {
  const first = found.surplusClaim;
  if (!isLive(first, session) || mountsSurplus(found)) return;
  const prefix = dataClaimName(session, "");
  const later = (await ctx.list(PersistentVolumeClaim, { labels: selectorOf(session) })).filter(
    ({ metadata: { name } }) => name.startsWith(prefix) && Number(name.slice(prefix.length)) > found.dataClaims.length,
  );
  const doomed = later.filter((claim) => isLive(claim, session));
  await Promise.all((doomed.length > 0 ? doomed : [first]).map((claim) => ctx.delete(claim)));
  if (doomed.length > 0) ctx.again();
}

/** Writes all children at once, and returns them as they are afterwards. */
export async function converge(pass: Pass): Promise<Found> {
  const { session, ctx, found, ledger } = pass;
  const secret = internalSecretFor(session, ctx.config, found.secret, ctx.random("cookie secret", 32));
  const claims = convergeDataClaims(pass);
  // A pod that started before its old claim was deleted would mount it, and so keep it from ever going.
  const replacesClaim = dataClaimsFor(session, ctx.config).some((desired, index) => {
    const live = found.dataClaims[index];
    return live !== undefined && needsNewClaim(desired, live);
  });
  const [workload, homeClaim, dataClaims, service, ingress] = await Promise.all([
    replacesClaim && !ledger.hold ? claims.then(() => convergeWorkload(pass)) : convergeWorkload(pass),
    convergeHomeClaim(pass),
    claims,
    isInteractive(session) ? ledger.attempt(ctx.apply(ledger.gate(serviceFor(session), found.service))) : undefined,
    convergeIngress(pass),
    ledger.attempt(ctx.apply(ledger.gate(secret, found.secret))),
    ledger.attempt(removeSurplusClaims(pass)),
  ]);
  const after = {
    ...found,
    workload,
    dataClaims,
    ingress,
    homeClaim: homeClaim ?? found.homeClaim,
    service: service ?? found.service,
  };
  // A pass is not woken by its own writes, and each of these was waiting for one.
  const unblocked = [
    (children: Found) => mayStart(session, children),
    (children: Found) => !ingressFor(session) || isSafeToPublish(session, children.service),
    (children: Found) => !mountsSurplus(children),
  ].some((isClear) => !isClear(found) && isClear(after));
  if (unblocked) ctx.again();
  return after;
}

/** For a session that is declined: creates and changes nothing, but lets what already runs be hibernated. */
export async function windDown(pass: Pass): Promise<Found> {
  const [workload, ingress] = await Promise.all([stopIfHibernated(pass), removeUnwantedIngress(pass)]);
  return { ...pass.found, workload, ingress };
}

import { defineController, Event, Ingress, Job, PersistentVolumeClaim, Secret, Service, StatefulSet } from "rouse";
import { urlOf } from "./address.js";
import { deleteAdoptedSecrets, FINALIZER, holdForAdoptedSecrets } from "./adopted-secrets.js";
import { setConditions } from "./conditions.js";
import { converge, windDown } from "./converge.js";
import { PodMetrics, sampleIdleness } from "./idleness.js";
import { Ledger } from "./ledger.js";
import { observe, SessionPod } from "./observe.js";
import { podRefusal } from "./refusal.js";
import { refuseReservedVolumes } from "./reserved-names.js";
import { AmaltheaSession, type Session } from "./resource.js";
import { currentRun } from "./run.js";
import { salvage } from "./salvage.js";
import { cull, wakeForTheUnwatched } from "./schedule.js";
import { settings, type Ctx } from "./settings.js";
import { statusOf } from "./state.js";
import { holdsChanges } from "./strategy.js";
import { supportOf, type Support } from "./support.js";
import { isStarted } from "./workload.js";

async function tend(session: Session, support: Support, ctx: Ctx): Promise<void> {
  const now = ctx.now.getTime();
  const [found] = await Promise.all([observe(session, ctx), holdForAdoptedSecrets(session, ctx)]);
  const run = currentRun(session, found.workload, now, ctx.random("run"));
  const ledger = new Ledger(holdsChanges(session, session.status?.state));
  const pass = { session, ctx, found, run, ledger };

  const [children, refusal, idleness] = await Promise.all([
    support.declined ? windDown(pass) : converge(pass),
    podRefusal(pass),
    sampleIdleness(pass),
  ]);

  const rejection = support.declined?.message ?? ledger.rejection;
  const evidence = { children, wasStarted: isStarted(found.workload), run, rejection, refusal, idle: idleness?.idle };
  Object.assign(ctx.status, statusOf(session, evidence, now));
  setConditions(pass, { children, support, rejection, idleness });

  wakeForTheUnwatched(pass, children, idleness);
  await cull(pass, children);
  ledger.throwIfFailed();
}

export const amalthea = defineController({
  name: "amalthea",
  for: AmaltheaSession,
  replaces: ["manager"],
  owns: [StatefulSet, Job, PersistentVolumeClaim, Service, Ingress, Secret],
  reads: [SessionPod],
  peeks: [Event, PodMetrics],
  deletes: [AmaltheaSession, Secret],
  config: settings,
  // It guards nothing that a pass makes, so `tend` adds it beside the reads, which saves a round on the relay.
  finalizer: { name: FINALIZER, when: () => false },

  validate: refuseReservedVolumes,

  reconcile(session, ctx) {
    ctx.status.url = urlOf(session, ctx.config);
    return tend(session, supportOf(session, ctx.unknownFields), ctx);
  },

  invalid: (session, ctx, message) =>
    tend(salvage(session), { declined: { reason: "InvalidSpec", message }, ignored: [] }, ctx),

  async finalize(session, ctx) {
    ctx.status.state = "NotReady";
    await deleteAdoptedSecrets(session, ctx);
  },
});

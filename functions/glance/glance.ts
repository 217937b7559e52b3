import { CronJob, defineController, Event, isControlledBy, Job, Secret, ServiceAccount } from "rouse";
import { statusFrom, worstOf } from "./api-summary.js";
import { configSecretFor, dbSyncDigest, jobFiles } from "./config-secret.js";
import { digestUnder } from "./digest.js";
import { databaseHostOf, glanceApisFor, hasQuotas, serviceAccountOf, withDefaults } from "./glance-apis.js";
import { readCredentials, settings, Unmet } from "./inputs.js";
import { dbPurgeFor, dbSyncJobFor } from "./jobs.js";
import { limitsJobFor } from "./limits.js";
import { apiNameOf, UNHONOURED_ANNOTATION } from "./names.js";
import { reportCronJobs, runJob } from "./job-status.js";
import { Glance, GlanceAPI } from "./resources.js";
import { busFindings, busSecretOf, KEYSTONE_SECRET } from "./supplied.js";
import { accept, judgeGlance, noteFor } from "./validation.js";

const UNREGISTERED = `spec.quotas (register the limits yourself, or give Secret ${KEYSTONE_SECRET} an EndpointID and an AdminPassword)`;

const noteOn = ({ metadata }: GlanceAPI): string | undefined => metadata.annotations?.[UNHONOURED_ANNOTATION];

export const glanceController = defineController({
  name: "glance",
  for: Glance,
  replaces: ["manager"],
  owns: [GlanceAPI, ServiceAccount, Secret, Job, CronJob],
  peeks: [Event],
  config: settings,
  // Nothing needs cleaning up, but a Glance that upstream made still bears its finalizer.
  finalizer: { name: "openstack.org/glance", when: () => false },
  finalize() {},

  default(glance) {
    glance.spec = withDefaults(glance).spec;
  },

  async reconcile(glance, ctx) {
    const busSecret = busSecretOf(glance);
    const [all, credentials, bus, keystone] = await Promise.all([
      ctx.peek(GlanceAPI), // Not `list`, which would subscribe to the APIs of other Glances too.
      readCredentials(ctx, glance),
      busSecret ? ctx.get(Secret, busSecret) : undefined,
      hasQuotas(glance) ? ctx.get(Secret, KEYSTONE_SECRET) : undefined,
    ]);
    const existing = all.filter((api) => isControlledBy(api, glance) && !api.metadata.deletionTimestamp);
    const limits = limitsJobFor(glance, keystone, ctx.config);
    const unsupplied = [...busFindings(glance, bus), hasQuotas(glance) && !limits && UNREGISTERED];
    const { rejected, ignored } = accept(ctx, judgeGlance(glance, existing, unsupplied));
    if (rejected) {
      const annotations = { [UNHONOURED_ANNOTATION]: `present spec, which is refused: ${rejected}` };
      // Reading them subscribes to them, and deleting one may lift the refusal.
      const apis = await Promise.all(existing.map((api) => ctx.get(GlanceAPI, api.metadata.name)));
      const untold = apis.flatMap((api) => (api && noteOn(api) !== annotations[UNHONOURED_ANNOTATION] ? api : []));
      await Promise.all(untold.map((api) => ctx.patch(api, { metadata: { annotations } })));
      return;
    }
    if (credentials instanceof Unmet) return credentials.report(ctx);
    ctx.condition("InputReady", true, "Ready");
    const files = jobFiles(glance, credentials, ctx.config);
    if (files instanceof Unmet) return files.report(ctx);

    const [config, purge] = await Promise.all([
      ctx.apply(configSecretFor(glance, files)),
      ctx.apply(dbPurgeFor(glance)),
      ctx.apply(ServiceAccount.of({ metadata: { name: serviceAccountOf(glance) } })),
    ]);
    for (const type of ["ServiceConfigReady", "ServiceAccountReady"]) ctx.condition(type, true, "Ready");
    await reportCronJobs(ctx, [purge]);

    const job = dbSyncJobFor(glance);
    const work = dbSyncDigest(config, glance, files);
    const done = ctx.status.hash?.dbsync;
    // Until the work is done the rest of the Job counts too, or a pod that cannot start would outlive its correction.
    const key = done?.startsWith(work) ? done : `${work}-${digestUnder(config, job.spec)}`;
    const keep = glance.spec.preserveJobs;
    async function runJobs(): Promise<boolean> {
      const synced = await runJob(ctx, "dbsync", job, { key, keep });
      if (limits) await runJob(ctx, "limits", limits, { key: digestUnder(config, limits.spec), keep });
      else delete ctx.status.hash?.limits;
      return synced;
    }
    const jobs = runJobs();

    const wanted = glanceApisFor(glance, (name) => {
      // An apply cannot remove the note that a refusal patched in until it has written one itself.
      const stale = existing.some((api) => apiNameOf(api) === name && noteOn(api));
      return noteFor(name, ignored) || (stale ? "" : undefined);
    });
    const removed = existing.filter((api) => !wanted.some(({ metadata }) => metadata.name === api.metadata.name));
    const applied = wanted.map(async (api) => {
      // An API that exists takes a new image only once the database has been migrated for it. A new one need not wait.
      const mayUpgrade = all.some(({ metadata }) => metadata.name === api.metadata.name) && (await jobs);
      return ctx.apply(api, { preserve: mayUpgrade ? [] : ["spec.containerImage"] });
    });
    const [apis] = await Promise.all([
      Promise.all(applied),
      jobs.then(() => ctx.prune(Job)),
      ...removed.map((api) => ctx.delete(api)),
    ]).finally(() => jobs); // The Jobs go on even if an API is rejected.
    Object.assign(ctx.status, statusFrom(apis), {
      databaseHostname: databaseHostOf(glance),
      notificationBusSecret: bus && busSecret,
    });
    const worst = worstOf(apis);
    ctx.condition("GlanceAPIReady", !worst, worst?.reason ?? "Ready", worst?.message);
    if (worst && worst.reason !== "Requested") ctx.condition("Ready", false, worst.reason, worst.message);
  },
});

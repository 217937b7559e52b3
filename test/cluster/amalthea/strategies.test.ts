import { Ingress, PersistentVolumeClaim, Pod, Service, StatefulSet } from "rouse";
import { conditionOf, imageThat } from "rouse/testing";
import { expect } from "vitest";
import controllers from "../../../functions/amalthea/index.js";
import { scenarios } from "../../support/scenarios.js";
import { rewritePodTemplates } from "../../support/webhook.js";
import {
  createSession,
  edit,
  getSession,
  hibernate,
  INGRESS,
  podSpec,
  resume,
  running,
  untilImage,
  untilReason,
  untilState,
} from "./session.js";

const HELD = { reconcileStrategy: "whenFailedOrHibernated" };
const NEVER = { reconcileStrategy: "never" };

scenarios("an AmaltheaSession's strategy", { controllers }, (scenario) => {
  scenario("always: applies an edit at once, to pull secrets, service account and fsGroup too", async (rouse) => {
    const { status } = await running(rouse, { serviceAccountName: "default", imagePullSecrets: [{ name: "old" }] });
    await edit(rouse, {
      session: { image: "lab:2", runAsGroup: 7 },
      serviceAccountName: null,
      imagePullSecrets: [{ name: "new" }],
    });
    await untilImage(rouse, "lab:2");
    const spec = await podSpec(rouse);
    expect(spec).toMatchObject({ imagePullSecrets: [{ name: "new" }], securityContext: { fsGroup: 7 } });
    expect(spec.serviceAccountName).toBeUndefined();
    const after = await untilState(rouse, "Running");
    expect(after.status.runID).toBe(status.runID);
    expect(conditionOf(after, "UpToDate").status).toBe("True");
  });

  scenario("whenFailedOrHibernated: holds an edit, says so, and applies it once hibernated", async (rouse) => {
    await running(rouse, { ...HELD, session: { resources: { requests: { cpu: "1000m" } } } });
    await rouse.settle();
    expect(conditionOf(await getSession(rouse), "UpToDate").status).toBe("True");
    const before = await rouse.get(StatefulSet, "s");

    await edit(rouse, { session: { image: "lab:2", port: 9000, storage: { size: "2Gi" } } });
    const { message } = await untilReason(rouse, "UpToDate", "HeldBack");
    expect(message).toContain("when the session is hibernated or fails");
    expect(message).toContain("StatefulSet s (spec.template.spec.containers[name=amalthea-session].image");
    expect(message).toContain("PersistentVolumeClaim s (spec.resources.requests.storage)");
    expect(message).toContain("Service s (spec.ports[name=amalthea-http].targetPort)");
    expect((await rouse.get(StatefulSet, "s")).spec).toEqual(before.spec);
    expect((await rouse.get(Service, "s")).spec.ports[0].targetPort).toBe(8000);
    expect(conditionOf(await getSession(rouse), "Ready").status).toBe("True");

    await hibernate(rouse);
    await untilReason(rouse, "UpToDate", "Applied");
    expect((await rouse.get(PersistentVolumeClaim, "s")).spec.resources.requests.storage).toBe("2Gi");
    expect((await rouse.get(Service, "s")).spec.ports[0].targetPort).toBe(9000);
    await resume(rouse);
    await untilImage(rouse, "lab:2");
  });

  scenario("whenFailedOrHibernated: lets a fix reach a failed session", async (rouse) => {
    await createSession(rouse, { ...HELD, session: { image: imageThat("image-pull-back-off") } });
    await untilState(rouse, "Failed");
    await edit(rouse, { session: { image: "lab:2" } });
    const { status } = await untilState(rouse, "Running");
    expect(status).not.toHaveProperty("failingSince");
    expect(status).not.toHaveProperty("error");
  });

  scenario("never: holds a removed field through hibernation, until the strategy changes", async (rouse) => {
    const first = await running(rouse, { ...NEVER, session: { workingDir: "/old" } });
    await edit(rouse, { session: { workingDir: null }, template: { metadata: { labels: { team: "a" } } } });
    expect((await untilReason(rouse, "UpToDate", "HeldBack")).message).toContain("Set spec.reconcileStrategy");
    await hibernate(rouse);
    const { status } = await resume(rouse);
    const pod = await rouse.get(Pod, "s-0");
    expect(pod.spec.containers[0].workingDir).toBe("/old");
    expect(pod.metadata.labels.team).toBeUndefined();
    expect(pod.metadata.annotations["renku.io/run_id"]).toBe(status.runID);
    expect(status.runID).not.toBe(first.status.runID);

    await edit(rouse, { reconcileStrategy: "always" });
    await rouse.until(Pod, "s-0", ({ metadata, spec }) => metadata.labels.team && !spec.containers[0].workingDir);
  });

  scenario("never: holds nothing back for what a webhook rewrites, but does for an edit by hand", async (rouse, t) => {
    await rewritePodTemplates(t, rouse, StatefulSet);
    await running(rouse, { ...NEVER, session: { resources: { requests: { cpu: "100m" } } } });
    await rouse.settle();
    expect(conditionOf(await getSession(rouse), "UpToDate").status).toBe("True");
    expect((await podSpec(rouse)).containers[0].resources.requests.cpu).toBe("250m");
    expect((await rouse.get(StatefulSet, "s")).metadata.generation).toBe(1);

    await rouse.patch(StatefulSet, "s", [
      { op: "replace", path: "/spec/template/spec/containers/0/image", value: "x" },
    ]);
    await untilImage(rouse, "x");
    await rouse.settle();
    expect(conditionOf(await getSession(rouse), "UpToDate").message).toMatch(/s \([^,]*\.image\)$/);
    expect((await podSpec(rouse)).containers[0].image).toBe("x");
  });

  scenario("never: syncs the four scheduling fields, and makes a missing child from the new spec", async (rouse) => {
    await running(rouse, NEVER);
    const term = { matchExpressions: [{ key: "kubernetes.io/os", operator: "Exists" }] };
    const scheduling = {
      nodeSelector: { "kubernetes.io/os": "linux" },
      tolerations: [{ key: "gpu", operator: "Exists" }],
      affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [term] } } },
      priorityClassName: "system-cluster-critical",
    };
    await edit(rouse, { ...scheduling, session: { image: "lab:2", port: 9000 } });
    await untilReason(rouse, "UpToDate", "HeldBack");
    expect(await podSpec(rouse)).toMatchObject({ ...scheduling, containers: [{ image: "lab:1" }] });
    await rouse.delete(Service, "s");
    await rouse.until(Service, "s", ({ spec }) => spec.ports[0].targetPort === 9000);
  });

  scenario("publishes no Ingress while the authentication added with it is held back", async (rouse) => {
    await running(rouse, NEVER);
    await edit(rouse, { ingress: INGRESS, authentication: { type: "token", secretRef: { name: "t", key: "k" } } });
    await untilReason(rouse, "RoutingReady", "IngressWithheld");
    expect(await rouse.find(Ingress, "s")).toBeUndefined();
    await edit(rouse, { reconcileStrategy: "always" });
    await untilReason(rouse, "RoutingReady", "IngressOperational");
    expect((await rouse.get(Service, "s")).spec.ports[0].targetPort).toBe(65535);
  });
});

import { readFileSync } from "node:fs";
import { Pod, Service, StatefulSet } from "../../shared/kube/builtin-kinds.js";
import type { Call } from "../../shared/kube/transport.js";
import { CHECK_INS, checkInSpecOf } from "../../shared/protocol/check-in.js";
import { receiptOf } from "../../shared/protocol/receipt-homes.js";
import { pause, systemClock } from "../../shared/runtime/clock.js";
import { INSTALL } from "../install/names.js";
import { conditionOf } from "../testing/condition.js";
import { eventually } from "../testing/eventually.js";
import { NAME, Session } from "./session.js";
import { setStage, type Stage } from "./stage.js";
import type { Step, Tour } from "./tour.js";

const [OLD_IMAGE, NEW_IMAGE] = ["notebook:1", "notebook:2"];
const SILENCE_MS = 5000;

const imageOf = (pod: { containers: { image?: string }[] } | undefined): string | undefined =>
  pod?.containers[0]?.image;
const passesIn = (logFile: string): number =>
  readFileSync(logFile, "utf8").match(/"message":"(reconciled|pass )/g)?.length ?? 0;

const STEPS: Step<Stage>[] = [
  {
    title: `Create the AmaltheaSession "${NAME}", which takes edits only while failed or hibernated`,
    async run({ client }) {
      const spec = { reconcileStrategy: "whenFailedOrHibernated", hibernated: false, session: { image: OLD_IMAGE } };
      await client.create(Session, { metadata: { name: NAME }, spec });
      const session = await client.until(Session, NAME, (each) => receiptOf(each, "amalthea"));
      const set = await client.until(StatefulSet, NAME);
      const receipt = receiptOf(session, "amalthea");
      const kinds = new Set(receipt?.inputs.map(({ kind }) => kind.split(".")[0]));
      return `StatefulSet ${set.metadata.name} exists, and the pass left a receipt in the session's ${receipt?.home} for ${[...kinds].join(", ")}`;
    },
  },
  {
    title: "Wait for Kubernetes to start its pod",
    async run({ client }) {
      const { status } = await client.until(Session, NAME, (each) => each.status?.state === "Running");
      const pod = await client.get(Pod, `${NAME}-0`);
      return `the session is ${status?.state}: pod ${pod.metadata.name} runs ${imageOf(pod.spec)} on ${pod.spec?.nodeName}`;
    },
  },
  {
    title: `Change its image to ${NEW_IMAGE}`,
    async run({ client }) {
      await client.patch(Session, NAME, { spec: { session: { image: NEW_IMAGE } } });
      const session = await client.until(Session, NAME, (each) => conditionOf(each, "UpToDate")?.status === "False");
      const image = imageOf((await client.get(StatefulSet, NAME)).spec?.template.spec);
      if (image !== OLD_IMAGE) throw new Error(`the StatefulSet already has ${image}`);
      return `the StatefulSet still has ${image}. UpToDate is False: ${conditionOf(session, "UpToDate")?.message}`;
    },
  },
  {
    title: "Hibernate it",
    async run({ client }) {
      await client.patch(Session, NAME, { spec: { hibernated: true } });
      const { status } = await client.until(Session, NAME, (each) => each.status?.state === "Hibernated");
      await client.untilGone(Pod, `${NAME}-0`);
      return `the session is ${status?.state}, with ${(await client.get(StatefulSet, NAME)).spec?.replicas} replicas and no pod`;
    },
  },
  {
    title: "See the edit released",
    async run({ client }) {
      const set = await client.until(StatefulSet, NAME, ({ spec }) => imageOf(spec?.template.spec) === NEW_IMAGE);
      const session = await client.until(Session, NAME, (each) => conditionOf(each, "UpToDate")?.status === "True");
      return `the StatefulSet has ${imageOf(set.spec?.template.spec)}, and UpToDate is ${conditionOf(session, "UpToDate")?.status}`;
    },
  },
  {
    title: "Delete its Service",
    async run({ client }) {
      const { uid } = (await client.get(Service, NAME)).metadata;
      await client.delete(Service, NAME);
      const restored = await client.until(Service, NAME, ({ metadata }) => metadata.uid !== uid);
      return `the Service is back: uid ${uid.slice(0, 8)} became ${restored.metadata.uid.slice(0, 8)}`;
    },
  },
  {
    title: "Ask which code the function runs",
    async run({ client }) {
      const call: Call = { verb: "get", resource: CHECK_INS, namespace: INSTALL.namespace, name: "amalthea" };
      const { epoch } = await eventually("the check-in", async () =>
        checkInSpecOf((await client.admin.call(call)).body),
      );
      await client.until(Session, NAME, (each) => receiptOf(each, "amalthea")?.epoch === epoch);
      return `it answered the forwarder's check-in with the epoch ${epoch}, which the session's receipt bears too`;
    },
  },
  {
    title: "Do nothing",
    run: ({ client, logFile }) =>
      // The last step's pass may still be ending, so this waits for the first silent stretch.
      eventually(
        "silence",
        async () => {
          const look = async (): Promise<[string, number]> => [
            (await client.get(Session, NAME)).metadata.resourceVersion,
            passesIn(logFile),
          ];
          const [version, passes] = await look();
          await pause(systemClock, SILENCE_MS);
          const [versionAfter, passesAfter] = await look();
          if (version !== versionAfter || passes !== passesAfter) return undefined;
          return `${passesAfter - passes} passes in ${SILENCE_MS / 1000} s, after ${passes} in all; the session is still at version ${version}`;
        },
        3 * SILENCE_MS,
      ),
  },
  {
    title:
      "Replace the queue with the relay, on which the function needs no access to the cluster, and wake the session",
    async run({ client, moveToRelay }) {
      await moveToRelay();
      await client.patch(Session, NAME, { spec: { hibernated: false } });
      const { status } = await client.until(Session, NAME, (each) => each.status?.state === "Running");
      const pod = await client.get(Pod, `${NAME}-0`);
      return `the same controller woke it: the session is ${status?.state}, and its pod runs ${imageOf(pod.spec)}`;
    },
  },
];

export const MAIN_TOUR: Tour<Stage> = {
  title: "Rouse: watch event → SQS → function → status",
  keepCommand: "npm start -- --keep",
  setStage,
  steps: STEPS,
};

// The pages on managing many clusters. reader.ts explains the plans.
import { newCluster, runPodsOf, WATCHING } from "./assumptions.js";

const guide = (page, plan) => ({ page: `docs/guides/fleet/${page}.md`, continues: true, ...plan });

const CUT_OFF = "delete deployment till";
const SANDBOX_IS_UP = /Ctrl-C stops it/;

/** Starts a cluster whose pods run for each of these variables, and sets it to that cluster's kubeconfig. */
const provideClusters = (reader, ...variables) =>
  Promise.all(
    variables.map(async (variable) => {
      const cluster = await newCluster(reader);
      runPodsOf(reader, cluster);
      reader.env[variable] = cluster.sandbox.kubeconfig;
    }),
  );

export const FLEET = {
  "joining clusters whose pods run": [
    guide("joining", { continues: false, setUp: (reader) => provideClusters(reader, "HUB", "SHOP", "SHOP2") }),
    guide("canaries", {
      // The cluster that has just left the fleet joins again, under another name.
      setUp: (reader) => reader.run('SHOP1=$SHOP; kubectl --kubeconfig "$SHOP1" delete namespace rouse-system'),
      blocks: {
        "fleet approve": {
          after: (reader) => reader.run("kubectl wait --for=condition=Ready fleetapp/rouse --timeout=3m"),
        },
      },
    }),
  ],

  "managing a fleet of sandboxes": [
    guide("README", {
      continues: false,
      upTo: CUT_OFF,
      blocks: {
        "rouse sandbox": {
          keepsRunning: SANDBOX_IS_UP,
          async after(reader, _job, code) {
            await Promise.all([1, 2].map(() => reader.keepRunning(code, SANDBOX_IS_UP)));
            const [HUB, NORTH, SOUTH] = reader.jobs.map(({ output }) => /KUBECONFIG=(\S+)/.exec(output)[1]);
            Object.assign(reader.env, { HUB, NORTH, SOUTH });
          },
        },
        "--functions fleet": { keepsRunning: WATCHING },
        "--hub north.kubeconfig": { keepsRunning: WATCHING },
        "--hub south.kubeconfig": { keepsRunning: WATCHING },
        "member/north": { prints: /^north +Connected.*\nsouth +Connected/m },
        "fleet why north": { prints: /FleetApp till[^]*must be greater than or equal to 0/ },
      },
    }),
    guide("apps"),
    guide("rollouts", {
      blocks: {
        "> next.yaml": { prints: /rollout of FleetApp till/ },
        "-f shop.yaml": { mayExit: 3, prints: /FleetApp shop/ },
        // That deletes the app which the other pages use.
        "--removal": {
          after: (reader) =>
            reader.run(`
              kubectl apply --server-side -f app.yaml
              kubectl wait --for=condition=Ready fleetapp/till --timeout=2m`),
        },
      },
    }),
    guide("operating", {
      blocks: {
        "LAST CONTACT": { prints: /^MEMBER +STATE +LAST CONTACT +KUBERNETES +ROUSE +READY +APPS +EPOCHS +NOTES$/m },
      },
    }),
    guide("recovery", {
      // The page before has removed this member.
      setUp: (reader) => reader.run("npx rouse fleet join south --label role=shop --hub-file again.kubeconfig"),
    }),
    guide("README", { from: CUT_OFF, setUp: (reader) => reader.stop(reader.jobs.slice(0, 1)) }),
  ],
};

// The pages on writing and testing controllers. reader.ts explains the plans.
import { writeFileSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { blocksOf } from "../../support/guides.js";
import { DEV, emptyCluster, provideQueue, WATCHING } from "./assumptions.js";

const STARTER = "docs/examples/starter/README.md";
const TUTORIAL = "docs/start/tutorial.md";

/** Runs in a copy of the checkout, and makes the project that every other page starts from. */
export const MAKE_A_PROJECT = { page: TUTORIAL, upTo: "npm run dev" };

const deploy = (page) => ({ page, from: "rouse render", setUp: emptyCluster });
export const FIRST_DEPLOYS = [deploy(TUTORIAL), deploy(STARTER)];

/** The next page of a reader whose `rouse dev` still runs. */
const onward = (page, plan) => ({ page: `docs/guides/${page}.md`, continues: true, ...plan });
const DEV_STILL_RUNS = { "npm run dev": { alreadyRunning: true } };

export const WRITING = {
  "writing controllers under rouse dev": [
    {
      page: TUTORIAL,
      from: "npm run dev",
      upTo: "rouse render",
      blocks: {
        "npm run dev": DEV,
        "rouse why": { prints: /^Website default\/hello is ready/ },
        "npm test": { prints: /1 passed/ },
        "get secrets": { prints: /secret\/registry/ },
      },
    },
    onward("other-kinds", {
      blocks: {
        ...DEV_STILL_RUNS,
        "rouse why": { prints: /Deployment\S* default\/api is ready/ },
      },
    }),
    onward("sets", { blocks: DEV_STILL_RUNS }),
  ],

  "serving several versions": [
    {
      page: STARTER,
      upTo: "rouse render",
      // Its `npm install` would remove a link to the shared packages, and has nothing to fetch once they are here.
      setUp: (reader) => reader.run('shared=$(readlink node_modules); rm node_modules; cp -al "$shared" node_modules'),
      blocks: { "npm run dev": DEV },
    },
    onward("versions", {
      blocks: {
        ...DEV_STILL_RUNS,
        "kubectl get apps.v1alpha1": { prints: /"size":2.*\n.*"replicas":2/ },
        "--dry-run": { prints: /^\["v1"\]$/m },
        "stored 1,000 objects": { prints: /^apps.example.com: / },
        "--field-selector": { prints: /^shop /m },
      },
    }),
  ],

  "testing controllers": [{ page: "docs/guides/testing.md" }, { page: "docs/guides/checker.md" }],

  "running Rouse as processes": [
    {
      page: "docs/guides/admission.md",
      blocks: {
        "rouse dev": DEV,
        "is invalid": { mayExit: 1 },
        "kubectl get widget/shop": { prints: /^shop-token$/m },
        "rouse key new": {
          before: (reader) => Promise.all([reader.stop(), emptyCluster(reader), provideQueue(reader)]),
        },
        "rouse worker": { keepsRunning: /"polling"/ },
        "rouse forward": {
          keepsRunning: WATCHING,
          after: (reader) =>
            reader.run(`
              kubectl create secret generic shop-token --from-literal=token=example
              kubectl create -f widget.yaml -o jsonpath='{.spec.ref}' | grep shop-token
              kubectl wait widget/shop --for=condition=Ready --timeout=60s`),
        },
      },
    },
    {
      page: "docs/guides/relay.md",
      setUp: emptyCluster,
      blocks: {
        "rouse serve": { keepsRunning: /"serving"/ },
        "rouse forward": {
          keepsRunning: WATCHING,
          after: (reader) =>
            reader.run(`
              kubectl apply -f functions/website/sample.yaml
              kubectl wait website/hello --for=condition=Ready --timeout=60s`),
        },
      },
    },
    {
      page: "docs/guides/migrating.md",
      setUp: emptyCluster,
      blocks: {
        "rouse plan": {
          before({ env }) {
            const { code } = blocksOf("docs/guides/migrating.md").find(({ code }) => code.includes("replaces:"));
            mkdirSync(join(env.PWD, "functions/cache"));
            writeFileSync(join(env.PWD, "functions/cache/index.ts"), code);
          },
          prints: /Deployment\S* default\/sessions/,
        },
        "rouse run": { keepsRunning: WATCHING },
        "rouse why": { prints: /^NAME .*\nsessions-.*\nCache default\/sessions is ready/m },
      },
    },
  ],
};

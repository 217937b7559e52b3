import { readdirSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";
import { BaseSequencer } from "vitest/node";
import { fileImports } from "./infra/build/file-imports.ts";

// The sandbox's servers collect garbage less often, which saves the API server a quarter of its CPU time.
process.env.GOGC ??= "400";

const source = (path) => fileURLToPath(new URL(path, import.meta.url));
const onCluster = { testTimeout: 180_000, hookTimeout: 300_000, maxConcurrency: 4 };
const project = (test) => ({ extends: true, test });
// Loading the modules anew for each file would cost over a second each. So a helper of these tests must
// keep no state, and declare no tests or hooks, at its top level.
const onSharedCluster = { ...onCluster, isolate: false };
const underOwnCrds = { globalSetup: "test/support/own-crds.setup.ts", ...onSharedCluster };
const bundled = `test/cluster/{${readdirSync(source("functions")).join()}}`;
const underUpstreamCrds = "**/*.upstream.test.ts";

/** The guides and the checker keep the cores busy for minutes, so each starts beside system tests that mostly wait. */
const FIRST = ["guides", "aws-clusters", "release/mix", "install-remote", "checker-bundled"];

class BusyBesideWaiting extends BaseSequencer {
  async sort(files) {
    const rank = ({ moduleId }) => {
      const index = FIRST.findIndex((name) => moduleId.endsWith(`/test/system/${name}.test.ts`));
      return index < 0 ? FIRST.length : index;
    };
    return (await super.sort(files)).toSorted((a, b) => rank(a) - rank(b));
  }
}

export default defineConfig({
  plugins: [fileImports()],
  resolve: {
    alias: [
      { find: /^rouse$/, replacement: source("shared/index.ts") },
      { find: /^rouse\/fleet$/, replacement: source("shared/fleet/index.ts") },
      { find: /^rouse\/testing$/, replacement: source("infra/testing/index.ts") },
    ],
  },
  test: {
    maxWorkers: 2,
    sequence: { sequencer: BusyBesideWaiting },
    env: {
      AWS_EC2_METADATA_DISABLED: "true",
      AWS_ACCESS_KEY_ID: "local",
      AWS_SECRET_ACCESS_KEY: "local",
      AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true",
    },
    projects: [
      project({ name: "unit", include: ["test/unit/**/*.test.ts"], testTimeout: 60_000, isolate: false }),
      // The library, and upstream's samples for each bundled function.
      project({
        name: "cluster",
        include: ["test/cluster/**/*.test.ts"],
        exclude: [underUpstreamCrds, `${bundled}/!(samples|compatibility).test.ts`],
        ...underOwnCrds,
      }),
      project({
        name: "bundled",
        include: [`${bundled}/!(samples|compatibility).test.ts`],
        exclude: [underUpstreamCrds],
        ...underOwnCrds,
      }),
      // A cluster can hold only one CRD of each name: Rouse's own, or the upstream project's.
      project({
        name: "upstream",
        include: ["test/cluster/**/*.upstream.test.ts"],
        globalSetup: "test/support/upstream-crds.setup.ts",
        ...onSharedCluster,
      }),
      // Members and FleetApps are cluster-scoped, so each file has clusters of its own.
      project({ name: "fleet", include: ["test/fleet/**/*.test.ts"], ...onCluster }),
      project({ name: "system", include: ["test/system/**/*.test.ts"], ...onCluster, testTimeout: 600_000 }),
      project({ name: "containers", include: ["test/containers/**/*.test.ts"], ...onCluster, testTimeout: 1_200_000 }),
      project({ name: "real", include: ["test/real/**/*.test.ts"], ...onCluster, hookTimeout: 1_800_000 }),
      project({ name: "faults", include: ["test/faults/**/*.test.ts"], ...onCluster, testTimeout: 1_800_000 }),
    ],
  },
});

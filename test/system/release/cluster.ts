import { dirname } from "node:path";
import { startHarness, startSandbox } from "rouse/testing";
import { afterAll, beforeAll } from "vitest";
import { startLocalSqs } from "../../../infra/sandbox/local-sqs.js";
import { shellIn } from "./shell.js";
import peers from "./project/functions/peers/index.js";

/** A sandbox and a local SQS server, for one test file. Both are there once its tests run. */
export function useCluster() {
  const cluster = {
    kubectl(args, input) {
      const { kubectl, kubeconfig } = cluster.sandbox;
      return shellIn(dirname(kubeconfig))(kubectl, [`--kubeconfig=${kubeconfig}`, "--cache-dir=cache", ...args], input);
    },
    /** Applies manifests with the command that the docs give. */
    apply: (yaml, ...flags) =>
      cluster.kubectl(
        ["apply", "--server-side", "--field-manager=rouse", "--validate=false", "-f", "-", ...flags],
        yaml,
      ),
    async applyCrds(yaml) {
      const names = (await cluster.apply(yaml, "--output=name")).trim().split("\n");
      await cluster.kubectl(["wait", "--for=condition=Established", ...names]);
    },
    /** An administrator's client in a new namespace. It is a harness that never starts, so it runs no pass itself. */
    async newClient({ onTestFinished }) {
      const options = { cluster: cluster.sandbox, controllers: peers, installCrds: false, start: false };
      const client = await startHarness(options);
      onTestFinished(() => client.close());
      return client;
    },
  };
  beforeAll(async () => {
    cluster.sqs = await startLocalSqs();
    cluster.sandbox = await startSandbox();
  });
  afterAll(() => Promise.all([cluster.sqs?.stop(), cluster.sandbox?.stop()]));
  return cluster;
}

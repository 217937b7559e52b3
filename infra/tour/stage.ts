import { readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { silentLog } from "../../shared/runtime/log.js";
import { loadFunctions } from "../build/load.js";
import { installCrd, prepareRecords, resourceCrdsOf } from "../install/crds.js";
import { INSTALL } from "../install/names.js";
import { kubectlAdvice } from "../sandbox/advice.js";
import { startSandbox } from "../sandbox/index.js";
import { startLocalSqs } from "../sandbox/local-sqs.js";
import { freePort } from "../sandbox/ports.js";
import { TestClient } from "../testing/client.js";
import { connectAs } from "../testing/cluster.js";
import { eventually } from "../testing/eventually.js";
import { Servers, showingRouse } from "./processes.js";
import type { Scenery, TourFlags } from "./tour.js";

const CLUSTER = "tour";

export interface Stage extends Scenery {
  client: TestClient;
  /** Where the forwarder and the function log. */
  logFile: string;
  /** Replaces the queue's forwarder and function with those of the relay, which serve metrics at the same addresses. */
  moveToRelay(): Promise<void>;
}

/** The sandbox, a local SQS server, and the forwarder and the function, each in a process of its own. */
export async function setStage(say: (line: string) => void, { metricsPorts }: TourFlags): Promise<Stage> {
  const [sandbox, sqs, functions] = await Promise.all([
    startSandbox({ onProgress: say }),
    startLocalSqs(),
    loadFunctions(["amalthea"]),
  ]);
  const admin = connectAs(sandbox, sandbox.adminToken);
  for (const crd of resourceCrdsOf(functions)) await installCrd(admin, crd);
  await prepareRecords(admin, silentLog, INSTALL.namespace);
  const queueUrl = await sqs.createQueue("rouse-amalthea");
  say(`A local SQS server is at ${sqs.endpoint}`);

  const folder = dirname(sandbox.kubeconfig);
  const logFile = join(folder, "rouse.log");
  const servers = new Servers();
  const env = { ...sqs.env, KUBECONFIG: sandbox.kubeconfig };
  const [forwarderPort, functionPort] = metricsPorts ?? [await freePort(), await freePort()];

  /** Returns a line that says where the process is. */
  function start(command: "forward" | "worker" | "serve", flags: string[]): string {
    const [role, port] = command === "forward" ? ["forwarder", forwarderPort] : ["function", functionPort];
    const args = [command, "--functions", "amalthea", "--listen", `127.0.0.1:${port}`, ...flags];
    const pid = servers.start(`the ${role}`, args, command === "serve" ? {} : env, logFile);
    return `The ${role} is process ${pid} (rouse ${command}), with metrics at http://127.0.0.1:${port}/metrics`;
  }

  async function moveToRelay(): Promise<void> {
    const [registry, keyFile] = [join(folder, "registry.json"), join(folder, "relay.key")];
    const rouse = showingRouse(say, sandbox.kubeconfig, folder);
    const [key] = await Promise.all([
      rouse(["key", "new", CLUSTER, "--registry", "registry.json"], { showsOutput: false }),
      servers.stop(),
    ]);
    writeFileSync(keyFile, key.stdout, { mode: 0o600 });
    say(`   ${start("serve", ["--registry", registry, "--port", "0"])}`);
    const url = await eventually(
      "the function's URL",
      () => /"message":"serving",.*"url":"([^"]+)"/.exec(readFileSync(logFile, "utf8"))?.[1],
    );
    const relay = ["--relay-url", `${url}/{function}`, "--relay-key-file", keyFile];
    say(`   ${start("forward", ["--cluster", CLUSTER, ...relay])}`);
  }

  for (const command of ["forward", "worker"] as const)
    say(start(command, ["--cluster", CLUSTER, "--queue-url", queueUrl]));

  return {
    client: new TestClient(admin, "default"),
    logFile,
    moveToRelay,
    logFiles: [logFile],
    advice: kubectlAdvice(sandbox, "kubectl get amaltheasessions"),
    crashed: servers.crashed,
    async stop() {
      await servers.stop();
      admin.close();
      await Promise.all([sqs.stop(), sandbox.stop()]);
    },
  };
}

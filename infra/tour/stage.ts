import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { openSync } from "node:fs";
import { dirname, join } from "node:path";
import { silentLog } from "../../shared/runtime/log.js";
import { loadFunctions } from "../build/load.js";
import { packageRoot } from "../build/package-root.js";
import { installCrd, prepareRecords, resourceCrdsOf } from "../install/crds.js";
import { INSTALL } from "../install/names.js";
import { startSandbox, type Sandbox } from "../sandbox/index.js";
import { startLocalSqs } from "../sandbox/local-sqs.js";
import { TestClient } from "../testing/client.js";
import { connectAs } from "../testing/cluster.js";

export interface Stage {
  sandbox: Sandbox;
  client: TestClient;
  /** Where the forwarder and the function log. */
  logFile: string;
  /** Rejects if either of them exits. */
  crashed: Promise<never>;
  stop(): Promise<void>;
}

/** Preloaded into each child: when this process dies, however it dies, the child's standard input ends. */
const EXIT_WITH_PARENT = "data:text/javascript,process.stdin.on('end',()=>process.exit(1)).resume().unref()";

/** The sandbox, a local SQS server, and the forwarder and the function, each in a process of its own. */
export async function setStage(say: (line: string) => void): Promise<Stage> {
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

  const logFile = join(dirname(sandbox.kubeconfig), "rouse.log");
  const log = openSync(logFile, "a");
  const inherited = Object.entries(process.env).filter(([name]) => !/^(AWS|ROUSE)_/.test(name));
  const env = { ...Object.fromEntries(inherited), ...sqs.env, KUBECONFIG: sandbox.kubeconfig };
  const start = (command: string, role: string): ChildProcess => {
    const flags = ["--functions", "amalthea", "--cluster", "tour", "--queue-url", queueUrl];
    const args = ["--import", EXIT_WITH_PARENT, join(packageRoot(), "dist", "cli.js"), command, ...flags];
    const child = spawn(process.execPath, args, { env, stdio: ["pipe", log, log] });
    say(`The ${role} is process ${child.pid} (rouse ${command})`);
    return child;
  };
  const children = [start("forward", "forwarder"), start("worker", "function")];
  const exits = children.map((child) => once(child, "exit"));
  const crashed = Promise.race(exits).then(() => Promise.reject(new Error("the forwarder or the function exited")));
  crashed.catch(() => {}); // They also exit when the tour stops them.

  return {
    sandbox,
    client: new TestClient(admin, "default"),
    logFile,
    crashed,
    async stop() {
      children.forEach((child) => child.kill());
      await Promise.all(exits);
      admin.close();
      await Promise.all([sqs.stop(), sandbox.stop()]);
    },
  };
}

import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, test } from "vitest";
import { AmaltheaSession } from "../../functions/amalthea/index.js";
import { untilServed } from "../../infra/install/crds.js";
import { eventually } from "../../infra/testing/eventually.js";
import { renewLease } from "../cluster/operate/scope.js";
import { kubeconfigFor, runCli, startCli, tempFolder } from "../support/cli.js";
import { Greeting } from "./install-project/functions/greeter/index.js";
import { ownCluster, render } from "./install-cluster.js";

const SAMPLE = readFileSync("functions/amalthea/sample.yaml", "utf8");
const cluster = ownCluster();

test.for(["why", "plan", "status", "pause", "resume", "poke", "release", "doctor", "dlq", "cost"])(
  "rouse %s refuses an unknown format",
  async (name, context) => {
    const { code, stderr } = await runCli(context, [name, "-o", "xml"]);
    expect([code, stderr]).toEqual([2, expect.stringContaining("Allowed choices are json")]);
  },
);

test("cost needs no cluster", async (context) => {
  const { code, stdout } = await runCli(context, ["cost", "--operators=3", "--pod-price=5", "-o", "json"]);
  expect([code, JSON.parse(stdout).bills[0].dollars.total]).toEqual([0, 30]);
});

test("a session is planned, explained, paused and found stale, from a folder with no code", async (context) => {
  const cwd = tempFolder(context);
  const options = { cwd, env: { KUBECONFIG: cluster.sandbox.kubeconfig, NO_COLOR: "1" } };
  const rouse = (line, more) => runCli(context, line.split(" "), { ...options, ...more });
  const exits = (line, code) =>
    eventually(`rouse ${line} to exit with ${code}`, async () => {
      const result = await rouse(line);
      expect(result.code, result.stdout + result.stderr).toBe(code);
      return result.stdout;
    });
  const running = startCli(context, ["run", "--functions=amalthea", "--install-crds"], options);
  await running.logged("watching");

  const input = Buffer.from(`\ufeff${SAMPLE.replaceAll("\n", "\r\n")}`, "utf16le");
  const planned = await rouse("plan -f -", { input, env: { ...options.env, NO_COLOR: "", FORCE_COLOR: "1" } });
  expect(planned.code, planned.stdout + planned.stderr).toBe(3);
  expect(planned.stdout).toContain("\x1b[32m+kind: StatefulSet\x1b[39m");
  expect(await cluster.in("default").list(AmaltheaSession)).toEqual([]);
  expect(await rouse("plan -f -", { input: "a: b: c" })).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/^rouse: standard input:1: /),
  });

  await exits("doctor", 0);
  expect(await rouse("status typo")).toMatchObject({ code: 1, stdout: "" });
  expect(await rouse("why ams")).toMatchObject({ code: 2, stderr: expect.stringContaining("rouse status ams") });
  expect(JSON.parse((await rouse("cost --measure=1s -o json")).stdout).workload.operators).toBe(1);

  // The record of an install, and nothing else of it.
  const { stdout: install } = await rouse("render --functions=amalthea --image=example.test/rouse:1");
  const wanted = install.split(/^---\n/m).filter((each) => /^kind: (Namespace|ConfigMap)$/m.test(each));
  await cluster.apply([...wanted, SAMPLE].join("---\n"));
  expect(await exits("why ams/notebook", 0)).toMatch(/^AmaltheaSession default\/notebook is ready/);
  await exits("plan amss notebook --functions=amalthea", 0);
  expect(await exits("doctor", 3)).toMatch(/^fail +leader +no replica holds the Lease/m);

  const watching = startCli(context, ["status", "--watch", "--interval=200ms", "-o", "json"], options);
  await eventually("a ready row", () => watching.stdout.includes('"ready":1'));
  expect((await rouse("pause ams/notebook")).stdout).toBe("AmaltheaSession default/notebook paused\n");
  await eventually("a paused row", () => watching.stdout.includes('"paused":1'));
  await Promise.all([running.stop(), watching.stop()]);
  expect((await rouse("resume ams -l=!absent -A")).stdout).toBe("AmaltheaSession default/notebook resumed\n");
  await cluster.kubectl(["delete", "service", "notebook"]);
  expect(await exits("why ams/notebook --stale-after=1ms", 3)).toMatch(/is stale: .* and no pass has answered\n/);
});

test("a cluster that never answers is a row, and so is a current context whose cluster is gone", async (context) => {
  const silent = createServer((socket) => socket.on("error", () => {}).resume());
  await once(silent.listen(0, "127.0.0.1"), "listening");
  context.onTestFinished(() => void silent.close());
  const config = JSON.parse(readFileSync(kubeconfigFor(context, cluster.sandbox, cluster.sandbox.adminToken), "utf8"));
  config.clusters.push({ name: "silent", cluster: { server: `https://127.0.0.1:${silent.address().port}` } });
  config.contexts.push({ name: "silent", context: { cluster: "silent", user: "test" } });
  config.contexts.push({ name: "gone", context: { cluster: "gone", user: "test" } });
  config["current-context"] = "gone";
  const path = join(tempFolder(context), "kubeconfig");
  writeFileSync(path, JSON.stringify(config));
  const flags = ["--all-contexts", "--functions=amalthea", `--kubeconfig=${path}`];
  const { code, stdout } = await runCli(context, ["status", ...flags]);
  expect(code).toBe(3);
  expect(stdout).toMatch(/^test .*\nsilent +- +- +no answer from https:\S+ in 10 seconds/m);
  expect(stdout).toMatch(/^gone +- +- +the context "gone" has no valid server address/m);
});

test("after a rollback, a finalizer that holds a namespace is named, and its advice and uninstall release it", async (context) => {
  const rouse = (line) => runCli(context, line.split(" "), cluster.asAdmin);
  const at = "--install-namespace=rolled";
  const [crds, older] = await Promise.all([
    rouse("crds --functions=greeter,amalthea"),
    render(context, "--functions=amalthea", "--namespace=shop,team", at),
  ]);
  const record = older.split(/^---\n/m).filter((each) => /^kind: ConfigMap$/m.test(each));
  for (const name of ["rolled", "shop", "team"]) await cluster.kubectl(["create", "namespace", name]);
  await cluster.apply([crds.stdout, ...record].join("---\n"));
  for (const { resource } of [Greeting, AmaltheaSession]) await untilServed(cluster.admin, resource);
  await renewLease({ admin: cluster.admin, namespace: "rolled" }, new Date());
  for (const namespace of ["shop", "team"]) {
    const metadata = { name: "hi", finalizers: ["rouse.dev/greeter"] };
    await cluster.in(namespace).create(Greeting, { metadata, spec: { to: "you" } });
  }
  await cluster.kubectl(["delete", "namespace", "shop", "--wait=false"]);
  await cluster.in("shop").delete(Greeting, "hi");

  const looks = await Promise.all(
    ["status", "doctor", "why greeting/hi"].map((line) => rouse(`${line} -n shop ${at}`)),
  );
  for (const { code, stdout, stderr } of looks)
    expect([code, stdout + stderr]).toEqual([3, expect.stringContaining("removes the finalizer rouse.dev/greeter")]);
  const [, advice] = /give up its clean-up: rouse (.*)/.exec(looks[0].stdout);
  expect(await rouse(advice)).toMatchObject({ code: 0 });
  expect(await cluster.in("shop").find(Greeting, "hi")).toBeUndefined();
  expect(await rouse(`status -n shop ${at}`)).toMatchObject({ code: 0 });

  expect((await rouse(`uninstall ${at}`)).stdout).toContain(
    "remove the finalizer rouse.dev/greeter from Greeting team/hi",
  );
  expect((await cluster.in("team").get(Greeting, "hi")).metadata.finalizers).toBeUndefined();
});

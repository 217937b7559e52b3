// Starts the planted function on each delivery and host. Each gives `logs` for the function's side, and `metric` where that
// side has metrics. `forwarder` is the process that watches the cluster, if there is one.
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { pollQueue } from "../../shared/delivery/sqs/poll.js";
import { silentLog } from "../../shared/runtime/log.js";
import { runCli, startCli } from "../support/cli.js";
import { metricIn } from "../support/collector.js";
import { PLATFORMS, rouseIn, startWorkerd } from "../support/platforms.js";
import { parameterStore, served } from "../unit/parameter-store.js";
import { functionUrl, startLambda } from "./aws-emulators.js";
import { createProject, ROOT } from "./aws-project.js";

export const LISTEN = "--listen=127.0.0.1:0";

/** Builds the function for every host, and then removes its source, so that no host can read a line from there. */
export async function buildPlanted(context) {
  const project = createProject();
  rmSync(project.at("functions"), { recursive: true });
  cpSync(`${ROOT}/test/system/planted-project/functions`, project.at("functions"), { recursive: true });
  const rouse = (...args) => rouseIn(context, project.dir, args);
  writeFileSync(project.at("relay.key"), await rouse("key", "new", "edge"));
  const secrets = {};
  const forPlatforms = Object.keys(PLATFORMS).map(async (target) => {
    await rouse("build", `--target=${target}`);
    secrets[target] = await rouse("registry", "export", `--target=${target}`);
  });
  const [crds, packaged] = await Promise.all([rouse("crds"), project.package(), rouse("build"), ...forPlatforms]);
  if (packaged.code !== 0) throw new Error(packaged.output);
  rmSync(project.at("functions"), { recursive: true });
  return { ...project, crds, secrets };
}

export async function scrape(process) {
  const { port } = await process.logged("serving health and metrics");
  return (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
}

function start({ context, project, cluster, env }, args) {
  const all = { ...env, ...cluster.sqs.env, KUBECONFIG: cluster.sandbox.kubeconfig };
  const process = startCli(context, [...args, "--built=.rouse/functions", LISTEN], { cwd: project.dir, env: all });
  return Object.assign(process, { metric: async (...which) => metricIn(await scrape(process), ...which) });
}

const watch = (site, command, ...flags) =>
  start(site, [command, "--cluster=edge", "-n", site.namespace, "--install-namespace", site.namespace, ...flags]);
const relayTo = (site, url, keyFile = "relay.key") =>
  watch(site, "forward", `--relay-url=${url}`, `--relay-key-file=${keyFile}`);

/** Adds up what CloudWatch would take from the lines in its embedded format. */
function embedded(logs) {
  return (name, labels = {}) => {
    const takes = ({ Namespace, Dimensions: [names], Metrics }) =>
      Namespace === "Rouse/shop-prod" &&
      Metrics.some(({ Name }) => Name === name.replace(/_count$/, "")) &&
      ["controller", ...Object.keys(labels)].every((label) => names.includes(label));
    const lines = logs().filter(
      (line) =>
        line._aws?.CloudWatchMetrics.some(takes) && Object.entries(labels).every(([key, value]) => line[key] === value),
    );
    return lines.reduce((sum, line) => sum + (line[name] ?? 1), 0);
  };
}

/** A Lambda with a registry of its own, which `register` fills through the `rouse` command that it is given. */
async function lambdaOf({ context, project, cluster, env }, key, register) {
  const aws = await served(context, Object.assign(parameterStore({}), { rate: Infinity }));
  const registry = { ...aws, ROUSE_REGISTRY: "ssm:/shop/prod", KUBECONFIG: cluster.sandbox.kubeconfig };
  await register(async (...args) => {
    const ran = await runCli(context, args, { cwd: project.dir, env: registry, input: cluster.sandbox.adminToken });
    if (ran.code !== 0) throw new Error(ran.stderr);
    return ran.stdout;
  });
  const lambda = await startLambda(context, project, `shop-prod-${key}`, { ...aws, ...env });
  return { ...lambda, metric: embedded(lambda.logs) };
}

async function onPlatform(site, target) {
  const { context, project, env } = site;
  const [folder, secret] = [project.at(".rouse", target), project.secrets[target]];
  const server = await (target === "cloudflare"
    ? startWorkerd(
        context,
        folder,
        { ...JSON.parse(secret), ...env },
        { outbound: new URL(env.OTEL_EXPORTER_OTLP_ENDPOINT).host },
      )
    : PLATFORMS[target](context, folder, secret, { ...env, ROUSE_REGISTRY_JSON: secret }));
  return { logs: server.logs, forwarder: relayTo(site, `${server.url}/{function}`) };
}

export const HOSTS = {
  "local, in rouse run"(site) {
    const forwarder = watch(site, "run");
    return { logs: forwarder.logs, metric: forwarder.metric, forwarder };
  },

  async "sqs, in rouse worker"(site) {
    const queue = `--queue-url=${await site.cluster.sqs.createQueue(site.namespace)}`;
    return { ...start(site, ["worker", "--cluster=edge", queue]), forwarder: watch(site, "forward", queue) };
  },

  async "relay, in rouse serve"(site) {
    const server = start(site, ["serve", "--port=0", "--registry=registry.json"]);
    return { ...server, forwarder: relayTo(site, `${(await server.logged("serving")).url}/{function}`) };
  },

  async "sqs, on Lambda"(site) {
    const add = (rouse) => rouse("cluster", "add", "edge", "--any-sender", "--token-file=-");
    const lambda = await lambdaOf(site, "planted-sqs", add);
    const { client } = site.cluster.sqs;
    const queueUrl = await site.cluster.sqs.createQueue(site.namespace);
    const stopping = new AbortController();
    site.context.onTestFinished(() => stopping.abort());
    void pollQueue({
      client,
      queueUrl,
      handler: (event) => lambda.invoke(event),
      log: silentLog,
      signal: stopping.signal,
    });
    return { ...lambda, forwarder: watch(site, "forward", `--queue-url=${queueUrl}`) };
  },

  async "relay, on Lambda"(site) {
    const keyFile = site.project.at("lambda.key");
    const lambda = await lambdaOf(site, "planted-relay", async (rouse) =>
      writeFileSync(keyFile, await rouse("key", "new", "edge")),
    );
    return { ...lambda, forwarder: relayTo(site, await functionUrl(site.context, lambda), keyFile) };
  },

  async "no pod, on Lambda"(site) {
    const { cluster, namespace } = site;
    const install = [`--install-namespace=${namespace}`, "--podless"];
    const lambda = await lambdaOf(site, "sweep", async (rouse) => {
      await cluster.apply(
        await rouse("render", ...install, "--cluster=edge", "-n", namespace, "--built=.rouse/functions"),
      );
      await rouse("cluster", "add", "edge", ...install, "--token-file=-");
    });
    await lambda.invoke({ cluster: "edge" });
    return lambda;
  },

  "relay, on workerd": (site) => onPlatform(site, "cloudflare"),
  "relay, in the functions framework": (site) => onPlatform(site, "google"),
  "relay, in a container's program": (site) => onPlatform(site, "container"),
};

/** The `file:line` of the planted function that holds this text. */
export function lineOf(file, text) {
  const path = `functions/planted/${file}`;
  const lines = readFileSync(`${ROOT}/test/system/planted-project/${path}`, "utf8").split("\n");
  return `${path}:${lines.findIndex((line) => line.includes(text)) + 1}`;
}

import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { SendMessageCommand } from "@aws-sdk/client-sqs";
import { Namespace } from "rouse";
import { freePort } from "../../../infra/sandbox/ports.js";
import { kubeconfigFor, tempFolder } from "../../support/cli.js";
import { passesOf, startForwarder, startRouse, untilQuiet } from "./processes.js";

const CLUSTER = "edge";
const ACCESS_KINDS = /^kind: (ServiceAccount|(Cluster)?Role(Binding)?)$/m;

/**
 * One delivery, as real processes that serve a namespace of their own. They have only the roles that the forwarder's
 * version renders, since roles and forwarder are installed together. The release writes the registry, so every new host
 * that serves a pass also shows that released entries still open.
 */
export async function openSite(context, cluster, versions, delivery) {
  const client = await cluster.newClient(context);
  const { sandbox, sqs } = cluster;
  const system = `${client.namespace}-system`;
  const folder = tempFolder(context);
  const [registry, keyFile] = [join(folder, "registry.json"), join(folder, "relay.key")];
  const queueUrl = delivery === "sqs" ? await sqs.createQueue(client.namespace) : undefined;
  const port = await freePort();
  const route = { local: [], sqs: [`--queue-url=${queueUrl}`], relay: [`--relay-url=http://127.0.0.1:${port}/peers`] };
  const scope = [`--cluster=${CLUSTER}`, `--namespace=${client.namespace}`, `--install-namespace=${system}`];
  const flags = [...scope, ...route[delivery]];

  const manifests = {};
  const render = async ({ name, built, rouse }) => {
    const identity = delivery === "sqs" ? ["--function-token"] : [];
    const options = [`--built=${built}`, "--image=example.test/rouse:1", "--no-crds", ...identity];
    return (manifests[name] ??= await rouse(["render", ...options, ...flags]));
  };
  let granted;
  async function grant(version) {
    if (granted === version) return;
    const access = (await render(version)).split(/^---\n/m).filter((each) => ACCESS_KINDS.test(each));
    await cluster.apply(access.join("---\n"));
    granted = version;
  }
  const tokenOf = async (account) => (await cluster.kubectl(["create", "token", account, "-n", system])).trim();

  await client.create(Namespace, { metadata: { name: system } });
  await grant(versions.old);
  const env = { ...sqs.env, KUBECONFIG: kubeconfigFor(context, sandbox, await tokenOf("rouse-forwarder")) };
  if (delivery === "sqs") {
    const entry = [`--kubeconfig=${sandbox.kubeconfig}`, "--token-file=-", "--any-sender"];
    await versions.old.rouse(
      ["cluster", "add", CLUSTER, `--registry=${registry}`, ...entry],
      await tokenOf("rouse-function"),
    );
  }
  if (delivery === "relay")
    writeFileSync(keyFile, await versions.old.rouse(["key", "new", CLUSTER, `--registry=${registry}`]));

  /** The SQS emulator gives the next message to a stopped worker's last poll. This hint, for no object, is that one. */
  function endLastPoll() {
    const id = randomUUID();
    const { namespace } = client;
    const hint = { v: 1, id, cluster: CLUSTER, controller: "peers", namespace, name: "absent", uid: id, cause: "new" };
    const message = { MessageBody: JSON.stringify(hint), MessageGroupId: id, MessageDeduplicationId: id };
    return sqs.client.send(new SendMessageCommand({ QueueUrl: queueUrl, ...message }));
  }

  const started = [];
  const site = {
    ...{ delivery, client, system, registry, queueUrl, render },
    forwarder: undefined,
    host: undefined,

    /** Runs `version`'s forwarder, with the description that `builder` wrote. On `local` it runs that function too. */
    async startForwarder(version, builder, ...more) {
      await grant(version);
      const command = {
        local: ["run", `--built=${builder.built}`],
        sqs: ["forward", `--description=${builder.description}`],
        relay: ["forward", `--description=${builder.description}`, `--relay-key-file=${keyFile}`],
      }[delivery];
      site.forwarder = await startForwarder(context, version, [...command, ...flags, ...more], env);
      started.push(site.forwarder);
    },
    async stopForwarder() {
      await site.forwarder?.stop();
      site.forwarder = undefined;
    },

    /** Hosts the function that `builder` built, with `version`'s worker or server. On `local` there is no host. */
    async startHost(version, builder = version) {
      if (delivery === "local") return;
      const [command, ready] =
        delivery === "sqs" ? [["worker", ...route.sqs], "polling"] : [["serve", `--port=${port}`], "serving"];
      const args = [...command, `--built=${builder.built}`, `--registry=${registry}`];
      site.host = await startRouse(context, version, args, ready, sqs.env);
      started.push(site.host);
    },
    async stopHost() {
      if (!site.host) return;
      await site.host.stop();
      site.host = undefined;
      if (queueUrl) await endLastPoll();
    },

    /** The log line of every pass so far. */
    passes: () => passesOf(...started),
    untilQuiet: () => untilQuiet(delivery, site.forwarder, site.passes),
  };
  return site;
}

// The pages on installing, deploying and operating. reader.ts explains the plans.
import { once } from "node:events";
import { createServer } from "node:http";
import { expect } from "vitest";
import { startMoto } from "../aws-emulators.js";
import { APPLY, CLOUD, emptyCluster, provideQueue, runPodsOf, sameCluster, WATCHING } from "./assumptions.js";
import { FIRST_DEPLOYS } from "./writing.js";

const guide = (page, plan) => ({ page: `docs/guides/${page}.md`, ...plan });

/** A block pipes something into a program that is replaced. */
const pipesInto = (command) => ({ prints: new RegExp(`given [1-9]\\d* bytes: ${command}`) });

/** One sandbox stands in for each of the page's clusters, so it is emptied before the next is connected. */
const nextCluster = { before: emptyCluster };

async function provideAws(reader) {
  const [moto] = await Promise.all([startMoto(), sameCluster(reader)]);
  reader.context.onTestFinished(() => moto.stop());
  Object.assign(reader.env, moto.env, { SLS_AWS_MONITORING_FREQUENCY: "100" });
  delete reader.env.AWS_REGION;
  await reader.run(`
    read -r cluster user < <(kubectl config view --minify -o jsonpath='{.contexts[0].context.cluster} {.contexts[0].context.user}{"\\n"}')
    for name in east west edge north gke; do kubectl config set-context $name --cluster "$cluster" --user "$user"; done`);
}

/** moto runs a Lambda in Docker, so a server that answers with the request's path takes its place for this block. */
function withLambdaThatEchoes(note) {
  const env = {};
  async function before({ context }) {
    const server = createServer((request, response) => response.end(JSON.stringify(request.url)));
    await once(server.listen(0, "127.0.0.1"), "listening");
    context.onTestFinished(() => server.close().closeAllConnections());
    env.AWS_ENDPOINT_URL = `http://127.0.0.1:${server.address().port}`;
  }
  return { ...note, env, before };
}

/** The Lambda has never run, so its log has no stream yet. */
async function logALine({ env }) {
  const log = { logGroupName: "/aws/lambda/shop-prod-website-sqs", logStreamName: "2026/01/01/[$LATEST]0" };
  const logEvents = [{ timestamp: Date.now(), message: "a cluster checked in\n" }];
  for (const [action, body] of Object.entries({ CreateLogStream: log, PutLogEvents: { ...log, logEvents } })) {
    const headers = {
      "content-type": "application/x-amz-json-1.1",
      "x-amz-target": `Logs_20140328.${action}`,
      authorization: "AWS4-HMAC-SHA256 Credential=local/20260101/us-east-1/logs/aws4_request",
    };
    const response = await fetch(env.AWS_ENDPOINT_URL, { method: "POST", headers, body: JSON.stringify(body) });
    expect(response.ok, await response.text()).toBe(true);
  }
}

const DEAD_LETTERS = "rouse dlq\n";
const SESSION = { prints: /^AmaltheaSession default\/notebook is / };

export const DEPLOYING = {
  "deploying to AWS": [
    guide("aws", {
      env: CLOUD,
      setUp: provideAws,
      blocks: {
        "--account-only": nextCluster,
        "osls invoke": withLambdaThatEchoes({ prints: /functions\/shop-prod-sweep\/invocations/ }),
        "rouse key new edge": nextCluster,
        "rouse-forwarder-north": nextCluster,
        "rouse-forwarder-gke": nextCluster,
        "rouse key new north": nextCluster,
        "rouse cluster list": { prints: /east[^]*gke[^]*north[^]*west/ },
        "osls logs": { before: logALine, prints: /a cluster checked in/ },
      },
    }),
    guide("aws-canary", { continues: true, setUp: emptyCluster }),
  ],

  installing: [
    guide("helm", { setUp: emptyCluster }),
    guide("install", { env: CLOUD, setUp: emptyCluster }),
    guide("gitops"),
    guide("settings", { blocks: { "setting list": { prints: /API_TOKEN[^]*REPLICAS/ } } }),
    guide("no-pod", { env: CLOUD, setUp: emptyCluster }),
    guide("clouds", {
      env: CLOUD,
      setUp: emptyCluster,
      blocks: {
        "wrangler deploy": pipesInto("wrangler secret bulk"),
        "gcloud secrets create": pipesInto("gcloud secrets versions add"),
        "az keyvault": pipesInto("az keyvault secret set"),
      },
    }),
    guide("monitoring"),
    guide("fleet/monitoring"),
    ...FIRST_DEPLOYS,
  ],

  operating: [
    guide("troubleshooting", {
      upTo: DEAD_LETTERS,
      async setUp(reader) {
        await emptyCluster(reader);
        await reader.run(`npx rouse render --cluster prod --functions website,amalthea --replicas 1 | ${APPLY}`);
        reader.pods = runPodsOf(reader, reader.cluster);
        await reader.run(`
          kubectl wait --for=condition=Established crds --all
          kubectl apply -f node_modules/rouse/functions/amalthea/sample.yaml`);
      },
      blocks: {
        "kubectl apply": {
          after: (reader) => reader.run("kubectl wait --for=condition=Ready website/hello ams/notebook --timeout=2m"),
        },
        // The page shows the states that a session can be in, and this one is ready.
        "notebook is ready": SESSION,
        "notebook is stale": SESSION,
        "notebook is waiting": SESSION,
        "reason=Fighting": { prints: /^\s*$/ },
      },
    }),
    guide("backup", {
      continues: true,
      blocks: {
        "restore backup.json": {
          before: (reader) =>
            reader.run("kubectl delete website/hello && kubectl delete deployment/hello --ignore-not-found"),
          prints: /created +Website/,
        },
        // The pages that follow need an install, but no process.
        "rollout restart": { before: (reader) => reader.pods.stop() },
      },
    }),
    guide("upgrading", { continues: true }),
    guide("cost", {
      continues: true,
      // It would count for ten minutes, so it is interrupted once it has begun.
      blocks: { "--measure": { keepsRunning: /Counting passes for 10 minutes/ } },
    }),
    guide("troubleshooting", {
      from: DEAD_LETTERS,
      async setUp(reader) {
        const [addDeadLetter] = await Promise.all([provideQueue(reader), sameCluster(reader)]);
        await addDeadLetter("not a hint");
        await reader.run(`npx rouse render --cluster prod --queue-url "$QUEUE_URL" --function-token | ${APPLY}`);
      },
      blocks: { [DEAD_LETTERS]: { mayExit: 3, prints: /10 bytes/ } },
    }),
    guide("tracing", { setUp: sameCluster }),
    guide("uninstalling", { setUp: sameCluster }),
    guide("webhook", {
      env: { HOST_IP: "127.0.0.1" },
      setUp: emptyCluster,
      blocks: {
        // No pod runs here, which is what the command must find.
        "rouse doctor": { mayExit: 3, prints: /webhook/ },
        "rouse run": { keepsRunning: WATCHING },
      },
    }),
  ],
};

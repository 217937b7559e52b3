import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { defineKind, StatefulSet } from "rouse";
import { startSandbox } from "rouse/testing";
import { test } from "vitest";
import { parse, parseAllDocuments } from "yaml";
import { TestClient } from "../../infra/testing/client.js";
import { connectAs } from "../../infra/testing/cluster.js";
import { startCli, tempFolder } from "../support/cli.js";
import { ofType } from "./aws-project.js";
import { copyOfCheckout, linkDependencies, shellIn } from "./checkout.js";

const Session = defineKind()({
  group: "amalthea.dev",
  version: "v1alpha1",
  kind: "AmaltheaSession",
  plural: "amaltheasessions",
});

const SOURCES = {
  async "npm pack"(folder) {
    const shell = await copyOfCheckout(folder);
    linkDependencies(folder);
    await shell("npm", "pack");
    return join(
      folder,
      readdirSync(folder).find((file) => file.endsWith(".tgz")),
    );
  },
  async "a git URL"(folder) {
    const shell = await copyOfCheckout(folder);
    const settings = ["user.name=test", "user.email=test@example.invalid", "commit.gpgsign=false"];
    await shell("git", "init", "--quiet");
    await shell("git", "add", ".");
    await shell("git", ...settings.flatMap((each) => ["-c", each]), "commit", "--quiet", "--message=Copy");
    return `git+${pathToFileURL(folder)}`;
  },
};

async function runBundledFunction(context, home) {
  const installed = join(home, "node_modules", "rouse");
  const sandbox = await startSandbox();
  const admin = connectAs(sandbox, sandbox.adminToken);
  try {
    const args = ["run", "--functions", "amalthea", "--install-crds", "--kubeconfig", sandbox.kubeconfig];
    const rouse = startCli(context, args, { cwd: home, cli: join(installed, "dist", "cli.js") });
    await rouse.logged("watching");
    const client = new TestClient(admin, "default");
    const sample = parse(readFileSync(join(installed, "functions", "amalthea", "sample.yaml"), "utf8"));
    const { metadata } = await client.create(Session, sample);
    const child = await client.until(StatefulSet, metadata.name, undefined, metadata);
    context.expect(child.metadata.ownerReferences).toMatchObject([{ uid: metadata.uid }]);
    context.expect((await rouse.stop()).code).toBe(0);
  } finally {
    admin.close();
    await sandbox.stop();
  }
}

/** Installs Rouse from this source, runs a bundled function with it, and returns the folder of a project that it made. */
async function installAndInit(source, context) {
  const outside = tempFolder(context);
  const [home, shop] = [join(outside, "home"), join(outside, "My Shop")];
  mkdirSync(home);
  writeFileSync(join(home, "package.json"), "{}");
  await shellIn(home)("npm", "install", await SOURCES[source](join(outside, "source")));
  await runBundledFunction(context, home);

  await shellIn(home)(join(home, "node_modules", ".bin", "rouse"), "init", shop);
  const { dependencies } = JSON.parse(readFileSync(join(shop, "package.json"), "utf8"));
  context.expect(dependencies.rouse).toMatch(/^file:vendor\/rouse-.*\.tgz$/);
  return shop;
}

const slowly = { timeout: 1_200_000 };

// guides.test.ts installs, checks, tests and packages a project whose Rouse was packed from a checkout.
test.concurrent("installed from npm pack, Rouse runs a bundled function and makes a project", slowly, (context) =>
  installAndInit("npm pack", context),
);

test.concurrent(
  "installed from a git URL, Rouse runs a bundled function and makes a project that checks, tests and packages",
  slowly,
  async (context) => {
    const { expect } = context;
    const shop = await installAndInit("a git URL", context);
    const read = (...path) => readFileSync(join(shop, ...path), "utf8");
    const shell = shellIn(shop);
    await shell("npm", "install");
    await shell("npm", "run", "typecheck");
    expect(await shell("npm", "test")).toMatch(/1 passed/);
    await shell("npm", "run", "package");
    const template = JSON.parse(read(".serverless", "cloudformation-template-update-stack.json"));
    expect(ofType(template, "Lambda::Function").map(({ FunctionName }) => FunctionName)).toEqual([
      expect.stringMatching(/^my-shop-prod-website/),
      expect.stringMatching(/^my-shop-prod-website/),
      "my-shop-prod-sweep",
      "my-shop-prod-nudge",
    ]);

    // Declarations that failed to resolve would let anything compile.
    const controller = join(shop, "functions", "website", "index.ts");
    writeFileSync(
      controller,
      read("functions", "website", "index.ts").replace("{ matchLabels:", "{ matchLabels: 7, x:"),
    );
    await expect(shell("npm", "run", "typecheck")).rejects.toThrow(/matchLabels/);

    // The Dockerfile's last step, and then the image's command. A git URL leaves Rouse with no dist/ when no scripts run.
    for (const removed of [[], ["node_modules/rouse/dist", ".rouse/image"]]) {
      for (const path of removed) rmSync(join(shop, path), { recursive: true });
      await shell("sh", "-c", read("Dockerfile").match(/^RUN (ROUSE=(.*\\\n)*.*)/m)[1]);
      const crds = await shell("node", ".rouse/image/cli.js", "crds", "--built", ".rouse/image/functions");
      const names = parseAllDocuments(crds).map((document) => document.getIn(["metadata", "name"]));
      expect(names).toEqual(["websites.example.com", "checkins.rouse.dev", "receipts.rouse.dev"]);
    }
  },
);

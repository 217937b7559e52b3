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

test.concurrent.for(Object.keys(SOURCES))(
  "installed from %s, Rouse runs a bundled function and makes a project that checks, tests and packages",
  { timeout: 1_200_000 },
  async (source, context) => {
    const { expect } = context;
    const outside = tempFolder(context);
    const [home, shop] = [join(outside, "home"), join(outside, "My Shop")];
    mkdirSync(home);
    writeFileSync(join(home, "package.json"), "{}");
    await shellIn(home)("npm", "install", await SOURCES[source](join(outside, "source")));
    await runBundledFunction(context, home);

    const rouseIn = (folder, ...args) => shellIn(folder)(join(folder, "node_modules", ".bin", "rouse"), ...args);
    await rouseIn(home, "init", shop);
    const read = (...path) => readFileSync(join(shop, ...path), "utf8");
    expect(JSON.parse(read("package.json")).dependencies.rouse).toMatch(/^file:vendor\/rouse-.*\.tgz$/);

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

    // The Dockerfile's last step, on a Rouse as a git URL leaves it when no scripts run. Then the image's command.
    if (source === "a git URL") rmSync(join(shop, "node_modules", "rouse", "dist"), { recursive: true });
    await shell("sh", "-c", read("Dockerfile").match(/^RUN (ROUSE=(.*\\\n)*.*)/m)[1]);
    const crds = await shell("node", ".rouse/image/cli.js", "crds", "--built", ".rouse/image/functions");
    const names = parseAllDocuments(crds).map((document) => document.getIn(["metadata", "name"]));
    expect(names).toEqual(["websites.example.com", "checkins.rouse.dev", "receipts.rouse.dev"]);
  },
);

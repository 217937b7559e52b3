import { ConfigMap, defineController, Namespace } from "rouse";
import { checkConvergence, startSandbox } from "rouse/testing";
import { expect, test } from "vitest";
import { mirrorStory, previewStory, reloaderStory } from "../cluster/examples/stories.js";

/** Runs that go one at a time each wait some seconds for their Namespaces to go, so CI makes only some of them. */
const sample = process.env.ROUSE_CHECKER_SAMPLE === "all" ? undefined : 4;

async function check(story, { onTestFinished }) {
  const cluster = await startSandbox();
  onTestFinished(() => cluster.stop());
  return checkConvergence({ cluster, ...story });
}

const greeter = (reconcile) => ({
  controllers: defineController({
    name: "greeter",
    for: Namespace.labelled({ greeted: "yes" }),
    owns: [ConfigMap],
    reconcile,
  }),
  steps: [(rouse) => rouse.create(Namespace, { metadata: { name: "team", labels: { greeted: "yes" } } })],
});
const greeting = (name) => ConfigMap.of({ metadata: { namespace: "team", name } });

test.concurrent.for([
  ["preview", { ...previewStory, sample }],
  ["mirror", { ...mirrorStory, sample }],
  ["reloader", reloaderStory],
])("the example %s converges whatever goes wrong", { timeout: 1_800_000 }, async ([name, story], context) => {
  const report = await check(story, context);
  console.log(name, JSON.stringify(report));
  expect(report.faults).toBeGreaterThan(report.unreached);
});

test.concurrent(
  "the checker finds a fault in a controller for Namespaces, and in another namespace",
  async (context) => {
    const hasty = greeter(async (_namespace, ctx) => {
      if (ctx.status.greeted) return;
      ctx.status.greeted = true;
      await ctx.apply(greeting("hello"));
    });
    await expect(check({ ...hasty, sample: 3 }, context)).rejects.toThrow(
      /a lost request.*\n\s+ConfigMap\/team\/hello: absent, but present in the clean run/,
    );
  },
);

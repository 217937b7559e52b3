// `npm start`: the main job, end to end, on a real API server.
import { readFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { printable } from "../../shared/runtime/log.js";
import { shutdownSignal, untilAborted } from "../../shared/runtime/shutdown.js";
import { messageOf } from "../../shared/runtime/text.js";
import { kubectlAdvice } from "../sandbox/advice.js";
import { setStage, type Stage } from "./stage.js";
import { STEPS } from "./steps.js";

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";

async function walk(stage: Stage): Promise<void> {
  for (const [index, step] of STEPS.entries()) {
    console.log(`\n${index + 1}. ${step.title}`);
    const started = performance.now();
    const observed = await step.run(stage);
    console.log(`   ✓ ${printable(observed)} (${((performance.now() - started) / 1000).toFixed(1)} s)`);
  }
}

async function tour(keep: boolean): Promise<void> {
  console.log("Rouse: watch event → SQS → function → status\n");
  const stage = await setStage((line) => console.log(line));
  const interrupted = untilAborted(shutdownSignal());
  try {
    const finished = await Promise.race([walk(stage).then(() => true), stage.crashed, interrupted]);
    if (!finished) process.exitCode = 130;
    else if (keep) {
      console.log(`\nThe forwarder and the function log to ${stage.logFile}`);
      console.log(kubectlAdvice(stage.sandbox, "kubectl get amaltheasessions"));
      await Promise.race([interrupted, stage.crashed]);
    } else console.log('\nEvery step was observed. "npm start -- --keep" leaves the cluster up to explore.');
  } catch (error) {
    console.error(readFileSync(stage.logFile, "utf8").split("\n").slice(-20).join("\n"));
    throw error;
  } finally {
    await stage.stop();
  }
}

try {
  await tour(parseArgs({ options: { keep: { type: "boolean", default: false } } }).values.keep);
} catch (error) {
  console.error(`   ✗ ${printable(messageOf(error))}`);
  process.exitCode = 1;
}
process.exit();

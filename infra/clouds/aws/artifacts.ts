import { mkdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { zipSync } from "fflate";
import { hasHooks } from "../../../shared/protocol/hooks.js";
import { bundle } from "../../build/bundle.js";
import { checkControllerNames } from "../../build/controller-names.js";
import { loadFunction } from "../../build/load.js";
import type { Unit } from "./choices.js";

export const HANDLER = "index.handler";

const FOLDER = join(".rouse", "lambda");
/** A fixed date lets osls see that a function has not changed. */
const ZIP_DATE = new Date(2000, 0, 1);

export const artifactPath = ({ key }: Unit): string => join(FOLDER, `${key}.zip`);

/** Each bundle holds one delivery's host only, and bears the epoch that the function has everywhere else. */
async function writeArtifact(unit: Unit, epoch: string, project: string): Promise<void> {
  const code = await bundle(
    unit.source,
    epoch,
    `import { lambdaHandler } from "./infra/clouds/aws/lambda-${unit.delivery}.js";
     import { lambdaHost } from "./infra/clouds/aws/lambda-host.js";
     export const handler = lambdaHandler(fn, lambdaHost(fn, [exported].flat(), process.env));`,
  );
  await writeFile(join(project, artifactPath(unit)), zipSync({ "index.mjs": Buffer.from(code) }, { mtime: ZIP_DATE }));
}

export async function writeArtifacts(
  units: readonly Unit[],
  project: string,
  warn: (message: string) => void = () => {},
): Promise<void> {
  const hosted = await Promise.all(
    [...new Map(units.map(({ source }) => [source.name, source])).values()].map(loadFunction),
  );
  checkControllerNames(hosted);
  await rm(join(project, FOLDER), { recursive: true, force: true });
  await mkdir(join(project, FOLDER), { recursive: true });
  for (const { description } of hosted) {
    const own = units.filter((unit) => unit.source.name === description.name);
    // A queue carries no hooks, so a cluster on sqs sends them to the function's relay Lambda.
    if (hasHooks(description) && !own.some(({ delivery }) => delivery === "relay"))
      warn(
        `${description.name} has hooks, which the API server can reach only through its relay Lambda; to use them, add it to the param relay`,
      );
    await Promise.all(own.map((unit) => writeArtifact(unit, description.epoch, project)));
  }
}

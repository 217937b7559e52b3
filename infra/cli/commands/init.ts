import { resolve } from "node:path";
import { InvalidArgumentError, type Command } from "commander";
import { printable } from "../../../shared/runtime/log.js";
import { withExample } from "../options.js";

/** A bare version would ask the registry for whichever package is called `rouse` there. */
function dependency(text: string): string {
  if (/^(git(\+\w+)?|https?|github|gitlab|bitbucket|npm|file):./.test(text)) return text;
  if (/^ssh:\/\/./.test(text)) return `git+${text}`;
  if (/^[\w.-]+@[\w.-]+:./.test(text)) return `git+ssh://${text}`;
  if (/\.(tgz|tar\.gz)$/.test(text)) return `file:${text}`;
  throw new InvalidArgumentError("It must be a tarball, a git URL, or a package of your own as npm:@scope/name@1.0.0.");
}

const shellWord = (text: string): string =>
  /^[\w./][-\w./]*$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;

async function init(folder: string, { rouse }: { rouse?: string }): Promise<void> {
  const { createProject } = await import("../scaffold/project.js");
  if (!rouse) console.error("Packing this Rouse for the project's vendor/ folder");
  await createProject(folder, rouse);
  const cd = resolve(folder) === resolve() ? [] : [`cd ${printable(shellWord(folder))}`];
  const steps = [...cd, "npm install", "npm run dev"];
  process.stdout.write(
    `Made a project. Its controller is functions/website/index.ts. Next:\n\n  ${steps.join("\n  ")}\n`,
  );
}

export function addInitCommand(program: Command): void {
  const command = program
    .command("init")
    .description("make a project: a controller, its test, a sample, serverless.yml and a Dockerfile")
    .argument("<dir>", "where to make it; no file there is overwritten")
    .option("--rouse <source>", "the tarball or git URL to depend on (default: this Rouse, put in vendor/)", dependency)
    .action(init);
  withExample(command, "rouse init shop");
}

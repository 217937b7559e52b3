import { execFile } from "node:child_process";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { messageOf } from "../../../shared/runtime/text.js";
import { packageRoot } from "../../build/package-root.js";

const run = promisify(execFile);

/**
 * Packs the Rouse that is running into an empty folder, and returns the file's name. A project that holds this file
 * installs anywhere, also in a Docker build, which has no git and sees nothing outside the project.
 */
export async function packSelf(folder: string): Promise<string> {
  const cwd = packageRoot();
  try {
    await run(process.execPath, [join(cwd, "infra", "build", "prepare.js")]);
    // `prepack` would delete the dist/ that this process runs from.
    await run("npm", ["pack", "--ignore-scripts", "--loglevel=error", `--pack-destination=${folder}`], { cwd });
    const [file] = await readdir(folder);
    if (!file) throw new Error("npm pack wrote nothing");
    return file;
  } catch (cause) {
    throw new Error(`cannot pack this copy of Rouse (${messageOf(cause).trim()}); name another with --rouse`, {
      cause,
    });
  }
}

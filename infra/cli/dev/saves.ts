import { fstatSync, readdirSync, realpathSync, statSync, type Stats } from "node:fs";
import { join } from "node:path";
import { DATA_FILE } from "../../build/file-imports.js";

const CODE = /\.([cm]?[jt]sx?|json)$/;
const SKIPPED = /^(\..*|node_modules|dist)$/;

const isSource = (name: string): boolean => CODE.test(name) || DATA_FILE.test(name);
const isAnyFile = (): boolean => true;

/** As after `rouse dev > dev.txt`. Each line of the log would count as a save, and could lead to another line. */
function isOwnOutput({ dev, ino }: Stats): boolean {
  return [1, 2].map((descriptor) => fstatSync(descriptor)).some((output) => output.dev === dev && output.ino === ino);
}

/** Follows links, and enters each folder once. */
function stampsAt(path: string, counts: (name: string) => boolean, entered: Set<string>): string[] {
  try {
    const stats = statSync(path);
    if (!stats.isDirectory())
      return counts(path) && !isOwnOutput(stats) ? [`${path} ${stats.mtimeMs} ${stats.size}`] : [];
    const folder = realpathSync(path);
    if (entered.has(folder)) return [];
    entered.add(folder);
    return readdirSync(folder, { withFileTypes: true })
      .filter((entry) => !SKIPPED.test(entry.name) && (!entry.isFile() || counts(entry.name)))
      .flatMap(({ name }) => stampsAt(join(folder, name), counts, entered));
  } catch {
    return []; // It was removed meanwhile, is a broken link, or is not ours to read.
  }
}

/**
 * Differs once any source file of the project is saved, added or removed. It is polled, because `fs.watch` cannot
 * leave node_modules out, and hears nothing in some containers and on network drives.
 */
export function sourceStamp(project: string): string {
  const entered = new Set<string>();
  // Beside a function, a file of any type may be imported with `?raw`.
  const ofFunctions = stampsAt(join(project, "functions"), isAnyFile, entered);
  return [...ofFunctions, ...stampsAt(project, isSource, entered)].join("\n");
}

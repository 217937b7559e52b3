import { readFile } from "node:fs/promises";
import { relative } from "node:path";
import { decodeText } from "../../shared/runtime/decode-text.js";
import { readPath } from "../../shared/runtime/json-path.js";
import { readDocuments, YamlProblem } from "./yaml/documents.js";
import { objectsIn } from "./yaml/objects.js";

/** The files that a function imports by their name alone. shared/file-imports.d.ts gives each type of file its type. */
export const DATA_FILE = /\.(yaml|yml|txt|conf|html|ini|md|sh|sql|toml|tpl)$/;
/** The end of an import's path that asks for a file's text, whatever its type. */
export const RAW = /\?raw$/;

const YAML = /\.ya?ml$/;

async function textOf(path: string): Promise<string> {
  const text = decodeText(await readFile(path)).replace(/\r\n?/g, "\n");
  // The decoder puts U+FFFD for bytes that it cannot read, and UTF-16 without its mark reads as full of NULs.
  const line = text.split("\n").findIndex((each) => each.includes("\ufffd") || each.includes("\0")) + 1;
  if (line > 0) throw new Error(`${relative(".", path)}:${line}: this is not UTF-8 text; save the file as UTF-8`);
  return text;
}

function named(manifest: Record<string, unknown>, line: number): object {
  const name = readPath(manifest, ["metadata", "name"]);
  if (typeof name === "string" && name) return manifest;
  throw new YamlProblem(line, "a manifest needs text as its metadata.name");
}

function manifestsIn(text: string, path: string): unknown[] {
  let advice = "";
  try {
    const documents = readDocuments(text);
    advice = '; if the file holds no manifests, end the path with "?raw" to import its text';
    return documents.flatMap(({ value, line }) => objectsIn(value, line).map((object) => named(object, line)));
  } catch (cause) {
    if (!(cause instanceof YamlProblem)) throw cause;
    throw new Error(`${relative(".", path)}:${cause.line}: ${cause.message}${advice}`, { cause });
  }
}

/**
 * The JavaScript that stands for an imported file. Its default export is a YAML file's manifests, as kubectl reads them,
 * or else the text. An error names the file and the line, and never quotes the file, which may hold a Secret.
 */
export async function moduleOf(path: string, { raw }: { raw: boolean }): Promise<string> {
  const text = await textOf(path);
  if (raw || !YAML.test(path)) return `export default ${JSON.stringify(text)};`;
  const json = JSON.stringify(manifestsIn(text, path));
  // Frozen, because all passes share the module: what one changed for its primary would reach the next.
  return `export default /* @__PURE__ */ JSON.parse(${JSON.stringify(json)}, (_, value) => Object.freeze(value));`;
}

/** Spelled out here, as a project need not have vitest. */
interface VitestPlugin {
  name: string;
  enforce: "pre";
  config(): object;
  load(id: string): Promise<string> | undefined;
}

/** A plugin for `vitest.config.js`. With it, a function's YAML and text imports read in tests as they do in a build. */
export function fileImports(): VitestPlugin {
  return {
    name: "rouse-file-imports",
    enforce: "pre",
    // Otherwise vitest gives an empty string for a style sheet.
    config: () => ({ test: { css: { include: [RAW] } } }),
    load(id) {
      const raw = RAW.test(id);
      return raw || DATA_FILE.test(id) ? moduleOf(id.replace(RAW, ""), { raw }) : undefined;
    },
  };
}

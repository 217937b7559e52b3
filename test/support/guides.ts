// Reads the code and the commands of the README and the guides.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

export const filesIn = (folder, ending) =>
  readdirSync(folder, { recursive: true })
    .filter((file) => file.endsWith(ending))
    .map((file) => join(folder, file));

export const GUIDES = [
  "README.md",
  ...["docs/start", "docs/guides", "docs/examples/starter"].flatMap((folder) => filesIn(folder, ".md")),
];

/** A page's fenced blocks in order. A block inside a list loses the list's indentation, as it does when it is copied. */
export function blocksOf(page) {
  const text = readFileSync(page, "utf8");
  return [...text.matchAll(/^( *)```(.*)\n([^]*?)^\1```$/gm)].map(({ 1: indent, 2: language, 3: code, index }) => ({
    place: `${page}:${text.slice(0, index).split("\n").length}`,
    language,
    code: code.replace(new RegExp(`^${indent}`, "gm"), ""),
  }));
}

/** The blocks that a reader pastes into a shell. Of a `console` block, `code` is the commands and `shown` their output. */
export function commandsOf(page) {
  return blocksOf(page).flatMap((block) => {
    if (block.language !== "console") return block.language === "sh" ? block : [];
    const COMMAND = /^\$ (.*\n)/gm;
    const code = [...block.code.matchAll(COMMAND)].map(([, command]) => command).join("");
    return { ...block, code, shown: block.code.replace(COMMAND, "") };
  });
}

/** The files that a block writes with heredocs, as `[path, text]`. */
export const filesWrittenBy = ({ code }) =>
  [...code.matchAll(/^cat > (\S+) <<'(\w+)'\n([^]*?)^\2$/gm)].map(([, path, , text]) => [path, text]);

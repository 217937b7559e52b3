import { stringify } from "yaml";

/** YAML 1.1 is what kubectl reads: under it, text such as `no` or `0o7` is quoted and so stays text. */
export function toYaml(documents: readonly object[]): string {
  const options = { compat: "yaml-1.1", aliasDuplicateObjects: false, lineWidth: 0 };
  return documents.map((document) => `---\n${stringify(document, options)}`).join("");
}

import type { ResourceDefinition } from "./definition.js";

const LABEL = /^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$/;
const DOMAIN = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)+$/;
const MAX_NAME_LENGTH = 253;

/** Throws on the first name in a definition that Kubernetes would refuse, saying what is expected. */
export function checkNames(definition: ResourceDefinition): void {
  const { group, version, kind, plural, scope, shortNames = [], categories = [], versions = {} } = definition;
  const check = (what: string, value: string, valid: boolean, expected: string): void => {
    if (valid && typeof value === "string") return;
    throw new Error(`Resource ${kind}: the ${what} ${JSON.stringify(value)} must be ${expected}.`);
  };
  const checkLabel = (what: string, value: string, example: string): void => {
    const expected = `up to 63 lower-case letters, digits and inner hyphens, starting with a letter, such as "${example}"`;
    check(what, value, LABEL.test(value), expected);
  };

  // 59 leaves room for "List".
  check(
    "kind",
    kind,
    /^[A-Z][A-Za-z0-9]{0,58}$/.test(kind),
    'up to 59 letters and digits, capitalised, such as "Website"',
  );
  checkLabel("plural", plural, "websites");
  for (const each of [version, ...Object.keys(versions)]) checkLabel("version", each, "v1alpha1");
  const name = `${plural}.${group}`;
  check("name", name, name.length <= MAX_NAME_LENGTH, `at most ${MAX_NAME_LENGTH} characters`);
  check("group", group, DOMAIN.test(group), 'a lower-case domain with at least one dot, such as "example.com"');
  const reserved = /(^|\.)(k8s|kubernetes)\.io$/.test(group);
  check("group", group, !reserved, "outside k8s.io and kubernetes.io, which Kubernetes reserves");
  check("scope", scope, scope === "Namespaced" || scope === "Cluster", '"Namespaced" or "Cluster"');
  for (const shortName of shortNames) checkLabel("short name", shortName, "ws");
  for (const category of categories) checkLabel("category", category, "all");
  for (const { name, jsonPath } of [definition, ...Object.values(versions)].flatMap((each) => each?.columns ?? [])) {
    check("column name", name, name !== "", 'a heading, such as "URL"');
    check(`jsonPath of column ${name}`, jsonPath, /^\./.test(jsonPath), 'a path from the root, such as ".status.url"');
  }
}

// The types of the files that a function can import. infra/build/file-imports.ts turns those files into modules.

declare module "*.yaml" {
  /** The file's manifests, as kubectl reads them. They are frozen: to change one, copy it with `structuredClone`. */
  const manifests: import("rouse").PlainManifest[];
  export default manifests;
}

declare module "*.yml" {
  /** The file's manifests, as kubectl reads them. They are frozen: to change one, copy it with `structuredClone`. */
  const manifests: import("rouse").PlainManifest[];
  export default manifests;
}

declare module "*?raw" {
  /** The file's text, with no byte-order mark, and with `\n` between its lines. */
  const text: string;
  export default text;
}

declare module "*.txt" {
  export { default } from "*?raw";
}

declare module "*.conf" {
  export { default } from "*?raw";
}

declare module "*.html" {
  export { default } from "*?raw";
}

declare module "*.ini" {
  export { default } from "*?raw";
}

declare module "*.md" {
  export { default } from "*?raw";
}

declare module "*.sh" {
  export { default } from "*?raw";
}

declare module "*.sql" {
  export { default } from "*?raw";
}

declare module "*.toml" {
  export { default } from "*?raw";
}

declare module "*.tpl" {
  export { default } from "*?raw";
}

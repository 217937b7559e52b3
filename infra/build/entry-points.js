// Plain JavaScript, as an installed copy of Rouse has no tsx.
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

/** Writes to dist/ the command and the entry points that Node runs as they are. Functions are bundled when used. */
export async function buildEntryPoints() {
  await build({
    absWorkingDir: fileURLToPath(new URL("../..", import.meta.url)),
    entryPoints: {
      cli: "infra/cli/main.ts",
      index: "shared/index.ts",
      serverless: "infra/clouds/aws/plugin.ts",
      testing: "infra/testing/index.ts",
    },
    outdir: "dist",
    chunkNames: "chunks/[name]-[hash]",
    bundle: true,
    splitting: true,
    packages: "external",
    format: "esm",
    platform: "node",
    target: "node20",
    logLevel: "warning",
  });
}

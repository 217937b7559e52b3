import { fileImports } from "rouse/testing";
import { defineConfig } from "vitest/config";

export default defineConfig({
  // Lets a function import YAML and text files in tests, as it can when it is built.
  plugins: [fileImports()],
  // Longer than the test kit waits, so that a failure says what it was waiting for.
  test: { testTimeout: 180_000, hookTimeout: 60_000 },
});

// Loading this makes the process's user one with no entry in /etc/passwd, as in a pod with an arbitrary user id.
import { syncBuiltinESMExports } from "node:module";
import os from "node:os";

delete process.env.HOME;
os.homedir = () => {
  if (process.env.HOME) return process.env.HOME;
  throw new Error("A system error occurred: uv_os_homedir returned ENOENT (no such file or directory)");
};
syncBuiltinESMExports();

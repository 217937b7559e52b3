import { createHmac } from "node:crypto";
import { originalUid, type KubeObject } from "rouse";

/** Keyed by a Secret's uid, so that someone who may not read the Secret cannot test guesses at a password in it. */
export function digestUnder(secret: KubeObject, content: unknown): string {
  return createHmac("sha256", originalUid(secret)).update(JSON.stringify(content)).digest("hex").slice(0, 32);
}

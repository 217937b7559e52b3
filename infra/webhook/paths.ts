// A hook's caller is anonymous, and its address can have no query and no password. So the secret is in the path.
import { timingSafeEqual } from "node:crypto";
import { keySetsOf, type Keys } from "./keys.js";

export type Purpose = "admission" | "conversion";

/** `name` is a webhook's for admission, and a CRD's for conversion. */
export const pathFor = (keys: Keys, purpose: Purpose, name: string): string =>
  `/${purpose}/${keys.current[purpose]}/${name}`;

/** What a path asks for, if it holds a secret that is good for that purpose. */
export function readHookPath(path: string, keys: Keys): { purpose: Purpose; name: string } | undefined {
  const [, purpose, secret = "", name = ""] = /^\/(\w+)\/([0-9a-f]{48})\/([-.a-z0-9]+)$/.exec(path) ?? [];
  if (purpose !== "admission" && purpose !== "conversion") return undefined;
  const known = keySetsOf(keys).some((each) => timingSafeEqual(Buffer.from(each[purpose]), Buffer.from(secret)));
  return known ? { purpose, name } : undefined;
}

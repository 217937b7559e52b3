import { createHmac, timingSafeEqual } from "node:crypto";
import { isClusterName } from "../../protocol/hint.js";
import { KEY_ID } from "./key.js";

/** How far a request's time may be from the function's clock, either way. */
export const MAX_SKEW_MS = 5 * 60_000;
export const SIGNATURE_HEADER = "rouse-signature";

/** What a request says of itself in its headers, so that it can be refused before its body is read. */
export interface Claim {
  function: string;
  cluster: string;
  keyId: string;
  time: number;
}

function sign(secret: string, fields: (string | number)[], body: Uint8Array): string {
  return createHmac("sha256", secret)
    .update(`rouse-relay-1\n${fields.join("\n")}\n`)
    .update(body)
    .digest("base64url");
}

export function signRequest(secret: string, claim: Claim, body: Uint8Array): string {
  return sign(secret, ["request", claim.function, claim.cluster, claim.keyId, claim.time], body);
}

/** It covers the request's signature, so a reply answers no other request. */
export function signReply(secret: string, requestSignature: string, body: Uint8Array): string {
  return sign(secret, ["reply", requestSignature], body);
}

export function sameSignature(expected: string, given: unknown): boolean {
  const [a, b] = [Buffer.from(expected), Buffer.from(String(given))];
  return a.length === b.length && timingSafeEqual(a, b);
}

export function claimHeaders(claim: Claim, signature: string): Record<string, string> {
  return {
    "rouse-function": claim.function,
    "rouse-cluster": claim.cluster,
    "rouse-key": claim.keyId,
    "rouse-time": String(claim.time),
    [SIGNATURE_HEADER]: signature,
  };
}

/** `undefined` unless every header is there and well-formed. */
export function readClaim(header: (name: string) => string | undefined): (Claim & { signature: string }) | undefined {
  const names = ["rouse-function", "rouse-cluster", "rouse-key", "rouse-time", SIGNATURE_HEADER];
  const [name = "", cluster = "", keyId = "", time = "", signature = ""] = names.map(header);
  const wellFormed =
    /^[-a-z0-9]{1,40}$/.test(name) &&
    isClusterName(cluster) &&
    KEY_ID.test(keyId) &&
    /^\d{1,15}$/.test(time) &&
    /^[-\w]{43}$/.test(signature);
  return wellFormed ? { function: name, cluster, keyId, time: Number(time), signature } : undefined;
}

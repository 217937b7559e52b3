import { randomBytes } from "node:crypto";

/** What a cluster and a function sign with. The id is public; it lets two keys be valid during a rotation. */
export interface RelayKey {
  id: string;
  secret: string;
}

export const KEY_ID = /^[-\w]{1,64}$/;
const SECRET = /^[-\w+/=]{32,512}$/;

export function newRelayKey(): RelayKey {
  return { id: randomBytes(6).toString("hex"), secret: randomBytes(32).toString("base64url") };
}

/** The one-line form that is kept in a Kubernetes Secret. */
export function formatRelayKey({ id, secret }: RelayKey): string {
  return `${id}.${secret}`;
}

/** Ignores white space and a byte order mark around the line. Its error never quotes the text. */
export function parseRelayKey(text: string): RelayKey {
  const [id = "", secret = "", ...rest] = text.trim().split(".");
  if (KEY_ID.test(id) && SECRET.test(secret) && rest.length === 0) return { id, secret };
  throw new Error(
    'not a relay key: expected one line "<id>.<secret>" with a secret of 32 characters or more, as `rouse key new` makes',
  );
}

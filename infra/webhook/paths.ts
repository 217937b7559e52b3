// A hook's caller is anonymous, and its address can have no query and no password. So the secret is in the path.
import { timingSafeEqual } from "node:crypto";
import type { Connection, Reply } from "../../shared/kube/transport.js";
import { isRecord } from "../../shared/runtime/json.js";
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

export const withoutSecrets = (text: string): string =>
  text.replace(/\/(admission|conversion)\/[0-9a-f]{48}\//g, "/$1/<secret>/");

function hideIn(status: unknown): unknown {
  return isRecord(status) && typeof status.message === "string"
    ? { ...status, message: withoutSecrets(status.message) }
    : status;
}

/** The API server quotes a hook's address when it gets no answer, and such errors go into logs, Events and conditions. */
export function hidingSecrets(connection: Connection): Connection {
  const hide = (reply: Reply): Reply => (reply.code >= 400 ? { ...reply, body: hideIn(reply.body) } : reply);
  return {
    ...connection,
    call: (call, signal) => connection.call(call, signal).then(hide),
    watch: (request, onEvent, signal) =>
      connection
        .watch(
          request,
          (event) => onEvent(event.type === "ERROR" ? { ...event, object: hideIn(event.object) } : event),
          signal,
        )
        .then(hide),
  };
}

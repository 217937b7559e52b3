// The API server quotes a hook's address when it gets no answer, and such errors go into logs, Events and conditions.
import type { Connection, Reply, WatchEvent } from "../../shared/kube/transport.js";
import { isRecord } from "../../shared/runtime/json.js";

export const withoutSecrets = (text: string): string =>
  text.replace(/\/(admission|conversion)\/[0-9a-f]{48}\//g, "/$1/<secret>/");

function hideIn(status: unknown): unknown {
  if (!isRecord(status) || typeof status.message !== "string") return status;
  return { ...status, message: withoutSecrets(status.message) };
}

const inReply = (reply: Reply): Reply => (reply.code >= 400 ? { ...reply, body: hideIn(reply.body) } : reply);
const inEvent = (event: WatchEvent): WatchEvent =>
  event.type === "ERROR" ? { ...event, object: hideIn(event.object) } : event;

/** The same connection, whose errors show no hook's secret. */
export function hidingSecrets(connection: Connection): Connection {
  return {
    ...connection,
    call: (call, signal) => connection.call(call, signal).then(inReply),
    watch: (request, onEvent, signal) =>
      connection.watch(request, (event) => onEvent(inEvent(event)), signal).then(inReply),
  };
}

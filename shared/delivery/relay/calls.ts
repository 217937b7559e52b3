// The calls that a function may ask the forwarder to make.
import * as z from "zod/mini";
import type { Call } from "../../kube/transport.js";
import { isRecord } from "../../runtime/json.js";
import { checked } from "./messages.js";

const text = z.string();
const maybeText = z.optional(text);
const resource = z.object({ group: text, version: text, plural: text });
const place = { resource, namespace: maybeText, name: text, subresource: maybeText };
const maybeNumber = z.optional(z.number());
const maybeFlag = z.optional(z.boolean());
const maybeTexts = z.optional(z.record(text, text));
const write = { ...place, body: z.custom<object>((body) => isRecord(body) || Array.isArray(body)), dryRun: maybeFlag };

const callSchema = z.discriminatedUnion("verb", [
  z.object({ verb: z.literal("get"), ...place }),
  z.object({
    verb: z.literal("list"),
    resource,
    namespace: maybeText,
    labelSelector: maybeText,
    fieldSelector: maybeText,
    metadataOnly: maybeFlag,
    limit: maybeNumber,
    continue: maybeText,
  }),
  z.object({ verb: z.enum(["create", "apply", "patch"]), ...write }),
  z.object({
    verb: z.literal("delete"),
    ...place,
    uid: maybeText,
    resourceVersion: maybeText,
    gracePeriodSeconds: maybeNumber,
    dryRun: maybeFlag,
  }),
  z.object({ verb: z.literal("discover"), group: text, version: maybeText }),
  z.object({
    verb: z.literal("service"),
    namespace: text,
    name: text,
    port: z.union([text, z.number()]),
    scheme: z.optional(z.enum(["http", "https"])),
    method: z.enum(["GET", "POST", "PUT", "PATCH", "DELETE"]),
    path: text,
    query: maybeTexts,
    headers: maybeTexts,
    body: maybeText,
    timeoutMs: maybeNumber,
  }),
]);

/** Drops every field that it does not know, the field manager included. */
export function checkCall(json: unknown): Call {
  return checked(callSchema, json, "call");
}

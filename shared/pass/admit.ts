// Runs a controller's `default` and `validate`. Admission and the pass both come through here, so they judge alike.
import type { z } from "zod";
import type { AdmissionContext, ValidationContext } from "../author/admission.js";
import type { Context } from "../author/context.js";
import { misuse } from "../author/errors.js";
import { carryOver, jsonPatch } from "../hooks/changes.js";
import type { Problem } from "../hooks/review.js";
import { redactError, redactor, withhold } from "../hooks/secrets.js";
import type { KubeObject } from "../kube/object.js";
import { isRecord } from "../runtime/json.js";
import { isCustomResource } from "../schema/resource.js";
import type { Attempt } from "./attempt.js";
import { authorCopy, describeProblems, specOf } from "./author-copy.js";
import { checkedJson, checkText } from "./json-values.js";
import { withContext } from "./with-context.js";

/** What a hook is asked about. The spec of `object` meets its schema. */
export interface Question {
  operation: AdmissionContext["operation"];
  object: KubeObject;
  old?: KubeObject;
}

const FIXED = /^\/(apiVersion|kind|status|metadata(?!\/(labels|annotations)(\/|$)))(\/|$)/;

export function schemaError({ controller }: Attempt, object: KubeObject): z.ZodError | undefined {
  const kind = controller.options.for;
  return isCustomResource(kind) ? kind.definition.spec.safeParse(specOf(object)).error : undefined;
}

function oldCopy(attempt: Attempt, { old }: Question): KubeObject | undefined {
  return old && !schemaError(attempt, old) ? authorCopy(old, attempt.controller.options.for) : undefined;
}

/** The part of a pass's `ctx` that only reads. */
function readOnly(ctx: Context, { operation }: Question): Omit<AdmissionContext, "old"> {
  const reads = {
    get: (...call: Parameters<Context["get"]>) => handled(ctx.get(...call).then((found) => found && withhold(found))),
    list: (...call: Parameters<Context["list"]>) => handled(ctx.list(...call).then((found) => found.map(withhold))),
  };
  const { now, cluster, config, log } = ctx;
  // The generic methods return what the kind passed in describes.
  return { ...(reads as Pick<AdmissionContext, "get" | "list">), operation, now, cluster, config, log };
}

/** A read that the hook does not await fails the hook when `ctx` closes, and must not end the process as well. */
function handled<T>(read: Promise<T>): Promise<T> {
  read.catch(() => {});
  return read;
}

/** The object with what `default` adds, and otherwise exactly as it was given. */
export async function withDefaults(attempt: Attempt, question: Question): Promise<KubeObject> {
  const { options } = attempt.controller;
  if (!options.default) return question.object;
  const copy = withhold(authorCopy(question.object, options.for));
  const before = checkedJson(copy, "the object");
  const old = oldCopy(attempt, question);
  await withContext(attempt, {}, [], async (ctx) => {
    const result: unknown = await options.default?.(copy, { ...readOnly(ctx, question), old: old && withhold(old) });
    if (isRecord(result) && !Object.is(result, copy) && ("spec" in result || "metadata" in result))
      throw misuse("default must change its argument in place: what it returns is not used");
  });
  const after = checkedJson(copy, "default");
  const fixed = jsonPatch(before, after).find(({ path }) => FIXED.test(path));
  if (fixed) throw misuse(`default changed ${fixed.path}, but may change only the spec, labels and annotations`);
  const defaulted = carryOver(question.object, before, after) as KubeObject; // Its identity was just seen to be unchanged.
  const error = schemaError(attempt, defaulted);
  if (error) throw misuse(`default made the spec invalid: ${describeProblems("spec", error)}`);
  return defaulted;
}

export async function judge(
  attempt: Attempt,
  question: Question,
): Promise<{ problems: Problem[]; warnings: string[] }> {
  const { options } = attempt.controller;
  const [problems, warnings]: [Problem[], string[]] = [[], []];
  if (!options.validate) return { problems, warnings };
  const redact = redactor([question.object, question.old]);
  const verdict: Pick<ValidationContext, "refuse" | "warn"> = {
    refuse(path, message) {
      checkText("ctx.refuse(path, message)", { path, message });
      problems.push({ path: redact(path), message: redact(message) });
    },
    warn(message) {
      checkText("ctx.warn(message)", { message });
      // The API server drops a warning that has a line break in it.
      warnings.push(redact(message).replace(/\s+/g, " "));
    },
  };
  await withContext(attempt, {}, [], async (ctx) => {
    const copy = authorCopy(question.object, options.for);
    const old = oldCopy(attempt, question);
    const result: unknown = await options.validate?.(copy, { ...readOnly(ctx, question), ...verdict, old });
    // To ignore `return false` or `return "too many"` would let through what the author meant to refuse.
    if (problems.length === 0 && (result === false || (typeof result === "string" && result !== "")))
      throw misuse("validate must call ctx.refuse(path, message): what it returns is not used");
  }).catch((error: unknown) => {
    throw redactError([question.object, question.old], error);
  });
  return { problems, warnings };
}

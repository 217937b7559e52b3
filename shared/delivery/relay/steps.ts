import { isRecord } from "../../runtime/json.js";
import { messageOf } from "../../runtime/text.js";

/** Runs a step's effect, and gives what came of it as JSON. Of an error, only its scalar fields are kept. */
export async function outcomeOf(effect: () => Promise<unknown>): Promise<object> {
  try {
    return { value: await effect() };
  } catch (error) {
    const fields = Object.entries(isRecord(error) ? error : {}).filter(
      ([, value]) => typeof value === "string" || typeof value === "boolean" || Number.isFinite(value),
    );
    const name = error instanceof Error ? error.name : "Error";
    return { error: { ...Object.fromEntries(fields), name, message: messageOf(error) } };
  }
}

/** Returns or throws what the step did. The round that ran it goes through here too, so every round sees the same. */
export function relive(outcome: object): unknown {
  if ("error" in outcome) throw Object.assign(new Error(), outcome.error);
  // A copy, since the controller may change it before the outcome has been sent.
  return "value" in outcome ? structuredClone(outcome.value) : undefined;
}

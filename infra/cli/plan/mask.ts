import { withoutHookSecrets } from "../../../shared/kube/errors.js";
import { resourceName, type Transport } from "../../../shared/kube/transport.js";
import { readPath } from "../../../shared/runtime/json-path.js";
import { isRecord } from "../../../shared/runtime/json.js";

type Settings = Record<string, string | undefined>;

export const MASK = "***";
/** Anything shorter turns up in unrelated text. In a Secret itself, every value is masked. */
const SHORTEST_SOUGHT = 4;
const SWITCH = /^(true|false|enabled|disabled)$/i;

const textsIn = (map: unknown): string[] => Object.values(isRecord(map) ? map : {}).map(String);

/** Remembers the values of every Secret and setting that it is shown, and removes them and the hooks' secrets from any text. */
export class Mask {
  readonly #values = new Set<string>();

  learn(secret: unknown): void {
    if (!isRecord(secret)) return;
    const decoded = textsIn(secret.data).map((text) => Buffer.from(text, "base64").toString());
    for (const value of [...decoded, ...textsIn(secret.stringData)]) {
      const bare = value.trim();
      if (bare.length < SHORTEST_SOUGHT) continue;
      // As it would stand in a Secret, a URL or a JSON file.
      const forms = [Buffer.from(value).toString("base64"), JSON.stringify(bare).slice(1, -1), bare];
      for (const form of [...forms, encodeURIComponent(Buffer.from(bare).toString())]) this.#values.add(form);
    }
    for (const text of textsIn(secret.data)) if (text.length > SHORTEST_SOUGHT * 2) this.#values.add(text);
  }

  /** Learns from all that passes through `transport`. */
  watching(transport: Transport): Transport {
    return {
      call: async (call) => {
        const reply = await transport.call(call);
        if (!("resource" in call) || resourceName(call.resource) !== "secrets") return reply;
        const seen = ["body" in call && call.body, reply.body, readPath(reply.body, ["items"])];
        for (const secret of seen.flat()) this.learn(secret);
        return reply;
      },
    };
  }

  /** Learns each setting as it is read. The rest of an environment, such as a user's name, would mask unrelated text. */
  watchingSettings(settings: Settings): Settings {
    return new Proxy(settings, {
      get: (_settings, name) => {
        const value: unknown = Reflect.get(settings, name);
        if (typeof value === "string" && !SWITCH.test(value)) this.learn({ stringData: { value } });
        return value;
      },
    });
  }

  text(given: string): string {
    const text = withoutHookSecrets(given);
    const secretsInText = [...this.#values].filter((value) => text.includes(value)).sort((a, b) => b.length - a.length);
    return secretsInText.reduce((rest, value) => rest.replaceAll(value, MASK), text);
  }

  /** A copy to show. A text that differs from `other` only in what is masked gets `side` added, so a diff shows it. */
  copy(value: unknown, other: unknown, side: string, whole = false): unknown {
    const child = (each: unknown, key: string | number): unknown =>
      this.copy(each, typeof other === "object" && other ? Reflect.get(other, key) : undefined, side, whole);
    if (Array.isArray(value)) return value.map(child);
    if (isRecord(value)) return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, child(each, key)]));
    const hide = (text: unknown): unknown => (whole ? MASK : typeof text === "string" ? this.text(text) : text);
    const hidden = hide(value);
    return other !== undefined && other !== value && hide(other) === hidden ? `${String(hidden)} (${side})` : hidden;
  }
}

import { readFileSync } from "node:fs";
import { parseRelayKey, type RelayKey } from "../../shared/delivery/relay/key.js";
import { parseDescription, type FunctionDescription } from "../../shared/protocol/description.js";
import { decodeText } from "../../shared/runtime/decode-text.js";
import { parseJsonText } from "../../shared/runtime/json-text.js";
import type { Log } from "../../shared/runtime/log.js";
import { messageOf } from "../../shared/runtime/text.js";

function readDescription(path: string): FunctionDescription {
  try {
    return parseDescription(parseJsonText(decodeText(readFileSync(path)), "it"));
  } catch (cause) {
    throw new Error(`cannot read the description ${path}: ${messageOf(cause)}; "rouse build" writes one`, { cause });
  }
}

export function readDescriptions(paths: readonly string[]): FunctionDescription[] {
  const descriptions = paths.map(readDescription);
  const twice = descriptions.find(({ name }, index) => descriptions.findIndex((each) => each.name === name) < index);
  if (twice) throw new Error(`two descriptions are of the function ${twice.name}; pass only one`);
  return descriptions;
}

/**
 * The key that the file holds at each call, so a rotation needs no restart. While the file is unreadable, as in the
 * middle of being replaced, the last good key stands. Throws at once if there is none to begin with.
 */
export function relayKeyFrom(path: string, log: Log): () => RelayKey {
  function read(): RelayKey {
    try {
      return parseRelayKey(decodeText(readFileSync(path)));
    } catch (cause) {
      throw new Error(`cannot read the relay key ${path}: ${messageOf(cause)}`, { cause });
    }
  }
  let key = read();
  let failing = false;
  return () => {
    try {
      const next = read();
      if (next.id !== key.id) log.info("signing with a new relay key", { key: next.id });
      key = next;
      failing = false;
    } catch (error) {
      if (!failing) log.warn("keeping the last relay key", { key: key.id, error: messageOf(error) });
      failing = true;
    }
    return key;
  };
}

// This is a module of its own, so that code which reads no file does not load the decoder.
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";

/** Text as an editor may have saved it: UTF-8, or UTF-16 with a byte-order mark. The mark is dropped. */
export function decodeText(bytes: Uint8Array): string {
  return legacyHookDecode(bytes, "utf-8");
}

export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return error.errors.map(messageOf).join("; ");
  return error instanceof Error ? error.message : String(error);
}

/** Text as an editor may have saved it: UTF-8 or UTF-16, with or without a byte-order mark. */
export function decodeText(bytes: Uint8Array): string {
  const mark = ((bytes[0] ?? 0) << 8) | (bytes[1] ?? 0);
  if (mark === 0xfeff) return new TextDecoder("utf-16le").decode(Buffer.from(bytes).swap16());
  return new TextDecoder(mark === 0xfffe ? "utf-16le" : "utf-8").decode(bytes);
}

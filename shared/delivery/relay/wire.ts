import { constants, gunzipSync, gzipSync } from "node:zlib";
import { checkJsonBounds } from "../../runtime/json-bounds.js";

/** The requests that one attempt at a pass may take. */
export const MAX_ROUNDS = 100;
/** A body as sent. Even in base64 it fits the 6 MB that Lambda allows. */
export const MAX_WIRE_BYTES = 4 * 1024 * 1024;
/** A body once unpacked. */
export const MAX_JSON_BYTES = 16 * 1024 * 1024;
export const BYTE_LIMITS = "16 MiB of JSON, or 4 MiB once compressed";
export const BODY_TYPE = "application/octet-stream";

/**
 * One line of JSON as a gzip member. A body is one or more of them end to end, so the forwarder compresses each round
 * of a transcript once, and keeps only that.
 */
export interface Packed {
  bytes: Buffer;
  jsonBytes: number;
}

export function pack(json: string): Packed {
  const line = Buffer.from(`${json}\n`);
  return { bytes: gzipSync(line, { level: constants.Z_BEST_SPEED }), jsonBytes: line.length };
}

export function fits(lines: readonly Packed[], spare = 0): boolean {
  const total = (size: (line: Packed) => number): number => lines.reduce((sum, line) => sum + size(line), spare);
  return total(({ bytes }) => bytes.length) <= MAX_WIRE_BYTES && total(({ jsonBytes }) => jsonBytes) <= MAX_JSON_BYTES;
}

const NOT_A_MESSAGE = "not a relay message: it is not gzipped lines of JSON";

function inflate(body: Uint8Array): string {
  try {
    return gunzipSync(body, { maxOutputLength: MAX_JSON_BYTES }).toString();
  } catch (error) {
    throw error instanceof RangeError
      ? new RangeError(`a relay message holds at most ${BYTE_LIMITS}`)
      : new Error(NOT_A_MESSAGE);
  }
}

/** Throws a RangeError past a limit. No error quotes the body, which may hold a Secret. */
export function unpack(body: Uint8Array): unknown[] {
  const text = inflate(body);
  checkJsonBounds(text, "a relay message");
  try {
    return text
      .trimEnd()
      .split("\n")
      .map((line): unknown => JSON.parse(line));
  } catch {
    throw new Error(NOT_A_MESSAGE);
  }
}

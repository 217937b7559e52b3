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

/** One or more lines of JSON as a gzip member. A body is one or more members end to end. */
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

/** Twice the distance over which gzip finds a repeat. */
const OPEN_MEMBER_LENGTH = 64 * 1024;

/**
 * The lines that each request repeats. Rounds are much alike, so the latest are compressed together, again for each
 * request. Once they fill a member, only that is kept of them.
 */
export class Lines {
  constructor(
    readonly members: readonly Packed[] = [],
    /** The text of the last member, while more may join it. */
    private readonly open?: string,
  ) {}

  with(json: string): Lines {
    const text = this.open === undefined ? json : `${this.open}\n${json}`;
    const closed = this.open === undefined ? this.members : this.members.slice(0, -1);
    return new Lines([...closed, pack(text)], text.length < OPEN_MEMBER_LENGTH ? text : undefined);
  }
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

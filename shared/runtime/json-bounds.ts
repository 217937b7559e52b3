/** The API server allows 10,000 levels, and a list, an event or a transcript adds a few. */
export const MAX_JSON_DEPTH = 10_100;
/** Parsed, each takes about 60 bytes, for as few as 2 of text. A real 16 MiB has about half as many. */
export const MAX_JSON_CONTAINERS = 2_000_000;

const [QUOTE, BACKSLASH, OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\[]{}');

/** Throws a RangeError for JSON that is within a limit on bytes, but would take far more time and memory to parse. */
export function checkJsonBounds(text: string, what: string): void {
  if (text.length <= MAX_JSON_DEPTH) return;
  for (let at = 0, depth = 0, containers = 0, quoted = false; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) quoted = !quoted;
    else if (quoted) at += code === BACKSLASH ? 1 : 0;
    else if (code === CLOSE_ARRAY || code === CLOSE_OBJECT) depth--;
    else if (code === OPEN_ARRAY || code === OPEN_OBJECT) {
      if (++depth > MAX_JSON_DEPTH) throw new RangeError(`${what} nests deeper than ${MAX_JSON_DEPTH} levels`);
      if (++containers > MAX_JSON_CONTAINERS)
        throw new RangeError(`${what} holds more than ${MAX_JSON_CONTAINERS} objects and arrays`);
    }
  }
}

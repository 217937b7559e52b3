// This is a module of its own, so that code which reads no file does not load the second parser.
import { parse } from "@humanwhocodes/momoa";
import { isRecord } from "./json.js";

/** `JSON.parse` gives no place for some mistakes, so a parser that does reads the text again. */
function mistakeIn(text: string): string {
  try {
    parse(text);
  } catch (error) {
    if (isRecord(error) && typeof error.offset === "number") {
      const before = text.slice(0, error.offset).trimEnd();
      return before.endsWith(",") && /[\]}]/.test(text.charAt(error.offset))
        ? `: remove the trailing comma on line ${before.split(/\r\n?|\n/).length}`
        : `: see line ${String(error.line)}, column ${String(error.column)}`;
    }
  }
  return "";
}

/** Parses a file that a person may have edited. The error gives the line, and quotes nothing, as the file may hold a key. */
export function parseJsonText(text: string, subject: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new Error(`${subject} is not JSON${mistakeIn(text)}`);
  }
}

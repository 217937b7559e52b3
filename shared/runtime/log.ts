import { styleText } from "node:util";

export type LogLevel = "debug" | "info" | "warn" | "error";
export type LogFields = Record<string, string | number | boolean | undefined>;

/** Fields are scalars, so that a whole object, and a Secret in it, cannot be logged by accident. */
export type Log = Record<LogLevel, (message: string, fields?: LogFields) => void>;

export const LOG_LEVELS: readonly LogLevel[] = ["debug", "info", "warn", "error"];

export function logTo(write: (level: LogLevel, message: string, fields?: LogFields) => void): Log {
  return {
    debug: (message, fields) => write("debug", message, fields),
    info: (message, fields) => write("info", message, fields),
    warn: (message, fields) => write("warn", message, fields),
    error: (message, fields) => write("error", message, fields),
  };
}

export const silentLog: Log = logTo(() => {});

export function withFields(log: Log, shared: LogFields): Log {
  return logTo((level, message, fields) => log[level](message, { ...shared, ...fields }));
}

/** Escapes control and text-direction characters, so that cluster text cannot steer a terminal or forge a line. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

const COLOURS = { debug: "gray", info: "cyan", warn: "yellow", error: "red" } as const;

/** Readable lines on a terminal, JSON lines anywhere else. */
export function createLog(stream: NodeJS.WritableStream & { isTTY?: boolean }, least: LogLevel = "info"): Log {
  const paint = (colour: (typeof COLOURS)[LogLevel], text: string): string => styleText(colour, text, { stream });
  return logTo((level, message, fields = {}) => {
    if (LOG_LEVELS.indexOf(level) < LOG_LEVELS.indexOf(least)) return;
    const time = new Date();
    if (!stream.isTTY) {
      const head = { time, level, message };
      stream.write(`${printable(JSON.stringify({ ...head, ...fields, ...head }))}\n`);
      return;
    }
    const pairs = Object.entries(fields)
      .filter(([, value]) => value !== undefined && value !== "")
      .map(([key, value]) => `${key}=${/[\s"]/.test(String(value)) ? JSON.stringify(value) : value}`);
    const head = `${paint("gray", time.toTimeString().slice(0, 8))} ${paint(COLOURS[level], level.padEnd(5))}`;
    stream.write(`${head} ${printable(message)} ${paint("gray", printable(pairs.join(" ")))}\n`);
  });
}

const MAX_REPEAT = 1000;

const TOKEN = /\\u\{\w+\}|\\u\w{4}|\\x\w{2}|\\[pP]\{[^}]*\}|\\.|\(\?<?[=!]|\(\?<[^>]*>|\[\^?\]|\{\d+,?\d*\}|./gs;

/** A JavaScript regular expression in the RE2 syntax of the API server, or the feature of it that RE2 lacks. */
export function toRe2({ source, flags }: RegExp): { pattern: string } | { lacks: string } {
  const flag = /[vy]/.exec(flags)?.[0];
  if (flag) return { lacks: `the flag ${flag}` };
  const modes = flags.replace(/[^ims]/g, "");
  let pattern = modes && `(?${modes})`;
  let inClass = false;
  for (const [token] of source.matchAll(TOKEN)) {
    if (token.startsWith("\\")) {
      const escape = escapeInRe2(token, inClass, flags.includes("u"));
      if (escape === undefined) return { lacks: /^\\[1-9k]/.test(token) ? "a backreference" : `the escape ${token}` };
      pattern += escape;
    } else if (inClass) {
      // RE2 would read "[:" within a class as the start of a POSIX class.
      pattern += token.replaceAll("[", "\\[");
      inClass = !token.includes("]");
    } else if (/^\(\?<?[=!]$/.test(token)) {
      return { lacks: token.includes("<") ? "a lookbehind" : "a lookahead" };
    } else if (token.startsWith("{") && token.match(/\d+/g)?.some((count) => Number(count) > MAX_REPEAT)) {
      return { lacks: `a repeat count above ${MAX_REPEAT}` };
    } else {
      pattern += token === "[^]" ? "[\\s\\S]" : token === "[]" ? "[^\\s\\S]" : token.startsWith("(?<") ? "(" : token;
      inClass = token === "[";
    }
  }
  return { pattern };
}

function escapeInRe2(token: string, inClass: boolean, unicode: boolean): string | undefined {
  if (/^\\u[0-9a-f]{4}$/i.test(token) || (unicode && token.startsWith("\\u{"))) {
    const code = token.slice(2).replace(/[{}]/g, "");
    return /^d[89a-f]..$/i.test(code) ? undefined : `\\x{${code}}`; // RE2 has no surrogate halves
  }
  if (/^\\[pP]\{/.test(token)) {
    const name = /^\\[pP]\{(?:([A-Z][a-z]?)|(?:Script|sc)=(\w+))\}$/.exec(token);
    return name && unicode ? `${token.slice(0, 2)}{${name[1] ?? name[2]}}` : undefined;
  }
  if (/^\\[bB]$/.test(token)) return inClass ? undefined : token;
  return /^\\(?:[dDsSwWfnrtv0]|x[0-9a-fA-F]{2}|[ -/:-@[-`{-~])$/.test(token) ? token : undefined;
}

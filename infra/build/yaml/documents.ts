import {
  Composer,
  isAlias,
  isCollection,
  isNode,
  isPair,
  isScalar,
  Lexer,
  LineCounter,
  Parser,
  type CST,
  type ErrorCode,
} from "yaml";
import { KUBECTL_TAGS } from "./scalars.js";

export class YamlProblem extends Error {
  readonly line: number;

  constructor(line: number, message: string) {
    super(message);
    this.line = line;
  }
}

export interface Parsed {
  value: unknown;
  line: number;
}

const MOST_ALIASED_NODES = 200_000;
const CHARACTERS_PER_NODE = 100;

/** The parser's own messages can quote the text, so they are never shown. */
const CAUSES: Partial<Record<ErrorCode, string>> = {
  BAD_DQ_ESCAPE: "a bad escape in a double-quoted string",
  BAD_INDENT: "wrong indentation, or a bracket that is not closed",
  BAD_SCALAR_START: "a value that starts with this character needs quotes",
  BLOCK_AS_IMPLICIT_KEY: 'wrong indentation, or a value with ": " in it that needs quotes',
  MISSING_CHAR: "a closing quote, a bracket, a comma or a colon is missing",
  MULTILINE_IMPLICIT_KEY: "a key has no colon after it, or its indentation is wrong",
  RESOURCE_EXHAUSTION: "it is nested too deeply",
  TAB_AS_INDENT: "a tab is used to indent; use spaces",
};

/** Text copied from a web page can hold these. The parser's error for them would name the wrong cause. */
const PASTED: [RegExp, string][] = [
  [/^```/, "remove the Markdown fence"],
  [/^ *\u00a0|[:-]\u00a0/, "a no-break space stands where a plain space belongs"],
];

/** Parses as `yaml` does, but takes JSON objects that follow one another, as `jq` prints them, for separate documents. */
function* tokensOf(text: string, lineCounter: LineCounter): Generator<CST.Token> {
  const parser = new Parser(lineCounter.addNewLine);
  lineCounter.addNewLine(0);
  let previous = "";
  for (const lexeme of new Lexer().lex(text)) {
    if (previous === "}" && lexeme === "{") yield* parser.next("---");
    yield* parser.next(lexeme);
    if (lexeme.trim()) previous = lexeme;
  }
  yield* parser.end();
}

/** Counts what aliases would add before any is expanded. The parser's own limit misses merges and empty lists. */
function checkAliases(root: unknown, line: number, lineAt: (offset: number) => number): void {
  const anchors = new Map<string, { size?: number }>();
  let added = 0;
  const sizeOf = (node: unknown): number => {
    if (isPair(node)) return sizeOf(node.key) + sizeOf(node.value);
    if (isAlias(node)) {
      const target = anchors.get(node.source);
      const at = lineAt(node.range?.[0] ?? 0);
      if (!target) throw new YamlProblem(at, 'an alias has no anchor; a value that starts with "*" needs quotes');
      if (target.size === undefined) throw new YamlProblem(at, "an anchor contains itself");
      added += target.size;
      if (added > MOST_ALIASED_NODES) throw new YamlProblem(line, "its aliases expand too far");
      return target.size;
    }
    const anchor: { size?: number } = {};
    if (isNode(node) && node.anchor) anchors.set(node.anchor, anchor);
    const items: unknown[] = isCollection(node) ? node.items : [];
    const text = isScalar(node) && typeof node.value === "string" ? node.value : "";
    anchor.size = items.reduce<number>((sum, item) => sum + sizeOf(item), 1 + text.length / CHARACTERS_PER_NODE);
    return anchor.size;
  };
  sizeOf(root);
}

/** The documents of a YAML or JSON text, without the empty ones. */
export function readDocuments(saved: string): Parsed[] {
  // Files that were joined with `cat` keep a byte-order mark each.
  const text = saved.replace(/\r\n?/g, "\n").replace(/^\ufeff/gm, "");
  const lineCounter = new LineCounter();
  const lineAt = (offset: number): number => lineCounter.linePos(offset).line;
  const composer = new Composer({
    schema: "failsafe",
    customTags: KUBECTL_TAGS,
    merge: true,
    uniqueKeys: false,
    logLevel: "error",
  });
  return [...composer.compose(tokensOf(text, lineCounter))].flatMap((document) => {
    const [error] = document.errors;
    if (error) {
      const cause = CAUSES[error.code] ?? `not valid YAML (${error.code.toLowerCase().replaceAll("_", " ")})`;
      const line = lineAt(Math.min(error.pos[0], text.trimEnd().length));
      const written = text.split("\n", line).at(-1) ?? "";
      throw new YamlProblem(line, PASTED.find(([sign]) => sign.test(written))?.[1] ?? cause);
    }
    const line = lineAt(document.contents?.range[0] ?? 0);
    checkAliases(document.contents, line, lineAt);
    try {
      const value: unknown = document.toJS({ maxAliasCount: -1 });
      return value === null ? [] : [{ value, line }];
    } catch {
      throw new YamlProblem(line, 'a "<<" merges something that is not a map');
    }
  });
}

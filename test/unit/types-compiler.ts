import { resolve } from "node:path";
import ts from "typescript";

/**
 * Type-checks sources, given by name, under the project's own options. `errorsIn(name)` gives the messages. A name that
 * ends in `.ts` is a path, by which other sources can import it.
 */
export function compile(sources) {
  const pathOf = (name) => resolve("test/unit", name.endsWith(".ts") ? name : `${name.replace(/\W/g, "-")}.ts`);
  const files = new Map(Object.entries(sources).map(([name, text]) => [pathOf(name), text]));
  const { config } = ts.readConfigFile("tsconfig.json", ts.sys.readFile);
  const { options } = ts.parseJsonConfigFileContent(config, ts.sys, resolve("."));
  const host = ts.createCompilerHost(options);
  host.readFile = (path) => files.get(path) ?? ts.sys.readFile(path);
  host.fileExists = (path) => files.has(path) || ts.sys.fileExists(path);
  host.directoryExists = (path) =>
    ts.sys.directoryExists(path) || [...files.keys()].some((file) => file.startsWith(path));
  const program = ts.createProgram([...files.keys()], options, host);
  const errorsIn = (name) => {
    const file = program.getSourceFile(pathOf(name));
    return [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)].map(({ messageText }) =>
      ts.flattenDiagnosticMessageText(messageText, " "),
    );
  };
  return { program, errorsIn };
}

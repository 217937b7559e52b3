// Follows pages as their reader does. A walk is a list of plans, one for each page or part of a page:
//
//   page         The page's path.
//   from, upTo   Text of the first block to run, and of the first one to leave to another plan.
//   continues    The page uses the project and the processes of the plan before it. Otherwise it has a new project.
//   env          The variables that the page asks its reader to set.
//   setUp        Provides whatever else the page assumes.
//   blocks       Notes on single blocks, each under a piece of text that only that block has.
//
// A block with no note is run, and each of its commands must succeed. The notes are:
//
//   before, after   What the prose tells the reader to do around the block.
//   mayExit         An exit code that the page expects, besides 0.
//   prints          A pattern for the output. Without one, a `console` block must print exactly what it shows.
//   env             Variables for this block only.
//   keepsRunning    The command does not end, and is ready when it has printed this pattern.
//   alreadyRunning  The page before has started this very command.
//
// `setUp`, `before` and `after` are given the reader, and `after` also the process and the block's code.
import { cpSync, symlinkSync } from "node:fs";
import { basename, join } from "node:path";
import { expect } from "vitest";
import { freePort } from "../../../infra/sandbox/ports.js";
import { eventually } from "../../../infra/testing/eventually.js";
import { tempFolder } from "../../support/cli.js";
import { commandsOf } from "../../support/guides.js";
import { openTerminal } from "./terminal.js";

/** These exit with 3 while a pass is due. A script gets to them sooner than a reader, so their block may be repeated. */
const ASKS_FOR_HEALTH = /^npx rouse (fleet )?(why|status|doctor)\b/m;

/**
 * A type check after a heredoc takes seconds, and test/unit/guides-code.test.ts has compiled the same project. In its place,
 * the walk waits until `rouse dev` has loaded the saved files.
 */
const SAVED_AND_CHECKED = "\nEOF\nnpm run typecheck\n";

/** The blocks that a plan runs, each with its note. */
export function stepsOf({ page, from, upTo, blocks: notes = {} }) {
  const blocks = commandsOf(page);
  function find(text, among) {
    const found = among.filter(({ code, shown = "" }) => (code + shown).includes(text));
    if (found.length !== 1) throw new Error(`${found.length} blocks of ${page} have "${text}", and one should`);
    return found[0];
  }
  const [start, end] = [from, upTo].map((text) => text && blocks.indexOf(find(text, blocks)));
  const steps = blocks.slice(start, end);
  for (const [text, note] of Object.entries(notes)) Object.assign(find(text, steps), note);
  return steps;
}

/** A copy of the project as `rouse init` made it, which shares its installed packages. */
export function copyOfProject(context, project) {
  const copy = join(tempFolder(context), basename(project));
  cpSync(project, copy, { recursive: true, filter: (path) => basename(path) !== "node_modules" });
  symlinkSync(join(project, "node_modules"), join(copy, "node_modules"));
  return copy;
}

/** `newProject` returns the folder in which a page starts. Resolves with the folder in which the last one ended. */
export async function follow(context, plans, newProject) {
  const terminal = await openTerminal(context);
  const blank = { ...terminal.env };
  // A page's fixed ports may be taken, by another walk or on the developer's machine.
  const ports = { 8080: await freePort(), 9443: await freePort() };
  const onFreePorts = (code) => code.replace(/(?<=127\.0\.0\.1:|HOST_IP:|--hook-port )\d+/g, (port) => ports[port]);
  const reader = {
    ...terminal,
    context,
    /** The commands that keep running, in the order of their start. */
    jobs: [],
    async keepRunning(code, ready) {
      const job = await terminal.start(code, ready);
      reader.jobs.push(Object.assign(job, { code }));
      return job;
    },
    /** Presses Ctrl-C in these terminals, none of whose commands may have ended by itself. */
    async stop(jobs = reader.jobs) {
      expect(jobs.filter(({ running }) => !running).map(({ output }) => output)).toEqual([]);
      reader.jobs = reader.jobs.filter((job) => !jobs.includes(job));
      await Promise.all(jobs.map((job) => job.stop()));
    },
  };

  async function take(step) {
    const { before, after, keepsRunning, shown, prints } = step;
    let code = onFreePorts(step.code);
    if (step.alreadyRunning) return expect(reader.jobs.map((job) => job.code)).toContain(code);
    await before?.(reader);
    if (code.includes(SAVED_AND_CHECKED)) {
      const [saving, rest] = code.split(SAVED_AND_CHECKED);
      const logged = reader.dev?.output.length;
      await reader.run(`${saving}\nEOF`);
      await reader.dev?.printed(/"reloaded"/, logged);
      code = rest;
    }
    const job = keepsRunning && (await reader.keepRunning(code, keepsRunning));
    async function check() {
      const output = job ? job.output : await reader.run(code, step);
      if (prints) expect(output).toMatch(prints);
      else if (shown) expect(output.trim()).toBe(shown.trim());
      return true;
    }
    await (ASKS_FOR_HEALTH.test(code) ? eventually("the block to succeed", check) : check());
    await after?.(reader, job, code);
  }

  for (const plan of plans) {
    if (!plan.continues) {
      await reader.stop();
      for (const name of Object.keys(reader.env)) delete reader.env[name];
      Object.assign(reader.env, blank, { PWD: await newProject(), PORT: String(ports[8080]) });
    }
    Object.assign(reader.env, plan.env);
    await plan.setUp?.(reader);
    for (const step of stepsOf(plan)) {
      await take(step).catch((error) => {
        throw Object.assign(error, { message: `${step.place}: ${error.message}` });
      });
    }
  }
  await reader.stop();
  return reader.env.PWD;
}

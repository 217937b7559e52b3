#!/usr/bin/env node
import { setFlagsFromString } from "node:v8";

// A forwarder mostly waits, and what it holds is the cost at rest. The optimising compiler would add to that, and so would a heap
// that may grow to several times its live size between collections. Loading the program is enough to start the
// optimising compiler, so this comes first.
if (process.argv[2] === "forward") setFlagsFromString("--no-opt --heap-growing-percent=15");

await import("./program.js");

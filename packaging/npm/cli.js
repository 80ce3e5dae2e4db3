#!/usr/bin/env node
// The `mecha-run` command of the npm package. The entries that `protect` writes do not use it.
"use strict";

const { spawn } = require("node:child_process");
const { constants } = require("node:os");
const { program } = require("./program.js");

function fail(error) {
  console.error(`error: ${error.message}`);
  // What the program itself exits with when it cannot start a server.
  process.exit(125);
}

try {
  const [path, args] = [program(), process.argv.slice(2)];
  // From Node.js 22.15 on, the program takes this process over.
  process.execve?.(path, [path, ...args], process.env);
  const child = spawn(path, args, { stdio: "inherit" });
  for (const signal of ["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM"]) {
    process.on(signal, () => child.kill(signal));
  }
  child.on("error", fail);
  child.on("exit", (code, signal) => process.exit(code ?? 128 + constants.signals[signal]));
} catch (error) {
  fail(error);
}

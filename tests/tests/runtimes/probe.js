#!/usr/bin/env node
// Prints where Node is, what it imported, and each argument that names a canary it can read.
const fs = require("fs");

console.log(process.execPath);
console.log(require("dependency"));
for (const path of process.argv.slice(2)) {
  try {
    if (fs.readFileSync(path, "utf8").includes("canary")) console.log(path);
  } catch {
    // What cannot be read is not listed.
  }
}

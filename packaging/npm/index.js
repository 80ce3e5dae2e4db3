"use strict";

const { program } = require("./program.js");

const isText = (value) => typeof value === "string";
const isWords = (value) => Array.isArray(value) && [...value].every(isText);
// Object.entries would find nothing in a Map, nor what an object inherits.
const isPlain = (value) =>
  value != null && [Object.prototype, null].includes(Object.getPrototypeOf(value));

// Each of these gives a key's flags, or false for a value of the wrong type. A flag and its value
// are one word, so that no value can be taken for a flag.
const toggle = (flag) => (value) => typeof value === "boolean" && (value ? [flag] : []);
const text = (flag) => (value) => isText(value) && [`${flag}=${value}`];
const number = (flag) => (value) => Number.isFinite(value) && [`${flag}=${value}`];
const list = (flag) => (value) => isWords(value) && value.map((item) => `${flag}=${item}`);
const names = (flag) => (value) => {
  if (isWords(value) && value.some((name) => name.includes("="))) {
    throw new TypeError(`a name for ${flag} holds \`=\`; give values in "env"`);
  }
  return list(flag)(value);
};

const FLAGS = {
  backend: text("--backend"),
  image: text("--image"),
  user: text("--user"),
  workspace: (value) => (value === false ? ["--no-workspace"] : text("--workspace")(value)),
  readOnly: toggle("--read-only"),
  ro: list("--ro"),
  rw: list("--rw"),
  hide: list("--hide"),
  gitWrite: toggle("--git-write"),
  browser: toggle("--browser"),
  allowHosts: list("--allow-host"),
  secrets: names("--secret"),
  network: toggle("--network"),
  memory: (value) => text("--memory")(value) || number("--memory")(value),
  cpus: number("--cpus"),
  pids: number("--pids"),
  ephemeral: toggle("--ephemeral"),
  minReleaseAge: text("--min-release-age"),
  env: (value) =>
    isPlain(value) && isWords(Object.values(value)) && names("--env")(Object.keys(value)),
  envPassthrough: names("--env"),
};

function flags([key, value]) {
  if (!Object.hasOwn(FLAGS, key)) {
    throw new TypeError(`the policy has no key "${key}"; it has ${Object.keys(FLAGS).join(", ")}`);
  }
  const words = FLAGS[key](value);
  if (!words) throw new TypeError(`the policy's "${key}" has the wrong type; see the type Policy`);
  return words;
}

exports.stdioParameters = function stdioParameters(command, policy = {}) {
  if (!isWords(command) || command.length === 0) {
    throw new TypeError("the command must be an array of a program and its arguments");
  }
  if (!isPlain(policy)) throw new TypeError("the policy must be a plain object");
  const args = [...Object.entries(policy).flatMap(flags), "--", ...command];
  // A path that was meant for the workspace would hide nothing.
  if (isText(policy.workspace) && policy.hide?.some((path) => !/^(\/|~\/)/.test(path))) {
    throw new TypeError('with a "workspace", the paths in "hide" must be absolute');
  }
  const env = { ...process.env };
  // Under these names, values are off the command line and do not act on mecha-run itself.
  for (const [name, value] of Object.entries(policy.env ?? {})) env[`MECHA_ENV_${name}`] = value;
  return { command: program(), args, env };
};

"use strict";

const { optionalDependencies } = require("./package.json");

/** The path of the native program, which is in the package for this platform. */
exports.program = () => {
  const name = `mecha-run-${process.platform}-${process.arch}`;
  if (!Object.hasOwn(optionalDependencies, name)) {
    throw new Error(
      `mecha-run has no package for ${process.platform} on ${process.arch}\n` +
        " help: there are packages for Linux on x64 and arm64; on Windows, use WSL2",
    );
  }
  try {
    return require.resolve(`${name}/bin/mecha-run`);
  } catch (cause) {
    throw new Error(
      `the package ${name}, which holds the mecha-run program, is not installed\n` +
        " help: install mecha-run again on this machine, without --omit=optional",
      { cause },
    );
  }
};

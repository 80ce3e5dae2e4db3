/** What a server gets. The keys are those of mecha.toml; `mecha-run --help` explains each. */
export interface Policy {
  backend?: "auto" | "native" | "docker" | "none";
  image?: string;
  user?: string;
  /** A directory, or false for none. By default, the working directory. */
  workspace?: string | false;
  readOnly?: boolean;
  ro?: readonly string[];
  rw?: readonly string[];
  /** With a `workspace`, these must be absolute. */
  hide?: readonly string[];
  gitWrite?: boolean;
  browser?: boolean;
  allowHosts?: readonly string[];
  /** Each is `NAME@HOST`. The value comes from `env`, or else from this process's variable. */
  secrets?: readonly string[];
  network?: boolean;
  memory?: string | number;
  cpus?: number;
  pids?: number;
  ephemeral?: boolean;
  minReleaseAge?: string;
  /** Variables to set. Their values stay off the command line. */
  env?: Readonly<Record<string, string>>;
  /** The names of this process's variables to pass on. */
  envPassthrough?: readonly string[];
}

/**
 * The parameters of `StdioClientTransport` that start `command`, a program and its arguments,
 * confined by `policy`. mecha-run gets this process's environment, and gives the server only what
 * the policy names.
 *
 * @throws TypeError for a key that is unknown, or whose value has the wrong type or is undefined.
 */
export function stdioParameters(
  command: readonly string[],
  policy?: Policy,
): { command: string; args: string[]; env: Record<string, string> };

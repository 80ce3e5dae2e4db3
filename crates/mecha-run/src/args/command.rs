//! The subcommands, each with its help.

use std::time::Duration;

use clap::{Args, Subcommand};
use mecha::config::Interlock;
use mecha_config::parse_duration;

use super::{ChangeFlags, CheckFlags, HttpFlags, LogFlags, ProtectFlags, TargetFlags};

/// The end of a help page: what TARGET is, then these examples.
macro_rules! examples {
    ($($line:literal),+) => {
        concat!(
            "TARGET is `--config FILE`, or `[--name NAME] [POLICY] -- CMD [ARG]...`, or\n",
            "`[--name NAME] --url URL`, or nothing for mecha/mecha.toml under XDG_CONFIG_HOME and a\n",
            "trusted project's mecha.toml.\n\nExamples:",
            $("\n  ", $line),+
        )
    };
}
pub(super) use examples;

#[derive(Subcommand)]
// In the order of the help: the everyday commands come first.
// Only the flags of the subcommand that was named are built. They come last, so a doc comment on
// a struct of flags would replace the subcommand's own.
#[command(defer = true)]
pub(crate) enum Command {
    /// Rewrite your clients' configs so that each local server starts confined
    #[command(after_help = "Examples:
  mecha-run protect --dry-run
  mecha-run protect
  mecha-run protect --pin .mcp.json
  mecha-run protect --undo")]
    Protect(ProtectFlags),
    /// List the servers in your clients and mecha.toml files, with their grants and denials
    #[command(after_help = "Examples:\n  mecha-run list\n  mecha-run list --json")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// Print only their names
        #[arg(long, conflicts_with = "json")]
        names: bool,
    },
    /// Show what servers did, and what was stopped
    #[command(after_help = "Examples:\n  mecha-run log --denied\n  mecha-run log notes --follow")]
    Log(LogFlags),
    /// Add grants to a server, wherever it is configured; its client needs no restart
    #[command(
        override_usage = "mecha-run allow NAME POLICY [--yes] [--origin FILE]",
        after_help = "Examples:
  mecha-run allow notes --allow-host api.example.com
  mecha-run allow notes --ro ~/letters --yes --origin .mcp.json"
    )]
    Allow(ChangeFlags),
    /// Take grants away from a server; with no POLICY, take all but its workspace
    #[command(
        override_usage = "mecha-run revoke NAME [POLICY] [--origin FILE]",
        after_help = "Examples:
  mecha-run revoke notes --allow-host api.example.com
  mecha-run revoke notes"
    )]
    Revoke(ChangeFlags),
    /// Try the newest version of each server, show what changed, and apply it if you agree
    #[command(
        override_usage = "mecha-run upgrade [NAME] [--yes] [--dry-run] [TARGET]",
        after_help = examples!(
            "mecha-run upgrade --dry-run --config mecha.toml",
            "mecha-run upgrade --yes -- uvx mcp-server-git"
        )
    )]
    Upgrade {
        /// Only this server, as `mecha-run list` names it
        #[arg(value_name = "NAME")]
        only: Option<String>,
        /// Apply it without asking
        #[arg(long, short)]
        yes: bool,
        /// Apply nothing, and exit with 1 if there is something newer
        #[arg(long, conflicts_with = "yes")]
        dry_run: bool,
        #[command(flatten)]
        target: TargetFlags,
    },
    /// Test the sandbox on this machine, check your configs, and say what to fix
    #[command(after_help = "Examples:\n  mecha-run doctor\n  mecha-run doctor --json")]
    Doctor {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show what a server would get, and why; starts nothing
    #[command(
        override_usage = "mecha-run explain [NAME] [--json] [TARGET]",
        after_help = examples!(
            "mecha-run explain --ro ~/notes -- mcp-server-filesystem ~/notes",
            "mecha-run explain github --config mecha.toml"
        )
    )]
    Explain {
        /// Only this server, as `mecha-run list` names it
        #[arg(value_name = "NAME")]
        only: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        target: TargetFlags,
    },
    /// List a server's tools, with their capabilities
    #[command(
        override_usage = "mecha-run tools [NAME] [--json] [TARGET]",
        after_help = examples!(
            "mecha-run tools -- mcp-server-git",
            "mecha-run tools --url https://example.com/mcp --header-env Authorization=AUTH",
            "mecha-run tools --json --config .mcp.json"
        )
    )]
    Tools {
        /// Only this server, as `mecha-run list` names it
        #[arg(value_name = "NAME")]
        only: Option<String>,
        /// Print JSON, with each tool's whole description and input schema
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        target: TargetFlags,
    },
    /// Call one tool and print its result
    #[command(
        override_usage = "mecha-run call [NAME] TOOL [JSON] [--json] [TARGET]",
        after_help = examples!(
            r#"mecha-run call read_text_file '{"path": "README.md"}' -- mcp-server-filesystem ."#,
            "mecha-run call git__git_status - --config mecha.toml < arguments.json"
        )
    )]
    Call {
        /// The tool, as `mecha-run tools` names it. JSON is an object of arguments, or `-` to read
        /// one from standard input [default: {}]
        #[arg(value_name = "TOOL", required = true)]
        words: Vec<String>,
        /// Print the result object as the server sent it
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        target: TargetFlags,
    },
    /// Run as an MCP server in front of one or many confined servers
    #[command(
        override_usage = "mecha-run serve [NAME] [--pin] [--interlock MODE] [--http ADDR] [TARGET]",
        after_help = examples!(
            "mecha-run serve --config mecha.toml",
            "mecha-run serve --http 127.0.0.1:8080 --config mecha.toml",
            "mecha-run serve --pin -- npx -y @modelcontextprotocol/server-memory"
        )
    )]
    Serve(Box<ServeFlags>),
    /// Test that a server has the name, tools and authentication that you expect
    #[command(
        override_usage = "mecha-run check [NAME] [EXPECTATIONS] [TARGET]",
        after_help = examples!(
            "mecha-run check --config mecha.toml",
            "mecha-run check --expect-server mcp-git --expect-tool git_status -- mcp-server-git",
            "mecha-run check --require-auth --url https://example.com/mcp --header-env Authorization=AUTH"
        )
    )]
    Check(Box<CheckFlags>),
    /// Record each server's package, grants and tools in mecha.lock, and show what changed
    #[command(
        override_usage = "mecha-run pin [NAME] [--check] [TARGET]",
        after_help = examples!(
            "mecha-run pin --config mecha.toml",
            "mecha-run pin --check -- uvx mcp-server-git"
        )
    )]
    Pin {
        /// Only this server, as `mecha-run list` names it
        #[arg(value_name = "NAME")]
        only: Option<String>,
        /// Write nothing, and exit with 15 if a server has drifted or is not pinned
        #[arg(long)]
        check: bool,
        #[command(flatten)]
        target: TargetFlags,
    },
    /// Show what the nearest mecha.toml grants, and accept it as it is now
    #[command(after_help = "Examples:\n  mecha-run trust\n  mecha-run trust --revoke")]
    Trust {
        /// Withdraw the trust
        #[arg(long)]
        revoke: bool,
    },
    /// Fetch the packages and images that servers need; starts no server
    #[command(
        override_usage = "mecha-run prepare [NAME] [TARGET]",
        after_help = concat!(
            "Where nothing can be confined, as in the build of an image, MECHA_PREPARE_UNCONFINED=downloads\n",
            "lets npm and uv run unconfined. With `scripts`, install scripts and source builds do too.\n\n",
            examples!(
                "mecha-run prepare -- uvx mcp-server-git",
                "mecha-run prepare memory --config mecha.toml"
            )
        )
    )]
    Prepare {
        /// Only this server, as `mecha-run list` names it
        #[arg(value_name = "NAME")]
        only: Option<String>,
        #[command(flatten)]
        target: TargetFlags,
    },
    /// Log in to a remote server with OAuth, and store the login
    #[command(
        override_usage = "mecha-run login NAME [--no-browser] [TARGET]",
        after_help = examples!("mecha-run login docs", "mecha-run login --url https://example.com/mcp")
    )]
    Login {
        /// The server of the config file; `--url` needs none
        #[arg(value_name = "NAME")]
        only: Option<String>,
        /// Only print the page to log in at
        #[arg(long)]
        no_browser: bool,
        #[command(flatten)]
        target: TargetFlags,
    },
    /// Forget a remote server's login, and have its tokens revoked
    #[command(
        override_usage = "mecha-run logout NAME [TARGET]",
        after_help = examples!("mecha-run logout docs")
    )]
    Logout {
        /// The server of the config file; `--url` needs none
        #[arg(value_name = "NAME")]
        only: Option<String>,
        #[command(flatten)]
        target: TargetFlags,
    },
    /// Print the default bearer token of `serve --http`
    #[command(after_help = "Examples:\n  mecha-run token\n  mecha-run token --renew")]
    Token {
        /// Replace it first; a gateway that is running keeps the old one
        #[arg(long)]
        renew: bool,
    },
    /// List or remove installed packages and private homes
    #[command(subcommand)]
    #[command(after_help = "Examples:\n  mecha-run store list\n  mecha-run store prune --all")]
    Store(StoreCommand),
    /// Print a script that completes commands and flags in a shell
    #[command(after_help = "Examples:
  mecha-run completions bash > ~/.local/share/bash-completion/completions/mecha-run
  mecha-run completions zsh > ~/.zfunc/_mecha-run
  mecha-run completions fish > ~/.config/fish/completions/mecha-run.fish")]
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
    /// Print the JSON Schema of mecha.toml, for an editor
    #[command(after_help = "Examples:\n  mecha-run schema > mecha.schema.json")]
    Schema,
    /// Print the manual page, as roff
    #[command(after_help = "Examples:\n  mecha-run man | man -l -")]
    Man,
}

#[derive(Subcommand)]
pub(crate) enum StoreCommand {
    /// List installed packages, private homes and saved files
    #[command(after_help = "Examples:\n  mecha-run store list --json")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove unused packages; never a home, nor a package that is running
    #[command(after_help = "Examples:\n  mecha-run store prune --unused-for 7d")]
    Prune {
        /// How long a package must have gone unused
        #[arg(long, value_name = "TIME", default_value = "30d", value_parser = parse_duration)]
        unused_for: Duration,
        /// Remove every package that is not running
        #[arg(long, conflicts_with = "unused_for")]
        all: bool,
    },
    /// Give the data of one private home to another, as after a project has moved
    #[command(
        after_help = "Examples:\n  mecha-run store move-home memory-1f2e3d4c memory-5b6a7988"
    )]
    MoveHome {
        /// The home that has the data, which is then removed
        from: String,
        /// The home that gets the data; its own is set aside
        to: String,
    },
    /// Remove one private home, and all that its server kept there
    #[command(after_help = "Examples:\n  mecha-run store remove-home memory-1f2e3d4c")]
    RemoveHome {
        /// The home, as `mecha-run store list` names it
        id: String,
    },
}

#[derive(Args)]
pub(crate) struct ServeFlags {
    /// Serve only this server or group, with its tools under their own names
    #[arg(value_name = "NAME")]
    pub(crate) only: Option<String>,
    /// Pin CMD at its first use, and refuse it if it changes later
    #[arg(long)]
    pub(crate) pin: bool,
    /// What happens to a call that could send private data out: off, alert, auto, ask or block
    /// [default: the config file's, else auto]
    #[arg(long, value_name = "MODE")]
    pub(crate) interlock: Option<Interlock>,
    /// Never ask the user whether a server may reach a new host
    #[arg(long)]
    pub(crate) no_ask_hosts: bool,
    /// Reload when the config, its lock or a file that it names changes, as SIGHUP does
    #[arg(long)]
    pub(crate) watch: bool,
    /// Serve Prometheus metrics at /metrics on this address, such as 127.0.0.1:9090, with no token
    /// and no TLS
    #[arg(long, value_name = "ADDR")]
    pub(crate) metrics: Option<String>,
    /// The form of standard error; with json, each line is one JSON object
    #[arg(long, value_name = "FORMAT", value_parser = ["text", "json"], default_value = "text")]
    pub(crate) log_format: String,
    #[command(flatten)]
    pub(crate) target: TargetFlags,
    #[command(flatten)]
    pub(crate) http: HttpFlags,
}

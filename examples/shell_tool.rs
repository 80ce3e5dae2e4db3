//! A confined shell tool for an agent. You play the model: each line of standard input is a command.
//!
//! ```sh
//! echo 'ls; cat ~/.ssh/id_ed25519' | cargo run -p mecha-launcher --example shell_tool
//! ```
#![allow(clippy::print_stdout)]

use std::error::Error;
use std::time::Duration;

use mecha::env::inert;
use mecha::sandbox::{Sandbox, SandboxError};

const TIMEOUT: Duration = Duration::from_secs(60);

fn main() -> Result<(), Box<dyn Error>> {
    mecha::sandbox::init(); // first, before any thread or runtime
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let sandbox = Sandbox::confined();
    for line in std::io::stdin().lines() {
        // What a command prints may hold escape sequences.
        println!("{}", inert(&runtime.block_on(shell(&sandbox, &line?))?));
    }
    Ok(())
}

/// Runs `script` in the working directory, and gives what the model is to read.
async fn shell(sandbox: &Sandbox, script: &str) -> Result<String, SandboxError> {
    let mut command = sandbox.command("sh");
    command.args(["-c", script]).shared_home("shell").max_output(64 << 10);
    // At the timeout the future is dropped, which kills all that the script started.
    let Ok(output) = tokio::time::timeout(TIMEOUT, command.output()).await else {
        return Ok(format!("[killed after {TIMEOUT:?}]"));
    };
    let output = output?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    Ok(format!("{text}[{}]", output.status))
}

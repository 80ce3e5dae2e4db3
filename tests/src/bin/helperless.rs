//! `helperless IMAGE NAME SCRIPT`: a launcher with no helper, for the tests of what it leaves.
//! An empty IMAGE means the `none` backend.
//!
//! It must not use `mecha_tests` or `mecha_harness`, which would make it its own helper.
#![forbid(unsafe_code)]

use std::process::ExitCode;

use mecha::config::McpServerConfig;
use mecha::sandbox::Stdio;
use mecha::sandbox::{Backend, Sandbox, SandboxConfig};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [image, name, script] = args.try_into().map_err(|_| "usage: IMAGE NAME SCRIPT")?;
    let args = vec!["-c".into(), script];
    let server = McpServerConfig { name, command: "sh".into(), args, ..Default::default() };
    let kind = if image.is_empty() { Backend::None } else { Backend::Docker };
    let sandbox = Sandbox::new(SandboxConfig { kind, image, ..Default::default() });
    let launch = sandbox.prepare(&server, &std::env::current_dir()?).await?;
    let mut process = launch.start(Stdio::Inherit).await?;
    if !process.report().gaps.iter().any(|gap| gap.contains("no helper")) {
        return Err("the report does not say that there is no helper".into());
    }
    Ok(process.wait().await.shell_code().into())
}

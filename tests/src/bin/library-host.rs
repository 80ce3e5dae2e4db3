//! An agent for the benchmarks. `library-host MEBIBYTES SERVER` fills that much memory, launches
//! SERVER once, and prints the milliseconds until it had answered `initialize`.
#![allow(clippy::print_stdout)]

use std::error::Error;
use std::hint::black_box;
use std::time::{Duration, Instant};

use mecha::config::McpServerConfig;
use mecha::mcp::McpClient;
use mecha::sandbox::{Backend, Sandbox, SandboxConfig};

fn main() -> Result<(), Box<dyn Error>> {
    mecha::sandbox::init();
    let mut args = std::env::args().skip(1);
    let (size, command) = args.next().zip(args.next()).ok_or("usage: MEBIBYTES SERVER")?;
    // Huge pages would hide the cost of a fork, which lies in the page tables.
    rustix::thread::disable_transparent_huge_pages(true)?;
    let memory = black_box(vec![1u8; size.parse::<usize>()? << 20]);
    // Whatever its size, it launches after a rest, and once the kernel has freed the last host.
    std::thread::sleep(Duration::from_millis(100));
    launch(command)?;
    drop(black_box(memory));
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn launch(command: String) -> Result<(), Box<dyn Error>> {
    let server = McpServerConfig { command, sandbox: true, ..Default::default() };
    let start = Instant::now();
    let sandbox = Sandbox::new(SandboxConfig { kind: Backend::Native, ..Default::default() });
    let client = McpClient::connect(&server, &sandbox, &std::env::current_dir()?).await?;
    println!("{}", start.elapsed().as_secs_f64() * 1e3);
    client.close().await;
    Ok(())
}

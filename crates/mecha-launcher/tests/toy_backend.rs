//! A whole backend in one file. It enforces `--memory`, with `ulimit`, and nothing else.
#![cfg(test)]

use mecha::sandbox::{Exit, Plan, Sandbox, SandboxConfig, SandboxError, SandboxErrorKind};
use mecha_sandbox::backend::{Backend, Kind, Platform, Restriction, async_trait, report, streams};
use mecha_sandbox::{Process, Request, Streams};

struct Ulimit;

#[async_trait]
impl Backend for Ulimit {
    fn kind(&self) -> Kind {
        Kind::None
    }

    fn enforces(&self) -> &'static [Restriction] {
        &[Restriction::Memory]
    }

    async fn probe(&mut self, _: Request<'_>) -> Result<Platform, SandboxError> {
        Ok(Platform::default())
    }

    async fn start(&self, plan: Plan, wanted: Streams) -> Result<Process, SandboxError> {
        let ([stdin, stdout, stderr], pipes) = streams::open(wanted).unwrap();
        let kibibytes = plan.resources.memory.unwrap() >> 10;
        let mut child = tokio::process::Command::new("/bin/sh")
            .args(["-c", &format!("ulimit -v {kibibytes} && exec \"$0\" \"$@\"")])
            .arg(&plan.program)
            .args(plan.details.args.expose())
            .env_clear()
            .envs(plan.details.env.expose())
            .current_dir(&plan.cwd)
            .stdin(stdin)
            .stdout(stdout)
            .stderr(stderr)
            .spawn()
            .unwrap();
        Ok(Process::spawn(pipes, report(&plan, ["ulimit".into()]), |mut signals| async move {
            loop {
                tokio::select! {
                    status = child.wait() => return Exit::from(status.unwrap()),
                    _ = signals.next() => child.start_kill().unwrap(),
                }
            }
        }))
    }
}

fn limited() -> SandboxConfig {
    SandboxConfig { memory: Some(512 << 20), ..Default::default() }
}

#[tokio::test]
async fn it_starts_what_it_can_enforce() {
    let run =
        async |sandbox: Sandbox| sandbox.command("sh").args(["-c", "ulimit -v"]).output().await;
    let output = run(Sandbox::new(limited()).with_backend(|| Box::new(Ulimit))).await.unwrap();
    assert_eq!(output.stdout, b"524288\n");
    assert_eq!(output.report.layers[1..], ["ulimit", "at most 536870912 bytes of memory"]);
    let without = run(Sandbox::new(limited())).await.unwrap_err();
    assert!(without.cause().ends_with("cannot enforce --memory"), "{without}");
}

#[tokio::test]
async fn it_is_never_handed_what_it_cannot() {
    let sandbox = Sandbox::new(SandboxConfig { read_only: true, ..limited() });
    let error =
        sandbox.with_backend(|| Box::new(Ulimit)).command("true").spawn().await.unwrap_err();
    assert_eq!(error.kind(), SandboxErrorKind::Confinement);
    assert_eq!(error.help(), Some("leave --read-only out, or use --backend native"));
}

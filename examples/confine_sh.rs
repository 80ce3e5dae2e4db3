//! Confines `sh`, which then cannot read your home.
use mecha::sandbox::Sandbox;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    mecha::sandbox::init(); // this program is its own helper
    let profile = std::env::var("HOME")? + "/.profile";
    let mut sh = Sandbox::confined().command("sh");
    let output = sh.args(["-c", r#"cat "$0""#, &profile]).output().await?;
    assert!(std::fs::read(&profile).is_ok() && !output.status.success());
    std::io::Write::write_all(&mut std::io::stdout(), &output.stderr)?;
    Ok(())
}

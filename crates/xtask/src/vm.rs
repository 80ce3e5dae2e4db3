//! `cargo xtask vm`: the tests on other kernels, in machines that qemu emulates without a network
//! device. `tests/vm` has the scripts that make each machine, and those that run in it.

use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::test::unprivileged::copy_into;
use crate::{Result, cargo, cross, isolated, process};

const CACHE: &str = "/var/cache/mecha-vm";
/// Each machine's name, the script that makes it, and its release of Debian.
const MACHINES: [(&str, &str, &str); 3] = [
    ("debian-12", "debian.sh", "bookworm"),
    ("debian-13", "debian.sh", "trixie"),
    ("arm64", "arm64.sh", "bookworm"),
];
/// A guest's last line, unless a check failed or it never got there.
const PASSED: &str = "every check passed";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Only these machines
    #[arg(value_parser = MACHINES.map(|(name, ..)| name))]
    machines: Vec<String>,
    /// Test this mecha-run on x86-64
    #[arg(long, value_parser = crate::absolute)]
    bin: Option<PathBuf>,
    /// Test this mecha-run on arm64
    #[arg(long, value_parser = crate::absolute)]
    arm64_bin: Option<PathBuf>,
    /// Fail a machine that has not finished after this long
    #[arg(long, default_value_t = 1800)]
    seconds: u32,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    if !isolated::is_root() || !cfg!(all(target_os = "linux", target_arch = "x86_64")) {
        return Err("this needs root on x86-64 Debian".into());
    }
    let mut failed = Vec::new();
    for (name, script, release) in MACHINES {
        if !options.machines.is_empty() && !options.machines.contains(&name.into()) {
            continue;
        }
        let (image, stage) = (image(name, script, release)?, tempfile::tempdir_in(CACHE)?);
        fs::set_permissions(&stage, Permissions::from_mode(0o755))?;
        let mut qemu = Command::new("timeout");
        qemu.current_dir(&image).args(["--foreground", &options.seconds.to_string()]);
        match name {
            "arm64" => arm64(&mut qemu, options, &image, stage.path())?,
            _ => debian(&mut qemu, options, stage.path())?,
        }
        if let Err(error) = boot(&mut qemu, name) {
            failed.push(format!("{name}: {error}"));
        }
    }
    if failed.is_empty() { Ok(()) } else { Err(failed.join("; ").into()) }
}

fn script(name: &str) -> PathBuf {
    cargo::root().join("tests/vm").join(name)
}

/// The directory of a machine's files, which are made again when their script has changed.
fn image(name: &str, maker: &str, release: &str) -> Result<PathBuf> {
    let (dir, maker) = (Path::new(CACHE).join(name), script(maker));
    let (stamp, text) = (dir.join("made-by"), fs::read(&maker)?);
    if fs::read(&stamp).is_ok_and(|made_by| made_by == text) {
        return Ok(dir);
    }
    println!("making {}", dir.display());
    // An interrupted mmdebstrap may have left this machine's /dev or /sys mounted there.
    process::run(Command::new("rm").args(["-rf", "--one-file-system"]).arg(&dir))?;
    fs::create_dir_all(&dir)?;
    process::run(Command::new(maker).arg(release).arg(&dir))?;
    fs::write(stamp, text)?;
    Ok(dir)
}

/// Every boot starts from the same disk. The programs come in through a shared directory.
fn debian(qemu: &mut Command, options: &Options, stage: &Path) -> Result<()> {
    let tests = ["--test=confinement", "--test=egress", "--test=resources"];
    let built = cargo::build(&[&["--workspace", "--bin=mecha-run"][..], &tests].concat())?;
    let bin = stage.join("bin");
    fs::create_dir(&bin)?;
    for program in built {
        let given = options.bin.as_ref().filter(|_| program.name == "mecha-run");
        fs::copy(given.unwrap_or(&program.path), bin.join(&program.name))?;
    }
    copy_into(stage, &script("guest.sh"))?;
    fs::copy(cargo::root().join("crates/mecha-run/apparmor/mecha-run"), stage.join("apparmor"))?;
    qemu.args(["qemu-system-x86_64", "-smp", "2", "-initrd", "initrd"]);
    // With a thread for each core, one may run code that the kernel has patched since, and panic.
    qemu.args(["-accel", "tcg,thread=single"]);
    qemu.args(["-append", "root=/dev/vda rw console=ttyS0 quiet panic=-1"]);
    qemu.args(["-drive", "file=disk,format=raw,if=virtio,snapshot=on", "-virtfs"]);
    let share = "local,mount_tag=share,security_model=none,readonly=on";
    qemu.arg(format!("{share},path={}", stage.display()));
    Ok(())
}

/// The whole system is an initramfs, with the program in it.
fn arm64(qemu: &mut Command, options: &Options, image: &Path, stage: &Path) -> Result<()> {
    let build = || cross::mecha_run("aarch64-unknown-linux-musl", "dev");
    let bin = options.arm64_bin.clone().map_or_else(build, Ok)?;
    let (root, initrd) = (stage.join("root"), stage.join("initrd"));
    process::run(Command::new("cp").arg("-a").arg(image.join("root")).arg(&root))?;
    fs::rename(copy_into(stage, &bin)?, root.join("usr/local/bin/mecha-run"))?;
    fs::rename(copy_into(stage, &script("arm64-guest.sh"))?, root.join("guest.sh"))?;
    let mut pack = Command::new("sh");
    pack.current_dir(root).args(["-c", "find . | cpio --quiet --create --format=newc"]);
    process::output(pack.stdout(File::create(&initrd)?))?;
    qemu.args(["qemu-system-aarch64", "-machine", "virt", "-cpu", "cortex-a72"]);
    qemu.args(["-append", "console=ttyAMA0 quiet panic=-1", "-initrd"]).arg(initrd);
    Ok(())
}

/// Runs the machine until it powers off, and prints its console.
fn boot(qemu: &mut Command, name: &str) -> Result<()> {
    qemu.args(["-kernel", "kernel", "-m", "2048", "-nodefaults", "-nic", "none"]);
    qemu.args(["-display", "none", "-serial", "stdio", "-no-reboot"]);
    let mut machine = qemu.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let mut has_passed = false;
    for line in BufReader::new(machine.stdout.take().ok_or("no console")?).split(b'\n') {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        // The firmware and systemd would reset the terminal.
        println!("{name}: {}", line.replace(char::is_control, ""));
        has_passed |= line.trim_end() == PASSED;
    }
    match machine.wait()?.code() {
        Some(0) if has_passed => Ok(()),
        Some(0) => Err("a check failed, or the guest never reported".into()),
        Some(124) => Err("it did not finish in time".into()),
        _ => Err("qemu failed; it is in the packages qemu-system-x86 and qemu-system-arm".into()),
    }
}

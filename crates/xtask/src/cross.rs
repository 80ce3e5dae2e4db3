//! Compiling for other platforms: conda-forge's Rust, which comes with the source of `std`, and
//! zig as the C compiler and linker.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Result, cargo, isolated, process};

const RUST: [&str; 3] = ["rust=1.96.0", "rust-src=1.96.0", "rust-std-aarch64-apple-darwin=1.96.0"];
/// Later versions of zig replace musl's malloc with one that never returns small blocks.
const ZIG: [&str; 2] = ["ziglang==0.15.2", "cargo-zigbuild==0.24.1"];

/// `cargo SUBCOMMAND --locked --target TARGET` in the checkout, such as `check` or `clippy`.
/// It installs the toolchain if that is needed and missing.
pub(crate) fn cargo(subcommand: &str, target: &str) -> Result<Command> {
    let mut command = cargo::command();
    if is_native(target)? {
        command.args([subcommand, "--locked", "--target", target]);
        return Ok(command);
    }
    let tools = install()?;
    let removed = command.get_envs().map(|(name, _)| name);
    let mut zig = Command::new(tools.join("py/bin/cargo-zigbuild"));
    // These name the Rust that built this program, or where it builds.
    for name in removed.chain(["CARGO", "RUSTC", "CARGO_BUILD_BUILD_DIR"].map(AsRef::as_ref)) {
        zig.env_remove(name);
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    let first = ["rust/bin", "py/bin"].map(|directory| tools.join(directory));
    zig.env("PATH", std::env::join_paths(first.into_iter().chain(std::env::split_paths(&path)))?);
    zig.env("CARGO_TARGET_DIR", tools.join("target")).env("XDG_CACHE_HOME", tools.join("cache"));
    // conda-forge's Rust would link build scripts with conda-forge's own compiler.
    let host = host()?.to_uppercase().replace('-', "_");
    zig.env(format!("CARGO_TARGET_{host}_LINKER"), "cc").env("CARGO_INCREMENTAL", "0");
    if !tools.join("rust/lib/rustlib").join(target).exists() {
        zig.env("RUSTC_BOOTSTRAP", "1").env("CARGO_UNSTABLE_BUILD_STD", "std,panic_abort");
    }
    let subcommand = if subcommand == "build" { "zigbuild" } else { subcommand };
    zig.current_dir(cargo::root()).args([subcommand, "--locked", "--target", target]);
    Ok(zig)
}

/// Builds `mecha-run` for `target` in a Cargo profile, such as `dev`, and returns its path.
pub(crate) fn mecha_run(target: &str, profile: &str) -> Result<PathBuf> {
    let mut build = cargo("rustc", target)?;
    build.args(["--package", "mecha-run", "--bin", "mecha-run", "--profile", profile]);
    build.arg(cargo::ARTIFACTS_AS_JSON);
    if !is_native(target)? {
        // zig has its own start files, and ignores `-static-pie`, which would cost ASLR. The build
        // script gives the layout only to the default linker.
        let layout = cargo::root().join("crates/mecha-run/layout.ld");
        build.args(["--", "-Clink-self-contained=no", "-Clink-arg=-pie"]);
        build.arg(format!("-Clink-arg=-T{}", layout.display()));
    }
    cargo::program(&cargo::artifacts(&mut build)?, "mecha-run")
}

/// The target of this machine.
pub(crate) fn host() -> Result<String> {
    Ok(process::output(Command::new("rustc").args(["--print", "host-tuple"]))?.trim().into())
}

/// Whether the user's own Rust and C compiler can build for `target`.
fn is_native(target: &str) -> Result<bool> {
    let host = host()?;
    let print = ["--print", "target-libdir", "--target", target];
    let has_std = Path::new(process::output(Command::new("rustc").args(print))?.trim()).exists();
    let has_musl = || process::succeeds(Command::new("musl-gcc").arg("--version"));
    Ok(target == host || (has_std && target == host.replace("-gnu", "-musl") && has_musl()))
}

/// Returns the toolchain's directory, which also holds what it builds.
fn install() -> Result<PathBuf> {
    let tools = match isolated::is_root() {
        true => PathBuf::from("/var/cache/mecha-cross"),
        false => cargo::root().join("target/cross"),
    };
    fs::create_dir_all(&tools)?;
    let lock = File::create(tools.join("lock"))?;
    lock.lock()?;
    let (done, versions) = (tools.join("installed"), [&RUST[..], &ZIG].concat().join(" "));
    if !fs::read_to_string(&done).is_ok_and(|installed| installed == versions) {
        eprintln!("Installing {versions} into {}", tools.display());
        let mut create = Command::new("micromamba");
        create.args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--root-prefix"]);
        create.arg(tools.join("mamba")).arg("--prefix").arg(tools.join("rust"));
        process::run(create.args(RUST))?;
        process::run(Command::new("python3").args(["-m", "venv"]).arg(tools.join("py")))?;
        let mut pip = Command::new(tools.join("py/bin/pip"));
        process::run(pip.args(["install", "--quiet"]).args(ZIG))?;
        fs::write(done, versions)?;
    }
    Ok(tools)
}

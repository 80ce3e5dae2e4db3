//! Links a release build on Linux with `layout.ld`.
#![allow(clippy::print_stdout, reason = "that is how a build script talks to Cargo")]

fn main() {
    let var = |name| std::env::var(name).unwrap_or_default();
    // GNU ld and LLD read the script. A linker of the user's choice, such as mold, may not.
    let flags = var("CARGO_ENCODED_RUSTFLAGS");
    let is_default_linker = var("RUSTC_LINKER").is_empty()
        && !["fuse-ld", "ld-path", "linker"].iter().any(|word| flags.contains(word));
    if var("CARGO_CFG_TARGET_OS") == "linux" && var("PROFILE") == "release" && is_default_linker {
        println!("cargo::rustc-link-arg-bins=-T{}/layout.ld", var("CARGO_MANIFEST_DIR"));
    }
    println!("cargo::rerun-if-changed=layout.ld");
}

//! What every confined server gets: the host's system files, read-only, and paths of its own.

/// The system directories.
pub const DIRECTORIES: &[&str] = &["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];

/// The parts of `/etc` that runtimes need, and why. `python3.` and `java` stand for each version.
///
/// Never a directory that may also hold private keys or credentials, such as `/etc/ssl`. The links
/// on the way to each path are followed, so a bundle is named too where it may be a link elsewhere.
#[rustfmt::skip]
pub const ETC: [(&str, &[&str]); 5] = [
    ("programs and libraries are found through it", &["alternatives", "ld.so.cache", "ld-musl-x86_64.path", "ld-musl-aarch64.path"]),
    ("the host's time zone", &["localtime", "timezone"]),
    (
        "TLS roots and settings",
        &[
            "ssl/certs", "ssl/cert.pem", "ssl/ca-bundle.pem", "ssl/openssl.cnf", "ca-certificates/extracted",
            "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf", "pki/ca-trust/extracted",
            "crypto-policies", "ssl/trust-source", "pki/java/cacerts",
            "ssl/certs/ca-certificates.crt", "ssl/certs/ca-bundle.crt", "pki/tls/certs/ca-bundle.crt",
        ],
    ),
    ("public tables that runtimes read", &["os-release", "mime.types", "protocols", "services", "fonts"]),
    ("a runtime's files link to it", &["python3.", "java"]),
];

/// The devices in its `/dev`.
pub const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];
/// Entries of its `/proc` that reveal the host: the user's keys, and the variables that the kernel
/// gave init.
pub const PROC_HIDDEN: &[&str] = &["keys", "cmdline"];
/// Entries that only the host's root can read. Under a root caller, that is the server's user.
#[rustfmt::skip]
pub const PROC_HIDDEN_FROM_ROOT: &[&str] = &[
    "kpagecgroup", "kpagecount", "kpageflags", "pagetypeinfo", "slabinfo", "timer_list", "vmallocinfo",
];

/// Where an argument more likely means an image's files than the host's.
pub const IMAGE_DIRECTORIES: &[&str] =
    &["/usr", "/bin", "/sbin", "/lib", "/etc", "/opt", "/var/lib"];

/// Its `HOME`.
pub const HOME: &str = "/mecha/home";
/// The user's git name and email, which the `.gitconfig` in its home includes.
pub const GIT_CONFIG: &str = "/mecha/gitconfig";
/// Its host name.
pub const HOSTNAME: &str = "mecha";
/// What is searched when the user has no `PATH`.
pub const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

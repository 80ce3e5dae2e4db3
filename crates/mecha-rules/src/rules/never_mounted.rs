//! Paths that no grant can mount, and then paths that are never mounted because a command needs them.

/// No grant can name these. The environments of the host's processes are in the first, and the
/// sandbox's own files are in the second.
pub const RESERVED: &[&str] = &["/proc", "/mecha"];
/// What the sandbox has its own of, and a grant of `/` therefore leaves out.
pub const PRIVATE: &[&str] = &["/proc", "/mecha", "/dev", "/tmp"];
/// No workspace is in these, and no command is followed into them. `/dev/shm` is an exception.
pub const KERNEL: &[&str] = &["/proc", "/sys", "/dev"];

/// These hold many unrelated things, so a command never has one of them, or a parent, mounted whole.
#[rustfmt::skip]
pub const SYSTEM_WIDE: &[&str] = &[
    "/boot", "/data", "/etc", "/home", "/media", "/mnt", "/nix", "/opt", "/private/tmp",
    "/private/var", "/root", "/run/user", "/snap", "/srv", "/tmp", "/Users", "/usr/lib",
    "/usr/local", "/usr/share", "/usr/src", "/var/cache", "/var/home", "/var/lib", "/var/opt",
    "/var/tmp", "/var/www", "/Volumes",
];

/// Nor a directory in these, which is somebody's home or a whole disk.
pub const OF_HOMES_AND_DISKS: &[&str] =
    &["/home", "/media", "/mnt", "/run/user", "/Users", "/var/home", "/Volumes"];

/// Nor directories of these names in the home, in `~/.local` or in `/opt`, in any letter case.
#[rustfmt::skip]
pub const COLLECTIONS: &[&str] = &[
    "applications", "bin", "code", "desktop", "dev", "documents", "downloads", "dropbox", "etc",
    "git", "go", "include", "lib", "lib64", "libexec", "library", "man", "music", "onedrive", "opt",
    "pictures", "projects", "public", "repos", "sbin", "share", "snap", "src", "ssl", "state",
    "templates", "tmp", "var", "videos",
];

/// Nor the directories that these name, or their parents.
#[rustfmt::skip]
pub const VARIABLES: &[&str] = &[
    "TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR",
    "XDG_STATE_HOME",
];

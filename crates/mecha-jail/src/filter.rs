//! The system calls that a server is refused, and why. Every backend enforces this one list.
//!
//! A container's filter is made on whatever host the launcher runs on, so calls go by name, and the
//! constants are Linux's own. They are the same on x86-64 and arm64.

#[cfg(target_os = "linux")]
pub(crate) mod nested;

const EPERM: u32 = 1;
const EBUSY: u32 = 16;
const ENOSYS: u32 = 38;
const EPROTONOSUPPORT: u32 = 93;
const EOPNOTSUPP: u32 = 95;
const EAFNOSUPPORT: u32 = 97;
/// `CLONE_NEWNS`, and `CLONE_NEWCGROUP` to `CLONE_NEWNET`.
const NEW_NAMESPACE: u32 = 0x7E02_0000;
const TIOCSTI: u32 = 0x5412;
const TIOCLINUX: u32 = 0x541C;
const NEW_LISTENER: u32 = 1 << 3;
const AF_UNIX: u32 = 1;
const AF_INET: u32 = 2;
const AF_INET6: u32 = 10;
const AF_NETLINK: u32 = 16;
const NETLINK_ROUTE: u32 = 0;
/// The bits of every socket type after `SOCK_RAW`.
const RARE_TYPE: u32 = 0xC;
/// The bits of every IP protocol from 64 on, such as SCTP, MPTCP and SMC.
const RARE_PROTOCOL: u32 = 0x1C0;
const S_ISUID: u32 = 0o4000;
const S_ISGID: u32 = 0o2000;
/// `O_CREAT`, and the bit of `O_TMPFILE` that is its own.
const CREATES: u32 = 0o100 | 0o2000_0000;

/// A condition on the low 32 bits of the argument at a position. The kernel ignores the high bits
/// of the arguments that are tested here.
#[derive(Clone, Copy, Debug)]
pub enum Condition {
    /// It has one of these bits.
    AnyBit(u8, u32),
    /// It is this.
    Equals(u8, u32),
    /// It is none of these.
    NoneOf(u8, &'static [u32]),
}

/// A call fails with `errno` when all `conditions` hold.
#[derive(Clone, Debug)]
pub struct Rule {
    /// The call's name.
    pub call: &'static str,
    /// No two are on the same argument.
    pub conditions: Vec<Condition>,
    /// Linux's number for the error.
    pub errno: u32,
}

#[rustfmt::skip]
const DENIED: &[&str] = &[
    // Changing the file system or the namespaces.
    "mount", "umount2", "pivot_root", "chroot", "setns", "fsopen", "fsconfig", "fsmount", "fspick",
    "move_mount", "open_tree", "mount_setattr",
    // Opening a file without passing through the mounts.
    "open_by_handle_at",
    // Keyrings belong to no namespace.
    "add_key", "keyctl", "request_key",
    // Large parts of the kernel that no server needs.
    "bpf", "perf_event_open", "userfaultfd", "fanotify_init",
    // Administering the machine.
    "init_module", "finit_module", "delete_module", "kexec_load", "reboot", "swapon", "swapoff",
    "acct", "quotactl", "quotactl_fd", "syslog", "vhangup",
    // Reaching into another process. Some kernels allow that on a non-dumpable one as it exits.
    "pidfd_getfd", "kcmp", "process_madvise", "migrate_pages", "move_pages",
    // Obsolete.
    "sysfs", "ustat", "uselib",
];

/// These keep their arguments in memory, where a filter cannot look. Their callers fall back to
/// older calls when they seem not to exist.
const NOT_IMPLEMENTED: &[&str] =
    &["clone3", "io_uring_setup", "io_uring_enter", "io_uring_register"];

/// Requests that make, remove or change a file through a descriptor that is only open for reading.
#[rustfmt::skip]
const FILE_IOCTLS: &[u32] = &[
    // Btrfs: `SNAP_CREATE`, `SUBVOL_CREATE`, `SNAP_DESTROY`, the `_V2` of each, and `SUBVOL_SETFLAGS`.
    0x5000_9401, 0x5000_940E, 0x5000_940F, 0x5000_9417, 0x5000_9418, 0x5000_943F, 0x4008_941A,
    // Bcachefs: `SUBVOLUME_CREATE`, `SUBVOLUME_DESTROY`, and the `_v2` of each.
    0x4020_BC10, 0x4020_BC11, 0x4030_BC1D, 0x4030_BC1E,
    // `FS_IOC_SETFLAGS`, `FSSETXATTR`, `ENABLE_VERITY` and `SET_ENCRYPTION_POLICY`.
    0x4008_6602, 0x401C_5820, 0x4080_6685, 0x800C_6613,
];

/// The calls that go to the seccomp supervisor, where there is one: all that open a path, and all that
/// change a name or a file without a descriptor that was opened for writing.
#[rustfmt::skip]
pub const SUPERVISED: &[&str] = &[
    "openat", "openat2", "open", "creat",
    "mkdirat", "mkdir", "mknodat", "mknod", "symlinkat", "symlink", "bind",
    "unlinkat", "unlink", "rmdir", "linkat", "link", "renameat2", "renameat", "rename",
    "fchmodat2", "fchmodat", "chmod", "fchmod", "fchownat", "chown", "lchown", "fchown", "truncate",
    "utimensat", "futimesat", "utimes", "utime",
    "setxattr", "lsetxattr", "fsetxattr", "setxattrat",
    "removexattr", "lremovexattr", "fremovexattr", "removexattrat",
];

/// Every rule. `host_root` says that the server's user is the host's root.
pub fn rules(host_root: bool) -> Vec<Rule> {
    use Condition::*;
    let rule = |call, conditions: &[Condition], errno| Rule {
        call,
        conditions: conditions.to_vec(),
        errno,
    };
    let mut rules: Vec<_> = DENIED.iter().map(|&call| rule(call, &[], EPERM)).collect();
    rules.extend(NOT_IMPLEMENTED.iter().map(|&call| rule(call, &[], ENOSYS)));

    // A nested user namespace would hand every capability back.
    rules.extend(["clone", "unshare"].map(|call| rule(call, &[AnyBit(0, NEW_NAMESPACE)], EPERM)));
    // Typing into the user's terminal.
    rules.extend([TIOCSTI, TIOCLINUX].map(|request| rule("ioctl", &[Equals(1, request)], EPERM)));
    rules.extend(FILE_IOCTLS.iter().map(|&it| rule("ioctl", &[Equals(1, it)], EOPNOTSUPP)));
    // Some families, vsock among them, ignore the network namespace.
    const FAMILIES: &[u32] = &[AF_UNIX, AF_INET, AF_INET6, AF_NETLINK];
    rules.push(rule("socket", &[NoneOf(0, FAMILIES)], EAFNOSUPPORT));
    let other_netlink = [Equals(0, AF_NETLINK), NoneOf(2, &[NETLINK_ROUTE])];
    rules.push(rule("socket", &other_netlink, EPROTONOSUPPORT));
    // Asking for a rare transport makes the kernel load it.
    for family in [AF_INET, AF_INET6] {
        let rare = [AnyBit(1, RARE_TYPE), AnyBit(2, RARE_PROTOCOL)];
        rules.extend(rare.map(|test| rule("socket", &[Equals(0, family), test], EPROTONOSUPPORT)));
    }
    rules.push(rule("socketpair", &[NoneOf(0, &[AF_UNIX])], EAFNOSUPPORT));

    // A set-id program left in the workspace would work on the host. Shared directories use the
    // group bit, so that is refused only where the group would be root's.
    let set_id = S_ISUID | if host_root { S_ISGID } else { 0 };
    // Each call, with the position of its mode.
    let chmods = [("chmod", 1), ("fchmod", 1), ("fchmodat", 2), ("fchmodat2", 2)];
    for (call, mode) in chmods.into_iter().chain([("creat", 1), ("mknod", 1), ("mknodat", 2)]) {
        rules.push(rule(call, &[AnyBit(mode, set_id)], EPERM));
    }
    for (call, mode) in [("open", 2), ("openat", 3)] {
        rules.push(rule(call, &[AnyBit(mode - 1, CREATES), AnyBit(mode, set_id)], EPERM));
    }
    rules
}

/// Without a supervisor, nothing can check the mode that `openat2` gives a new file in a grant.
pub const UNDER_WATCHER: Rule = Rule { call: "openat2", conditions: Vec::new(), errno: ENOSYS };

/// The further rules where there is a seccomp supervisor.
pub fn rules_under_supervisor() -> [Rule; 2] {
    [
        // With a listener of its own, a server could answer its own calls once the supervisor was gone.
        Rule {
            call: "seccomp",
            conditions: vec![Condition::AnyBit(1, NEW_LISTENER)],
            errno: EBUSY,
        },
        // A server's own Landlock rules would not bind the calls that are made for it.
        Rule { call: "landlock_create_ruleset", conditions: Vec::new(), errno: EOPNOTSUPP },
    ]
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;

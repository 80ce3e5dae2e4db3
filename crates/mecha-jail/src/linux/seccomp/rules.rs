//! What the filter refuses, and why.

use libc::*;

/// The one system call ABI that is let in, as an `AUDIT_ARCH_*` value.
pub(super) const ARCHITECTURE: Option<u32> = if cfg!(target_arch = "x86_64") {
    Some(0xC000_003E)
} else if cfg!(all(target_arch = "aarch64", target_endian = "little")) {
    Some(0xC000_00B7)
} else {
    None
};

/// `removexattrat`, the last call that these rules were checked against. Later ones, and the x32
/// ABI's, read as not implemented, so a new kernel opens nothing new.
pub(super) const LAST_KNOWN: u32 = 466;
const SYS_FCHMODAT2: c_long = 452;

/// A test on the low 32 bits of an argument, which is all that the kernel reads of these.
#[derive(Clone, Copy)]
pub(super) enum Test {
    AnyBit(u8, c_int),
    Equals(u8, c_int),
    Differs(u8, c_int),
}

/// A call fails with `errno` when all `tests` hold.
pub(super) struct Rule {
    pub(super) call: c_long,
    pub(super) tests: Vec<Test>,
    pub(super) errno: c_int,
}

#[rustfmt::skip]
const REFUSED: &[c_long] = &[
    // Changing the file system or the namespaces.
    SYS_mount, SYS_umount2, SYS_pivot_root, SYS_chroot, SYS_setns, SYS_fsopen, SYS_fsconfig,
    SYS_fsmount, SYS_fspick, SYS_move_mount, SYS_open_tree, SYS_mount_setattr,
    // Opening a file without passing through the mounts.
    SYS_open_by_handle_at,
    // Keyrings belong to no namespace.
    SYS_add_key, SYS_keyctl, SYS_request_key,
    // Large parts of the kernel that no server needs.
    SYS_bpf, SYS_perf_event_open, SYS_userfaultfd, SYS_fanotify_init,
    // Running the machine.
    SYS_init_module, SYS_finit_module, SYS_delete_module, SYS_kexec_load, SYS_reboot, SYS_swapon,
    SYS_swapoff, SYS_acct, SYS_quotactl, SYS_syslog, SYS_vhangup,
];

/// These keep their arguments in memory, where a filter cannot look. Their callers fall back to
/// older calls when they seem not to exist.
const ABSENT: &[c_long] =
    &[SYS_clone3, SYS_openat2, SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register];

const NEW_NAMESPACE: c_int = CLONE_NEWUSER
    | CLONE_NEWNS
    | CLONE_NEWPID
    | CLONE_NEWNET
    | CLONE_NEWIPC
    | CLONE_NEWUTS
    | CLONE_NEWCGROUP;

/// Every rule. `host_root` says that the mapped user is the host's root.
pub(super) fn all(host_root: bool) -> Vec<Rule> {
    use Test::*;
    let rule = |call, tests: &[Test], errno| Rule { call, tests: tests.to_vec(), errno };
    let mut rules: Vec<_> = REFUSED.iter().map(|&call| rule(call, &[], EPERM)).collect();
    rules.extend(ABSENT.iter().map(|&call| rule(call, &[], ENOSYS)));

    // A nested user namespace would hand every capability back.
    rules.extend(
        [SYS_clone, SYS_unshare].map(|call| rule(call, &[AnyBit(0, NEW_NAMESPACE)], EPERM)),
    );
    // Typing into the user's terminal.
    rules.extend(
        [TIOCSTI, TIOCLINUX].map(|request| rule(SYS_ioctl, &[Equals(1, request as c_int)], EPERM)),
    );
    // Some families, vsock among them, ignore the network namespace.
    let other_family = [AF_UNIX, AF_INET, AF_INET6, AF_NETLINK].map(|family| Differs(0, family));
    rules.push(rule(SYS_socket, &other_family, EAFNOSUPPORT));
    rules.push(rule(
        SYS_socket,
        &[Equals(0, AF_NETLINK), Differs(2, NETLINK_ROUTE)],
        EPROTONOSUPPORT,
    ));
    rules.push(rule(SYS_socketpair, &[Differs(0, AF_UNIX)], EAFNOSUPPORT));

    // A set-id program left in the workspace would work on the host. Shared directories use the
    // group bit, so that is refused only where the group would be root's.
    let set_id = (S_ISUID | if host_root { S_ISGID } else { 0 }).cast_signed();
    let creates = O_CREAT | (O_TMPFILE & !O_DIRECTORY);
    let modes = [(SYS_fchmod, 1), (SYS_fchmodat, 2), (SYS_FCHMODAT2, 2), (SYS_mknodat, 2)];
    rules.extend(modes.map(|(call, mode)| rule(call, &[AnyBit(mode, set_id)], EPERM)));
    rules.push(rule(SYS_openat, &[AnyBit(2, creates), AnyBit(3, set_id)], EPERM));
    #[cfg(target_arch = "x86_64")]
    {
        rules.extend(
            [SYS_chmod, SYS_creat, SYS_mknod].map(|call| rule(call, &[AnyBit(1, set_id)], EPERM)),
        );
        rules.push(rule(SYS_open, &[AnyBit(1, creates), AnyBit(2, set_id)], EPERM));
    }
    rules
}

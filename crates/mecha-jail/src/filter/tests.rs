use super::*;

#[test]
fn the_constants_are_the_c_librarys() {
    use libc as c;
    let namespaces = c::CLONE_NEWUSER
        | c::CLONE_NEWNS
        | c::CLONE_NEWPID
        | c::CLONE_NEWNET
        | c::CLONE_NEWIPC
        | c::CLONE_NEWUTS
        | c::CLONE_NEWCGROUP;
    let ours = [
        EPERM,
        ENOSYS,
        EPROTONOSUPPORT,
        EAFNOSUPPORT,
        NEW_NAMESPACE,
        TIOCSTI,
        TIOCLINUX,
        AF_INET6,
        AF_NETLINK,
        CREATES,
    ];
    let theirs = [
        c::EPERM,
        c::ENOSYS,
        c::EPROTONOSUPPORT,
        c::EAFNOSUPPORT,
        namespaces,
        c::TIOCSTI as _,
        c::TIOCLINUX as _,
        c::AF_INET6,
        c::AF_NETLINK,
        c::O_CREAT | (c::O_TMPFILE & !c::O_DIRECTORY),
    ];
    assert_eq!(ours.map(u32::cast_signed), theirs);
}

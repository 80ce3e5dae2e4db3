//! Landlock: a second wall around the mounts, and the only one around the host's sockets in them.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::Errno;

use super::failure::{Call, Sys};
use super::{mount, sys};
use crate::{Entry, Op};

/// The newest ABI that the rules below use anything of.
const NEWEST: u32 = 9;

/// The Landlock ABI that can be enforced here, or 0.
pub fn kernel_abi() -> u32 {
    sys::landlock_version().ok().and_then(|abi| u32::try_from(abi).ok()).unwrap_or(0).min(NEWEST)
}

/// The ruleset for the new root, which this process must be inside.
pub(super) fn ruleset(abi: u32, entries: &[Entry], streams: &[OwnedFd]) -> Sys<OwnedFd> {
    let mut rules = Rules::new(ABI::from(abi.cast_signed()))?;
    let root = rustix::fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).call("open")?;
    rules.allow(root.as_fd(), AccessFs::from_read(rules.abi))?;
    let write = AccessFs::from_write(rules.abi) & !AccessFs::ResolveUnix;
    for entry in entries {
        let writable = match entry.op {
            Op::Bind { writable, .. } => writable,
            Op::Overlay { .. } | Op::Tmpfs | Op::Devices => true,
            _ => continue,
        };
        let handle = mount::open_in(root.as_fd(), entry.path())?;
        if mount::file_type(&handle)? == FileType::Socket {
            // A socket of the host's can be reached only where it was itself granted.
            rules.allow(handle.as_fd(), AccessFs::ResolveUnix.into())?;
        } else if writable {
            rules.allow(handle.as_fd(), write)?;
        }
    }
    streams.iter().try_for_each(|stream| rules.allow_reopening(stream.as_fd()))?;
    Option::from(rules.set).ok_or(Errno::NOSYS).call("landlock_create_ruleset")
}

struct Rules {
    abi: ABI,
    set: RulesetCreated,
}

impl Rules {
    fn new(abi: ABI) -> Sys<Self> {
        let create = || {
            let set = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
            let set = set.handle_access(AccessFs::from_all(abi))?;
            let scopes = Scope::from_all(abi);
            if scopes.is_empty() { set } else { set.scope(scopes)? }.create()
        };
        Ok(Self { abi, set: create().map_err(errno).call("landlock_create_ruleset")? })
    }

    fn allow(&mut self, handle: BorrowedFd<'_>, access: BitFlags<AccessFs>) -> Sys {
        let directory = mount::file_type(handle)? == FileType::Directory;
        let known =
            if directory { AccessFs::from_all(self.abi) } else { AccessFs::from_file(self.abi) };
        if !(access & known).is_empty() {
            let rule = PathBeneath::new(handle, access & known);
            (&mut self.set).add_rule(rule).map_err(errno).call("landlock_add_rule")?;
        }
        Ok(())
    }

    /// Lets `/dev/stderr` and its like be opened as the stream itself was, where that is a file or
    /// a terminal of the host's. Landlock does not apply to pipes and sockets.
    fn allow_reopening(&mut self, stream: BorrowedFd<'_>) -> Sys {
        if !matches!(mount::file_type(stream)?, FileType::RegularFile | FileType::CharacterDevice) {
            return Ok(());
        }
        let (read, write) = (AccessFs::ReadFile.into(), AccessFs::WriteFile | AccessFs::Truncate);
        let access = match rustix::fs::fcntl_getfl(stream).call("fcntl")? & OFlags::ACCMODE {
            OFlags::RDONLY => read,
            OFlags::WRONLY => write,
            _ => read | write,
        };
        // A file in memory takes no rule and needs none; and a missing rule only denies.
        let _denied = self.allow(stream, access);
        Ok(())
    }
}

fn errno(error: RulesetError) -> io::Error {
    io::Error::from_raw_os_error(*landlock::Errno::from(error))
}

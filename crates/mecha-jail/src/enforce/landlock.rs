//! Landlock. It repeats what the mounts allow, as a second layer, and it alone blocks the host's
//! sockets inside those mounts.

use std::io;
use std::os::fd::OwnedFd;

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;

use super::mount;
use crate::context::{Call, SysResult};
use crate::{Entry, Op};

/// The ruleset for the new root, which this process must be inside.
pub(super) fn ruleset(abi: u32, entries: &[Entry], streams: &[OwnedFd]) -> SysResult<OwnedFd> {
    let mut rules = Rules::new(ABI::from(abi.cast_signed()))?;
    let root = mount::open_root()?;
    rules.allow(&root, AccessFs::from_read(rules.abi))?;
    let write = AccessFs::from_write(rules.abi) & !AccessFs::ResolveUnix;
    for entry in entries {
        let writable = match entry.op {
            Op::Bind { writable, .. } => writable,
            Op::Overlay { .. } | Op::Tmpfs | Op::Devices => true,
            _ => continue,
        };
        let handle = mount::open_in(&root, entry.path())?;
        if mount::file_type(&handle)? == FileType::Socket {
            // A socket of the host's can be reached only where it was itself granted.
            rules.allow(&handle, AccessFs::ResolveUnix.into())?;
        } else if writable {
            rules.allow(&handle, write)?;
        }
    }
    streams.iter().try_for_each(|stream| rules.allow_reopening(stream))?;
    Option::from(rules.set).ok_or(Errno::NOSYS).call("landlock_create_ruleset")
}

struct Rules {
    abi: ABI,
    set: RulesetCreated,
}

impl Rules {
    fn new(abi: ABI) -> SysResult<Self> {
        let create = || {
            let set = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
            let set = set.handle_access(AccessFs::from_all(abi))?;
            let scopes = Scope::from_all(abi);
            if scopes.is_empty() { set } else { set.scope(scopes)? }.create()
        };
        Ok(Self { abi, set: create().map_err(errno).call("landlock_create_ruleset")? })
    }

    fn allow(&mut self, handle: &OwnedFd, access: BitFlags<AccessFs>) -> SysResult {
        let directory = mount::file_type(handle)? == FileType::Directory;
        let known =
            if directory { AccessFs::from_all(self.abi) } else { AccessFs::from_file(self.abi) };
        if !(access & known).is_empty() {
            let rule = PathBeneath::new(handle, access & known);
            (&mut self.set).add_rule(rule).map_err(errno).call("landlock_add_rule")?;
        }
        Ok(())
    }

    /// Lets a stream be opened again, as `/dev/stderr` for example, with the access that it has.
    /// Landlock does not apply to pipes and sockets.
    fn allow_reopening(&mut self, stream: &OwnedFd) -> SysResult {
        if !matches!(mount::file_type(stream)?, FileType::RegularFile | FileType::CharacterDevice) {
            return Ok(());
        }
        let (read, write) = (AccessFs::ReadFile.into(), AccessFs::WriteFile | AccessFs::Truncate);
        let access = match rustix::fs::fcntl_getfl(stream).call("fcntl")? & OFlags::ACCMODE {
            OFlags::RDONLY => read,
            OFlags::WRONLY => write,
            _ => read | write,
        };
        // A memfd takes no rule and needs none. For any other file, a missing rule only denies more.
        let _denied = self.allow(stream, access);
        Ok(())
    }
}

fn errno(error: RulesetError) -> io::Error {
    io::Error::from_raw_os_error(*landlock::Errno::from(error))
}

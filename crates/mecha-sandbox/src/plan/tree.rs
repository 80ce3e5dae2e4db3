//! Which of the requested mounts hold. `mecha_rules::rules::precedence` has the order.
//!
//! What a path becomes depends only on what lies above it, so the requests are taken parents first.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub(super) use mecha_rules::rules::precedence::Rank;

use super::{Mount, MountKind};

/// What a path shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum View {
    /// Nothing of the host's, and nothing can be written there.
    Empty,
    /// Memory, which is gone at exit.
    Scratch,
    /// What the host has there.
    Host { writable: bool },
    /// Nothing, since the user hid it.
    Hidden,
    /// Something of the sandbox's, in which nothing can be mounted.
    Closed,
}

/// What each path shows, and the mount that makes it so, where one is needed.
#[derive(Default)]
pub(super) struct Tree(BTreeMap<PathBuf, (Option<Mount>, View)>);

impl Tree {
    pub(super) fn settle(mut requests: Vec<(Rank, Mount)>) -> Self {
        // Within a rank, hiding a path goes before masking it, and that before merely protecting it.
        let order = |(rank, Mount { kind, .. }): &(Rank, Mount)| {
            (*rank, *kind != MountKind::Hidden, !matches!(kind, MountKind::Masked(_)))
        };
        requests.sort_by(|a, b| a.1.path.cmp(&b.1.path).then(order(a).cmp(&order(b))));
        let mut tree = Self::default();
        let mut decided = None;
        for (rank, mount) in requests {
            if decided.as_ref() != Some(&mount.path) {
                let path = mount.path.clone();
                // What the user says of a path is final, even where it needs no mount.
                if tree.add(rank, mount) || rank < Rank::Sandbox {
                    decided = Some(path);
                }
            }
        }
        tree
    }

    pub(super) fn view(&self, path: &Path) -> View {
        path.ancestors().find_map(|above| self.0.get(above)).map_or(View::Empty, |(_, view)| *view)
    }

    /// Adds a mount that shows what its path shows already.
    pub(super) fn repeat(&mut self, mount: Mount) {
        let view = self.view(&mount.path);
        self.0.entry(mount.path.clone()).or_insert((Some(mount), view));
    }

    pub(super) fn into_mounts(self) -> Vec<Mount> {
        self.0.into_values().filter_map(|(mount, _)| mount).collect()
    }

    /// Returns whether the request changed anything.
    fn add(&mut self, rank: Rank, mut mount: Mount) -> bool {
        use MountKind::*;
        const WRITABLE: View = View::Host { writable: true };
        let above = self.view(&mount.path);
        let view = match (&mount.kind, above) {
            (_, View::Closed) => return false,
            (_, View::Hidden) if rank >= Rank::Sandbox => return false,
            (Bind { writable: false, .. }, WRITABLE) if rank == Rank::ReadOnly => {
                mount.kind = Protected;
                View::Host { writable: false }
            }
            (Bind { writable, .. }, View::Host { writable: already })
                if rank != Rank::Socket && (already || !writable) =>
            {
                return false;
            }
            (Bind { writable, .. }, _) => View::Host { writable: *writable },
            (Overlay { .. }, _) => WRITABLE,
            (Protected, WRITABLE) => View::Host { writable: false },
            (Forbidden, WRITABLE) | (Masked(_), View::Host { .. }) => View::Closed,
            (Cache, View::Host { .. }) => View::Scratch,
            (Hidden, View::Host { .. }) if rank == Rank::Hidden => View::Hidden,
            (Hidden, View::Host { .. }) => View::Empty,
            (Hidden, _) if rank == Rank::Hidden => {
                // There is nothing to cover, but nothing below it may be mounted unasked either.
                self.0.insert(mount.path, (None, View::Hidden));
                return true;
            }
            (Protected | Forbidden | Pinned | Hidden | Masked(_) | Cache, _)
            | (_, View::Host { .. }) => return false,
            (Scratch, _) => View::Scratch,
            (Devices, _) => View::Empty,
            (Link(_) | Generated(_) | Proc, _) => View::Closed,
        };
        if above == WRITABLE {
            self.make_parents_immovable(&mount.path);
        }
        self.0.insert(mount.path.clone(), (Some(mount), view));
        true
    }

    /// A mount point cannot be renamed, but the directories above it can, which would carry the
    /// mount away and leave its path free.
    fn make_parents_immovable(&mut self, path: &Path) {
        for dir in path.ancestors().skip(1) {
            if self.0.contains_key(dir) {
                break;
            }
            let fixed =
                Mount::new(dir, MountKind::Pinned, "renaming it would move a protected path away");
            self.0.insert(dir.to_owned(), (Some(fixed), View::Host { writable: true }));
        }
    }
}

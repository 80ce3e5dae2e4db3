//! Finding the home that a server's data is in, and saying where else it may be.
//!
//! 0.1.0 keyed a home by the whole command line. Such a legacy home stays where it is. The first
//! code to use it claims it, and an alias file points that code's other command lines to it.

use std::path::Path;
use std::{fs, io};

use mecha_state::{AtomicFile, untrusted};

use crate::stored::{self, CLAIM, MOVED, Stored};
use crate::{HOMES, PrivateHome};

/// How many homes of lines that may be the same server are offered.
const MAX_SIMILAR: usize = 3;

impl PrivateHome {
    /// Switches to the existing home, if there is one. Returns notes on where else the server's
    /// data may be. This only reads.
    pub fn locate(&mut self) -> Vec<String> {
        self.id = find(self);
        other_homes(self)
    }
}

fn other_homes(home: &mut PrivateHome) -> Vec<String> {
    let mut notes = Vec::new();
    let is_new = !home.path().exists();
    if !is_new && !home.dir().join(MOVED).exists() {
        return notes;
    }
    if let Some(common) = home.unscoped().filter(|_| is_new).map(|it| find(&it))
        && stored::has_data(&home.data_dir.join(HOMES).join(&common))
    {
        notes.push(format!(
            "this credential gets a new private home; to use the one that the server has already, \
             set `share = true`, or take it over with `mecha-run store move-home {common} {}`",
            home.id
        ));
    }
    let others = stored::with_similar_names(home);
    let similar = others.iter().filter(|it| is_similar(home, it) && stored::has_data(&it.dir));
    let similar: Vec<_> = similar.take(MAX_SIMILAR).map(|it| &it.id).collect();
    for other in others.iter().filter(|other| other.id != home.id) {
        let is_offered =
            is_new && (may_be_legacy_home(home, other) || similar.contains(&&other.id));
        let has_moved = is_from_before_move(home, other);
        if !(has_moved || is_offered) || !stored::has_data(&other.dir) {
            continue;
        }
        home.has_moved |= has_moved;
        let why = match other.owner.as_ref().filter(|_| has_moved) {
            Some(owner) => format!(
                "it had a private home for {}, which is gone; if this project has moved from there",
                owner.display()
            ),
            None => format!(
                "its private home is new, and another line of {:?} has one here; if that was this server",
                home.label
            ),
        };
        notes.push(format!(
            "{why}, take that home over with `mecha-run store move-home {} {}`",
            other.id, home.id
        ));
    }
    notes
}

/// Records that this legacy home belongs to this code. If other code has claimed it since it was
/// located, `home` switches to another.
pub(super) fn claim(home: &mut PrivateHome) -> io::Result<()> {
    let own = home.id_at(home.owner.as_deref());
    while home.id != own {
        if claimant(&home.dir()).is_none() {
            let staged = AtomicFile::private(&home.dir().join(CLAIM))?.holding(&own)?;
            staged.file().sync_all()?;
            staged.commit_if_absent()?;
        }
        match claimant(&home.dir()) {
            Some(claimant) if claimant == own => return add_alias(home, &own),
            Some(_) => home.id = find(home),
            None => return Err(io::Error::other(format!("its file {CLAIM:?} cannot be read"))),
        }
    }
    Ok(())
}

/// The homes of 0.1.0 come first, the longest line's before the others, so that each of several for
/// one script is still found.
fn find(home: &PrivateHome) -> String {
    let (homes, own) = (home.data_dir.join(HOMES), home.id_at(home.owner.as_deref()));
    let mut ids = home.old_ids_at(home.owner.as_deref());
    if ids.is_empty() {
        return own;
    }
    ids.extend([own.clone()].into_iter().chain(alias(&homes, &own)));
    ids.into_iter().find(|id| is_usable(&homes.join(id), &own)).unwrap_or(own)
}

fn is_usable(dir: &Path, own: &str) -> bool {
    dir.join("home").exists() && claimant(dir).is_none_or(|claimant| claimant == own)
}

fn claimant(dir: &Path) -> Option<String> {
    untrusted::text(&dir.join(CLAIM))
}

fn alias(homes: &Path, own: &str) -> Option<String> {
    untrusted::text(&homes.join(own).with_added_extension("alias"))
}

fn add_alias(home: &PrivateHome, own: &str) -> io::Result<()> {
    let homes = home.data_dir.join(HOMES);
    let path = homes.join(own).with_added_extension("alias");
    if alias(&homes, own).is_some_and(|id| is_usable(&homes.join(id), own)) {
        return Ok(());
    }
    AtomicFile::private(&path)?.holding(&home.id)?.commit()
}

/// Whether this same server had `other` under a workspace or config file that is gone.
fn is_from_before_move(home: &PrivateHome, other: &Stored) -> bool {
    let Some(owner) = other.owner.as_deref().filter(|_| other.owner != home.owner) else {
        return false;
    };
    // A link left at the old path changes the real one all the same.
    if fs::canonicalize(owner).is_ok_and(|real| Some(real) != home.owner) {
        return false;
    }
    let own = home.id_at(Some(owner));
    match claimant(&other.dir) {
        Some(claimant) => claimant == own,
        None => other.id == own || home.old_ids_at(Some(owner)).contains(&other.id),
    }
}

/// Whether 0.1.0 may have kept this server's data in `other`. Its id is a hash, so this is a guess.
fn may_be_legacy_home(home: &PrivateHome, other: &Stored) -> bool {
    let old = home.old_ids_at(home.owner.as_deref());
    let is_unclaimed = other.version == 1 && claimant(&other.dir).is_none();
    other.owner == home.owner && !old.is_empty() && (is_unclaimed || old.contains(&other.id))
}

/// Whether `other` may be this server's from before its arguments changed. `node a.js` and
/// `node b.js` are certainly two servers, but two texts of `sh -c` may be one.
fn is_similar(home: &PrivateHome, other: &Stored) -> bool {
    (home.is_uncertain() || other.is_uncertain)
        && (&other.owner, other.label.as_ref()) == (&home.owner, Some(&home.label))
        && home.unscoped().is_none()
        && other.credential.is_none()
}

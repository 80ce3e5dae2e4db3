//! Refusing an image that would move or cover a mount.
//!
//! The engine follows the image's links to find each mount's target, and one mount can cover a link
//! that led there. The workspace would then be mounted at one path, and the read-only mounts that
//! protect its files at another. So no target may pass through a link, and no volume of the image
//! may be inside a bind mount.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use bollard::errors::Error;
use bollard::query_parameters::ContainerArchiveInfoOptions;
use mecha_sandbox::{Mount, MountKind, Plan, tmp};
use mecha_state::{AtomicFile, SandboxError, digest};
use serde::{Deserialize, Serialize};

use crate::{Engine, Result, Tracker, create, mounts};

/// The bits of Go's `FileMode`, in which the engine answers.
const DIRECTORY: u32 = 1 << 31;
const LINK: u32 = 1 << 27;

pub(super) async fn check(
    plan: &Plan,
    image: &str,
    volumes: &[PathBuf],
    tracker: &Tracker,
) -> Result<()> {
    let engine = &tracker.engine;
    let key = [image, &engine.endpoint.to_string(), &engine.kind.name];
    let record = tracker.state.join("images").join(digest(&key.map(str::as_bytes)));
    let volumes = volumes.iter().map(|volume| Path::new("/").join(volume)).collect();
    let mut layout = Layout::load(&record).unwrap_or(Layout { volumes, entries: BTreeMap::new() });
    let paths: Vec<_> = targets(&plan.mounts).chain(layout.volumes.iter().cloned()).collect();
    if paths.iter().any(|path| layout.unknown(path).is_some()) {
        let probe = tracker.register().await?;
        let inspected = async {
            engine.create_probe(&probe.reference.name, image, create::labels(plan)).await?;
            layout.inspect(&paths, engine, &probe.reference.name).await
        }
        .await;
        probe.remove().await;
        inspected?;
        let _asked_again_next_time = layout.save(&record);
    }
    match layout.conflict(&plan.mounts) {
        None => tmp::make_for_volumes(&plan.mounts, &layout.volumes).map_err(|error| {
            SandboxError::confinement(format!(
                "a volume's place in /tmp could not be made: {error}"
            ))
        }),
        Some(conflict) => {
            let name = plan.image.as_deref().unwrap_or(image);
            Err(SandboxError::confinement(format!("the image {name} {conflict}")).with_help(
                "name another image with --image; or, if that path is your workspace or a grant, use a directory elsewhere",
            ))
        }
    }
}

/// The targets that the engine looks for in the image. The others it finds in a bind.
fn targets(mounts: &[Mount]) -> impl Iterator<Item = PathBuf> {
    use MountKind::{Bind, Generated, Link, Scratch};
    let placed = mounts.iter().filter(|mount| match mount.kind {
        Bind { .. } | Generated(_) | Link(_) => true,
        Scratch => !mount.path.starts_with("/dev"),
        _ => false,
    });
    let paths = placed.map(|mount| mount.path.clone());
    paths.filter(|path| !binds(mounts).any(|bind| is_inside(path, bind)))
}

/// The targets of bind mounts, except the launch's own `/tmp`, which has no protected files.
fn binds(mounts: &[Mount]) -> impl Iterator<Item = &Path> {
    let binds = mounts
        .iter()
        .filter(|mount| matches!(mount.kind, MountKind::Bind { .. } | MountKind::Link(_)));
    binds.filter(|mount| tmp::source(mount).is_none()).map(|mount| mount.path.as_path())
}

fn is_inside(path: &Path, dir: &Path) -> bool {
    path != dir && path.starts_with(dir)
}

/// What is known of an image. It never changes, so it is kept on disk.
#[derive(Serialize, Deserialize)]
struct Layout {
    volumes: Vec<PathBuf>,
    entries: BTreeMap<PathBuf, Entry>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Entry {
    Directory,
    Link,
    /// A file, or nothing.
    End,
}

impl Layout {
    /// Why these mounts are not safe in this image.
    fn conflict(&self, mounts: &[Mount]) -> Option<String> {
        let of_target = |target: PathBuf| {
            let link = self.link(&target)?;
            Some(format!("has a link at {link:?}, which would lead the mount at {target:?} astray"))
        };
        let of_volume = |volume: &PathBuf| {
            let conflict = if volume.components().any(|part| part == Component::ParentDir) {
                "which is not a plain path".to_owned()
            } else if let Some(link) = self.link(volume) {
                format!("which its link at {link:?} could lead over another mount")
            } else if binds(mounts).any(|bind| bind == volume) {
                // The bind mount replaces the volume.
                return None;
            } else {
                let bind = binds(mounts).find(|bind| is_inside(volume, bind))?;
                format!("which would cover a part of {bind:?}")
            };
            Some(format!("has a volume at {volume:?}, {conflict}"))
        };
        targets(mounts).find_map(of_target).or_else(|| self.volumes.iter().find_map(of_volume))
    }

    /// The first step from the root to `path` that is not known to be a directory.
    fn first_non_dir<'p>(&self, path: &'p Path) -> Option<(&'p Path, Option<Entry>)> {
        let steps = path.ancestors().filter(|step| step.parent().is_some());
        let steps = steps.map(|step| (step, self.entries.get(step).copied()));
        steps.filter(|(_, entry)| *entry != Some(Entry::Directory)).last()
    }

    fn link<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        self.first_non_dir(path)
            .filter(|(_, entry)| *entry == Some(Entry::Link))
            .map(|(step, _)| step)
    }

    fn unknown<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        self.first_non_dir(path).filter(|(_, entry)| entry.is_none()).map(|(step, _)| step)
    }

    async fn inspect(&mut self, paths: &[PathBuf], engine: &Engine, probe: &str) -> Result<()> {
        for path in paths {
            while let Some(step) = self.unknown(path) {
                self.entries.insert(step.to_owned(), entry(engine, probe, step).await?);
            }
        }
        // The answer for a missing container is the same as for a missing path.
        match entry(engine, probe, Path::new("/")).await? {
            Entry::Directory => Ok(()),
            _ => Err(engine.refused("look into the image", &"its container is gone")),
        }
    }

    fn load(record: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(record).ok()?).ok()
    }

    fn save(&self, record: &Path) -> io::Result<()> {
        AtomicFile::private(record)?.holding(serde_json::to_vec(self)?)?.commit_unsynced().map(drop)
    }
}

async fn entry(engine: &Engine, probe: &str, path: &Path) -> Result<Entry> {
    let text = mounts::text(path)?;
    let failed =
        |error: &dyn Display| engine.refused(&format!("look at {path:?} in the image"), error);
    let options = ContainerArchiveInfoOptions { path: text.to_owned() };
    match engine.api.get_container_archive_info(probe, Some(options)).await {
        Ok(found) if found.file_mode & LINK != 0 => Ok(Entry::Link),
        Ok(found) if found.file_mode & DIRECTORY != 0 => Ok(Entry::Directory),
        Ok(_) => Ok(Entry::End),
        Err(Error::DockerResponseServerError { status_code: 404, .. }) => {
            let is_dangling_link =
                engine.is_dangling_link(probe, text).await.map_err(|error| failed(&error))?;
            Ok(if is_dangling_link { Entry::Link } else { Entry::End })
        }
        Err(error) => Err(failed(&error)),
    }
}

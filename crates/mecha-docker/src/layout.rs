//! Refusing an image that would move or cover a mount.
//!
//! The engine follows the image's links to find each mount's target, and one mount can cover a link
//! that led there. The workspace would then lie in one place and its guards in another. So no target
//! may pass through a link, and no volume of the image's may lie inside a directory of the host's.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use bollard::errors::Error;
use bollard::query_parameters::ContainerArchiveInfoOptions;
use mecha_sandbox::{Mount, MountKind, Plan};
use mecha_state::AtomicFile;
use mecha_state::SandboxError;
use mecha_state::digest;
use serde::{Deserialize, Serialize};

use super::{Engine, Leases, create, mounts};
use mecha_sandbox::tmp;

/// The bits of Go's `FileMode`, in which the engine answers.
const DIRECTORY: u32 = 1 << 31;
const LINK: u32 = 1 << 27;

pub(super) async fn check(plan: &Plan, image: &str, leases: &Leases) -> Result<(), SandboxError> {
    let engine = &leases.engine;
    let key = [image, &engine.endpoint.to_string(), &engine.kind.name];
    let record = leases.state.join("images").join(digest(&key.map(str::as_bytes)));
    let mut layout = match Layout::load(&record) {
        Some(layout) => layout,
        None => Layout { volumes: volumes(engine, image).await?, entries: BTreeMap::new() },
    };
    let paths: Vec<_> = targets(&plan.mounts).chain(layout.volumes.iter().cloned()).collect();
    if paths.iter().any(|path| layout.unknown(path).is_some()) {
        let probe = leases.lease().await?;
        let learnt = async {
            engine.create_probe(&probe.reference.name, image, create::labels(plan)).await?;
            layout.learn(&paths, engine, &probe.reference.name).await
        }
        .await;
        probe.remove().await;
        learnt?;
        let _asked_again_next_time = layout.save(&record);
    }
    match layout.fault(&plan.mounts) {
        None => tmp::make_for_volumes(&plan.mounts, &layout.volumes).map_err(|error| {
            SandboxError::confinement(format!(
                "a volume's place in /tmp could not be made: {error}"
            ))
        }),
        Some(fault) => {
            let name = plan.image.as_deref().unwrap_or(image);
            Err(SandboxError::confinement(format!("the image {name} {fault}")).with_help(
                "name another image with --image; or, if that path is your workspace or a grant, use a directory elsewhere",
            ))
        }
    }
}

/// The targets that the engine looks for in the image. The others it finds in a bind.
fn targets(mounts: &[Mount]) -> impl Iterator<Item = PathBuf> {
    use MountKind::{Bind, Generated, Scratch};
    let placed = mounts.iter().filter(|mount| match mount.kind {
        Bind { .. } | Generated(_) => true,
        Scratch => !mount.path.starts_with("/dev"),
        _ => false,
    });
    let paths = placed.map(|mount| mount.path.clone());
    paths.filter(|path| !binds(mounts).any(|bind| is_inside(path, bind)))
}

/// A launch's own `/tmp` is none of them, since it has nothing to guard.
fn binds(mounts: &[Mount]) -> impl Iterator<Item = &Path> {
    let binds = mounts.iter().filter(|mount| matches!(mount.kind, MountKind::Bind { .. }));
    binds.filter(|mount| tmp::source(mount).is_none()).map(|mount| mount.path.as_path())
}

fn is_inside(path: &Path, dir: &Path) -> bool {
    path != dir && path.starts_with(dir)
}

async fn volumes(engine: &Engine, image: &str) -> Result<Vec<PathBuf>, SandboxError> {
    let found = engine.api.inspect_image(image).await;
    let found = found.map_err(|error| engine.refused("look at the image", &error))?;
    let volumes = found.config.and_then(|config| config.volumes).into_iter().flatten();
    Ok(volumes.map(|volume| Path::new("/").join(volume)).collect())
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
    fn fault(&self, mounts: &[Mount]) -> Option<String> {
        let of_target = |target: PathBuf| {
            let link = self.link(&target)?;
            Some(format!("has a link at {link:?}, which would lead the mount at {target:?} astray"))
        };
        let of_volume = |volume: &PathBuf| {
            let fault = if volume.components().any(|part| part == Component::ParentDir) {
                "which is not a plain path".to_owned()
            } else if let Some(link) = self.link(volume) {
                format!("which its link at {link:?} could lead over another mount")
            } else if binds(mounts).any(|bind| bind == volume) {
                // The bind takes its place.
                return None;
            } else {
                let bind = binds(mounts).find(|bind| is_inside(volume, bind))?;
                format!("which would cover a part of {bind:?}")
            };
            Some(format!("has a volume at {volume:?}, {fault}"))
        };
        targets(mounts).find_map(of_target).or_else(|| self.volumes.iter().find_map(of_volume))
    }

    /// The first step from the root to `path` that is not known to be a directory.
    fn stop<'p>(&self, path: &'p Path) -> Option<(&'p Path, Option<Entry>)> {
        let steps = path.ancestors().filter(|step| step.parent().is_some());
        let steps = steps.map(|step| (step, self.entries.get(step).copied()));
        steps.filter(|(_, entry)| *entry != Some(Entry::Directory)).last()
    }

    fn link<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        self.stop(path).filter(|(_, entry)| *entry == Some(Entry::Link)).map(|(step, _)| step)
    }

    fn unknown<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        self.stop(path).filter(|(_, entry)| entry.is_none()).map(|(step, _)| step)
    }

    async fn learn(
        &mut self,
        paths: &[PathBuf],
        engine: &Engine,
        probe: &str,
    ) -> Result<(), SandboxError> {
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

async fn entry(engine: &Engine, probe: &str, path: &Path) -> Result<Entry, SandboxError> {
    let text = mounts::text(path)?;
    let failed =
        |error: &dyn Display| engine.refused(&format!("look at {path:?} in the image"), error);
    let options = ContainerArchiveInfoOptions { path: text.to_owned() };
    match engine.api.get_container_archive_info(probe, Some(options)).await {
        Ok(found) if found.file_mode & LINK != 0 => Ok(Entry::Link),
        Ok(found) if found.file_mode & DIRECTORY != 0 => Ok(Entry::Directory),
        Ok(_) => Ok(Entry::End),
        Err(Error::DockerResponseServerError { status_code: 404, .. }) => {
            let dangles = engine.dangles(probe, text).await.map_err(|error| failed(&error))?;
            Ok(if dangles { Entry::Link } else { Entry::End })
        }
        Err(error) => Err(failed(&error)),
    }
}

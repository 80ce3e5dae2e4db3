//! Finding an image, and fetching one that is missing.

use std::collections::BTreeMap;
use std::path::PathBuf;

use bollard::errors::Error;
use bollard::models::CreateImageInfo;
use bollard::query_parameters::{CreateImageOptions, TagImageOptions};
use futures_util::StreamExt;
use mecha_sandbox::progress;
use mecha_state::{SandboxError, SandboxErrorKind};

use crate::{Engine, Facts, Result};

/// Docker reserves this name for the empty image, which it does not let be run. So one is made.
const SCRATCH: &str = "scratch";
const OUR_SCRATCH: &str = "mecha-scratch:1";

impl Engine {
    /// Fills in the image's id and config, if the engine has it.
    pub(crate) async fn inspect(&self, facts: &mut Facts) -> Result<()> {
        let legal = |c: char| c.is_ascii_alphanumeric() || "._-/:@".contains(c);
        let reference = facts.reference.as_str();
        if !reference.chars().all(legal) || reference.contains("..") {
            return Err(SandboxError::policy(format!("{reference:?} is not an image's name")));
        }
        let name = if reference == SCRATCH { OUR_SCRATCH } else { reference };
        let image = match self.api.inspect_image(name).await {
            Ok(image) => image,
            Err(Error::DockerResponseServerError { status_code: 404, .. }) => return Ok(()),
            Err(error) => {
                return Err(self.refused(&format!("look at the image {reference}"), &error));
            }
        };
        let config = image.config.unwrap_or_default();
        facts.cwd = config.working_dir.filter(|dir| dir.len() > 1).map(PathBuf::from);
        facts.volumes = config.volumes.into_iter().flatten().map(PathBuf::from).collect();
        let variable = |start: &str| {
            config.env.iter().flatten().find_map(|pair| Some(pair.strip_prefix(start)?.to_owned()))
        };
        (facts.image.path, facts.image.python_path) = (variable("PATH="), variable("PYTHONPATH="));
        facts.image.command = config.entrypoint.into_iter().chain(config.cmd).flatten().collect();
        facts.image.id = image.id;
        facts.digests = image.repo_digests.unwrap_or_default();
        Ok(())
    }

    /// The same, after pulling the image if it is missing or is to be upgraded.
    pub(crate) async fn find_or_pull(&self, facts: &mut Facts, upgrade: bool) -> Result<()> {
        self.inspect(facts).await?;
        if facts.image.id.is_some() && (!upgrade || facts.reference == SCRATCH) {
            return Ok(());
        }
        let failed = self.pull(&facts.reference).await.err();
        let failed = failed.map(|error| mecha_env::inert_line(&error.to_string()));
        self.inspect(facts).await?;
        let image = &facts.reference;
        if facts.image.id.is_some() {
            // One that was built here has no registry.
            if let Some(why) = failed {
                tracing::warn!("the image {image} stays as it is: {why}");
            }
            return Ok(());
        }
        let why = failed.map(|why| format!(": {why}")).unwrap_or_default();
        Err(SandboxError::new(SandboxErrorKind::Prepare, format!("the image {image} is not on the engine, and could not be pulled{why}"))
            .with_help("check its name and the network; a private image needs `docker pull` first; --image names another"))
    }

    /// Pulls the newest build, and gives its name back to the build that had it.
    pub(crate) async fn pull_beside(&self, facts: &mut Facts) -> Result<()> {
        let mut current = facts.clone();
        self.inspect(&mut current).await?;
        self.find_or_pull(facts, true).await?;
        if current.image.id.as_ref().is_some_and(|id| facts.image.id.as_ref() != Some(id)) {
            self.make_current(&current, &facts.reference).await?;
        }
        Ok(())
    }

    /// Gives `name` to the build of `facts`. A name with a digest has only one.
    pub(crate) async fn make_current(&self, facts: &Facts, name: &str) -> Result<()> {
        let name = with_tag(if name == SCRATCH { OUR_SCRATCH } else { name });
        let parts = name.rsplit_once(':').filter(|_| !name.contains('@'));
        let Some(((repo, tag), id)) = parts.zip(facts.image.id.as_ref()) else { return Ok(()) };
        let options = TagImageOptions { repo: Some(repo.into()), tag: Some(tag.into()) };
        let tagged = self.api.tag_image(id, Some(options)).await;
        tagged.map_err(|error| self.refused(&format!("tag the image {name}"), &error))
    }

    /// The id of an image with no files.
    pub(crate) async fn empty_image(&self) -> Result<String> {
        let mut facts = Facts { reference: SCRATCH.into(), ..Facts::default() };
        self.find_or_pull(&mut facts, false).await.map(|()| facts.image.id.unwrap_or_default())
    }

    async fn pull(&self, image: &str) -> Result<(), Error> {
        let (options, content) = if image == SCRATCH {
            let import = CreateImageOptions {
                from_src: Some("-".into()),
                repo: Some(OUR_SCRATCH.into()),
                ..Default::default()
            };
            // An archive with no file in it.
            (import, Some(bollard::body_full(vec![0; 1024].into())))
        } else {
            progress::begin(&format!("pulling the image {image}"));
            (CreateImageOptions { from_image: Some(with_tag(image)), ..Default::default() }, None)
        };
        let mut updates = self.api.create_image(Some(options), content, None);
        let (mut layers, _step) = (BTreeMap::new(), progress::Clear);
        while let Some(CreateImageInfo { id, status, progress_detail, .. }) =
            updates.next().await.transpose()?
        {
            if let (Some(id), Some("Downloading"), Some(detail)) =
                (id, status.as_deref(), progress_detail)
            {
                layers.insert(id, (detail.current.unwrap_or(0), detail.total.unwrap_or(0)));
                let (done, total) =
                    layers.values().fold((0, 0), |sum, layer| (sum.0 + layer.0, sum.1 + layer.1));
                progress::update(&format!("{} of {} MB", done / 1_000_000, total / 1_000_000));
            }
        }
        Ok(())
    }
}

/// Without a tag, the engine would pull every one.
fn with_tag(image: &str) -> String {
    let last = image.rsplit('/').next().unwrap_or(image);
    if last.contains([':', '@']) { image.into() } else { format!("{image}:latest") }
}

#[cfg(test)]
#[test]
fn a_registrys_port_is_not_taken_for_a_tag() {
    assert_eq!(
        ["a:5000/b", "a/b:1", "b@sha256:00"].map(with_tag),
        ["a:5000/b:latest", "a/b:1", "b@sha256:00"]
    );
}

//! Using the build of an image that a pin names, wherever its name points now.

use mecha_config::PinnedImage;

use crate::{Engine, Facts, Result};

impl Engine {
    /// Points `facts` at the pinned build: found by id or digest or, with `fetch`, pulled by
    /// digest. If it is unavailable, `facts` stays as it is, and the drift check reports the
    /// difference.
    pub(crate) async fn follow_pin(
        &self,
        facts: &mut Facts,
        pin: &PinnedImage,
        fetch: bool,
    ) -> Result<()> {
        // A lock chooses a build of the configured image, and never another image.
        let configured = repository(&facts.reference).to_owned();
        let is_same = |reference: &&String| repository(reference) == configured;
        if pin.name != facts.reference {
            return Ok(());
        }
        let references = [Some(&pin.name), Some(&pin.id), pin.digest.as_ref().filter(is_same)];
        for reference in references.into_iter().flatten() {
            let mut found = Facts { reference: reference.clone(), ..facts.clone() };
            let is_digest = pin.digest.as_ref() == Some(reference);
            if !(fetch && is_digest) {
                self.inspect(&mut found).await?;
            } else if let Err(error) = self.find_or_pull(&mut found, false).await {
                tracing::warn!("{}", error.cause());
            }
            let is_pinned = found.image.id.as_ref() == Some(&pin.id)
                || pin.digest.as_ref().is_some_and(|digest| found.digests.contains(digest));
            let digests = &found.digests;
            let is_another = *reference == pin.id
                && !digests.is_empty()
                && !digests.iter().any(|digest| is_same(&digest));
            if is_pinned && !is_another {
                // Of several digests, the first is the one that a pin is compared with.
                found.digests.sort_by_key(|digest| pin.digest.as_ref() != Some(digest));
                *facts = found;
                break;
            }
        }
        Ok(())
    }
}

/// A reference without its tag or digest.
fn repository(reference: &str) -> &str {
    let name = reference.split('@').next().unwrap_or(reference);
    name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(name, |(name, _)| name)
}

#[cfg(test)]
#[test]
fn a_repository_keeps_its_registrys_port() {
    assert_eq!(["a:5000/b", "a:5000/b:1", "a:5000/b:1@sha256:00"].map(repository), ["a:5000/b"; 3]);
}

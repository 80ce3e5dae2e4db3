//! Using the build of an image that a pin names, wherever its name points now.

use mecha_config::PinnedImage;

use super::Engine;
use crate::SandboxError;
use crate::host::ContainerHost;

impl Engine {
    /// Turns `host` to the pinned build: found by id or digest, or with `fetch`, pulled by digest.
    /// Where it cannot be had, `host` stays as it is, and whoever holds the pin finds drift.
    pub(crate) async fn follow_pin(
        &self,
        host: &mut ContainerHost,
        pin: &PinnedImage,
        fetch: bool,
    ) -> Result<(), SandboxError> {
        let references = [Some(&pin.name), Some(&pin.id), pin.digest.as_ref()];
        for reference in references.into_iter().flatten() {
            let mut found = ContainerHost { image: reference.clone(), ..host.clone() };
            let is_digest = pin.digest.as_ref() == Some(reference);
            if !(fetch && is_digest) {
                self.inspect(&mut found).await?;
            } else if let Err(error) = self.obtain(&mut found, false).await {
                tracing::warn!("{}", error.cause());
            }
            let is_pinned = found.image_id.as_ref() == Some(&pin.id)
                || pin.digest.as_ref().is_some_and(|digest| found.image_digests.contains(digest));
            if is_pinned {
                // Of several digests, the first is the one that a pin is compared with.
                found.image_digests.sort_by_key(|digest| pin.digest.as_ref() != Some(digest));
                *host = found;
                break;
            }
        }
        Ok(())
    }
}

//! The Docker engine that `.ci/engine` started. The user's own is never used.

/// The variable that holds its address.
pub(crate) const HOST: &str = "MECHA_TEST_DOCKER_HOST";
/// The variable that names its base image.
pub(crate) const IMAGE: &str = "MECHA_TEST_IMAGE";

/// Its address and its base image, if it was given.
pub(crate) fn given() -> Option<(String, String)> {
    std::env::var(HOST).ok().zip(std::env::var(IMAGE).ok())
}

//! The Docker engine that was started for the tests. They never use the user's own.

/// An engine, and the base image on it.
#[derive(Clone, Debug)]
pub struct Engine {
    /// Its address, for `DOCKER_HOST`.
    pub host: String,
    /// An image with a shell, Python and git.
    pub image: String,
}

/// The engine that `MECHA_TEST_DOCKER_HOST` names. Without one this skips the test.
pub fn engine() -> Option<Engine> {
    let [host, image] =
        ["MECHA_TEST_DOCKER_HOST", "MECHA_TEST_IMAGE"].map(|name| std::env::var(name).ok());
    let engine = host.zip(image).map(|(host, image)| Engine { host, image });
    if engine.is_none() {
        mecha_harness::skip("no Docker engine was started for the tests");
    }
    engine
}

//! What one launch keeps outside the sandbox: the real values, and the CA's key.

use std::fmt;
use std::sync::Arc;

use mecha_config::Secret;
use mecha_egress::{Intercepted, Interceptor, Rules, Serving};
use mecha_env::ChildEnv;
use mecha_state::SandboxError;
use tokio_rustls::TlsConnector;

use crate::authority::Authority;
use crate::scrub::Scrubber;
use crate::settings::{self, Settings};
use crate::stand_in::Pair;
use crate::swap::Grant;
use crate::warnings::Warnings;
use crate::{connection, trust};

/// Serves a server's connections to the hosts of its secrets.
pub struct Swapper {
    hosts: Rules,
    pub(crate) grants: Vec<Grant>,
    /// It knows every secret, whichever host the reply is from.
    pub(crate) scrubber: Arc<Scrubber>,
    pub(crate) authority: Authority,
    pub(crate) connector: TlsConnector,
    pub(crate) warnings: Warnings,
}

impl Swapper {
    /// Makes a stand-in for each value that `env` withholds, and a CA. It also gives the content of
    /// [`trust::FILES`].
    pub fn new(
        server: &str,
        Settings { secrets, sources }: &Settings,
        env: &ChildEnv,
    ) -> Result<(Self, [Vec<u8>; 3]), SandboxError> {
        let mut grants = Vec::<Grant>::new();
        for secret @ Secret { name, host, .. } in secrets {
            let real = settings::real_value(env, name)?;
            let pair = match grants.iter().find(|grant| grant.pair.real == real) {
                Some(earlier) => earlier.pair.clone(),
                None => Pair::new(real).map_err(failed)?,
            };
            let hosts = Rules::parse(std::slice::from_ref(host)).map_err(failed)?;
            grants.push(Grant { secret: secret.clone(), hosts, pair });
        }
        let hosts = Vec::from_iter(secrets.iter().map(|secret| secret.host.clone()));
        let authority = Authority::new(&hosts).map_err(failed)?;
        let trust::Loaded { roots, files } = sources.load(authority.certificate());
        let mut config = mecha_tls::config_with(roots).map_err(failed)?;
        config.alpn_protocols = vec![connection::HTTP_1.to_vec()];
        let this = Self {
            hosts: Rules::parse(&hosts).map_err(failed)?,
            scrubber: Arc::new(Scrubber::new(grants.iter().map(|grant| &grant.pair))),
            grants,
            authority,
            connector: Arc::new(config).into(),
            warnings: Warnings::new(server),
        };
        Ok((this, files))
    }

    /// `text` with each real value replaced by its stand-in.
    pub fn scrub(&self, text: &[u8]) -> Vec<u8> {
        self.scrubber.whole(text)
    }
}

fn failed(error: impl fmt::Display) -> SandboxError {
    SandboxError::confinement(format!("its secrets could not be set up: {error}"))
}

impl Interceptor for Swapper {
    fn hosts(&self) -> &Rules {
        &self.hosts
    }

    fn serve(&self, connection: Intercepted) -> Serving<'_> {
        Box::pin(connection::serve(self, connection))
    }
}

/// Leaves out the values and the keys.
impl fmt::Debug for Swapper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Swapper").field("hosts", &self.hosts).finish_non_exhaustive()
    }
}

//! The certificate that mecha shows as a server, from two files that may be replaced at any time.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use mecha_config::secret_files;
use mecha_state::lock;
use mecha_state::untrusted::{self, Follow};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{Error, ServerConfig};
use sha2::{Digest, Sha256};

/// Serves HTTP/1.1 with the PEM files at these absolute paths. They are read at each handshake,
/// and a pair that cannot be used leaves the last one in use.
pub fn config(certificate: PathBuf, key: PathBuf) -> Result<ServerConfig, String> {
    let pair = Pair::read(&certificate, &key)?;
    let current =
        Mutex::new(Current { key: pair.parse(&certificate, &key)?, seen: Ok(pair.hash()) });
    let builder = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().map_err(|it| it.to_string())?;
    let files = Arc::new(Files { certificate, key, current });
    let mut config = builder.with_no_client_auth().with_cert_resolver(files);
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(config)
}

struct Files {
    certificate: PathBuf,
    key: PathBuf,
    current: Mutex<Current>,
}

struct Current {
    key: Arc<CertifiedKey>,
    /// What the files last held, so that each change is parsed and reported once.
    seen: Result<[u8; 32], String>,
}

/// The content of both files.
struct Pair {
    certificate: Vec<u8>,
    key: String,
}

impl Pair {
    fn read(certificate: &Path, key: &Path) -> Result<Self, String> {
        let pem = untrusted::read(certificate, Follow::All, untrusted::MAX_BYTES);
        Ok(Self {
            certificate: pem.map_err(|why| unusable("certificate", certificate, why))?,
            key: secret_files::read(key).text.map_err(|why| unusable("key", key, why))?,
        })
    }

    fn hash(&self) -> [u8; 32] {
        Sha256::new().chain_update(&self.certificate).chain_update(&self.key).finalize().into()
    }

    /// The parser's own errors are left out, since they may quote a line of the key.
    fn parse(&self, certificate: &Path, key: &Path) -> Result<Arc<CertifiedKey>, String> {
        let pem = self.certificate.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.certificate);
        let chain: Option<Vec<_>> = CertificateDer::pem_slice_iter(pem).map(Result::ok).collect();
        let chain = chain.filter(|chain| !chain.is_empty()).ok_or_else(|| {
            unusable("certificate", certificate, "it is not whole certificates in PEM form")
        })?;
        let private = PrivateKeyDer::from_pem_slice(self.key.as_bytes()).map_err(|_| {
            unusable("key", key, "it has no whole private key in PEM form without a password")
        })?;
        match CertifiedKey::from_der(chain, private, &aws_lc_rs::default_provider()) {
            Ok(certified) => Ok(certified.into()),
            Err(Error::InconsistentKeys(_)) => {
                let why = format!("it is not the key of the first certificate in {certificate:?}");
                Err(unusable("key", key, why))
            }
            Err(Error::InvalidCertificate(why)) => Err(unusable("certificate", certificate, why)),
            Err(why) => Err(unusable("key", key, why)),
        }
    }
}

fn unusable(what: &str, path: &Path, why: impl fmt::Display) -> String {
    format!("the TLS {what} {path:?} cannot be used: {why}")
}

impl ResolvesServerCert for Files {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let pair = Pair::read(&self.certificate, &self.key);
        let seen = pair.as_ref().map(Pair::hash).map_err(String::clone);
        let mut current = lock(&self.current);
        if current.seen != seen {
            current.seen = seen;
            match pair.and_then(|pair| pair.parse(&self.certificate, &self.key)) {
                Ok(key) => current.key = key,
                Err(why) => tracing::warn!("the last certificate stays in use: {why}"),
            }
        }
        Some(current.key.clone())
    }
}

impl fmt::Debug for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Files").field("certificate", &self.certificate).finish_non_exhaustive()
    }
}

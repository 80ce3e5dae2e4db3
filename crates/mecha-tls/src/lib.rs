//! How mecha checks a host's TLS certificate, and by which roots. Its own is in [`server`].
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-launcher`.
#![forbid(unsafe_code)]

pub mod server;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use mecha_env::HostEnv;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use rustls_native_certs::{load_certs_from_paths, load_native_certs};
use sha2::{Digest, Sha256};

/// Where the user's root certificates are. As in OpenSSL, those that `SSL_CERT_FILE` and
/// `SSL_CERT_DIR` name replace the platform's.
#[derive(Clone, Debug, Default)]
pub struct RootPaths {
    file: Option<PathBuf>,
    directories: Vec<PathBuf>,
}

impl RootPaths {
    /// Those that `env` names.
    pub fn of(env: &HostEnv) -> Self {
        let named = |name| env.get(name).filter(|value| !value.is_empty());
        let directories = named("SSL_CERT_DIR").into_iter().flat_map(std::env::split_paths);
        Self { file: named("SSL_CERT_FILE").map(PathBuf::from), directories: directories.collect() }
    }

    fn are_the_platforms(&self) -> bool {
        self.file.is_none() && self.directories.is_empty()
    }

    /// The certificates that can be read there.
    pub fn read(&self) -> Vec<CertificateDer<'static>> {
        if self.are_the_platforms() {
            return load_native_certs().certs;
        }
        let mut certificates = load_certs_from_paths(self.file.as_deref(), None).certs;
        for directory in &self.directories {
            certificates.extend(load_certs_from_paths(None, Some(directory)).certs);
        }
        certificates
    }
}

/// Trusts the user's roots. They are read at the first handshake, so plain HTTP never pays for them.
pub fn config(env: &HostEnv) -> Result<ClientConfig, Error> {
    build(Source::Paths(RootPaths::of(env)))
}

/// Trusts these roots alone.
pub fn config_with(roots: Vec<CertificateDer<'static>>) -> Result<ClientConfig, Error> {
    build(Source::Given(roots))
}

/// It has a provider of its own: the process-wide one is the embedding program's to choose.
fn build(source: Source) -> Result<ClientConfig, Error> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let roots = Roots { provider: provider.clone(), source, loaded: OnceLock::new() };
    let builder = ClientConfig::builder_with_provider(provider);
    let builder = builder.with_safe_default_protocol_versions()?.dangerous();
    Ok(builder.with_custom_certificate_verifier(Arc::new(roots)).with_no_client_auth())
}

#[derive(Debug)]
enum Source {
    Paths(RootPaths),
    Given(Vec<CertificateDer<'static>>),
}

/// Builds the real verifier on first use.
#[derive(Debug)]
struct Roots {
    provider: Arc<CryptoProvider>,
    source: Source,
    loaded: OnceLock<Result<Loaded, Error>>,
}

#[derive(Debug)]
struct Loaded {
    /// For a certificate that the variables name.
    verifier: Arc<dyn ServerCertVerifier>,
    /// For any other. It lacks the roots that say `CA:FALSE`, which webpki would let sign.
    authorities: Option<Arc<dyn ServerCertVerifier>>,
    /// The SHA-256 of each certificate that the variables name.
    named: Vec<[u8; 32]>,
}

impl Roots {
    fn load(&self) -> Result<Loaded, Error> {
        let mut certificates = match &self.source {
            Source::Paths(paths) if paths.are_the_platforms() => {
                let verifier =
                    Arc::new(rustls_platform_verifier::Verifier::new(self.provider.clone())?);
                let authorities = Some(verifier.clone() as _);
                return Ok(Loaded { authorities, verifier, named: Vec::new() });
            }
            Source::Paths(paths) => paths.read(),
            Source::Given(certificates) => certificates.clone(),
        };
        let named = certificates.iter().map(|it| Sha256::digest(it).into()).collect();
        let trusting = |certificates: &[CertificateDer<'static>]| {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(certificates.iter().cloned());
            let builder =
                WebPkiServerVerifier::builder_with_provider(store.into(), self.provider.clone());
            builder.build().ok().map(|it| it as Arc<dyn ServerCertVerifier>)
        };
        let empty = || Error::General("SSL_CERT_FILE and SSL_CERT_DIR hold no certificate".into());
        let verifier = trusting(&certificates).ok_or_else(empty)?;
        certificates.retain(|it| !says_it_is_no_authority(it));
        Ok(Loaded { verifier, authorities: trusting(&certificates), named })
    }
}

/// Whether it has basic constraints, critical or not, that are empty, which is `CA:FALSE` in DER.
fn says_it_is_no_authority(certificate: &[u8]) -> bool {
    const BASIC_CONSTRAINTS: &[u8] = &[0x06, 0x03, 0x55, 0x1d, 0x13];
    memchr::memmem::find_iter(certificate, BASIC_CONSTRAINTS).any(|at| {
        let rest = &certificate[at + BASIC_CONSTRAINTS.len()..];
        let value = rest.strip_prefix(&[0x01, 0x01, 0xff]).unwrap_or(rest);
        // Some tools write the default out.
        matches!(value, [0x04, 2, 0x30, 0, ..] | [0x04, 5, 0x30, 3, 0x01, 1, 0, ..])
    })
}

/// `openssl req -x509` marks a certificate as an authority's, which webpki refuses from a server.
/// It has checked the dates by then.
fn is_authority(error: &Error) -> bool {
    matches!(error, Error::InvalidCertificate(CertificateError::Other(other))
        if other.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity))
}

/// Whether the certificate's only fault is that it has no alternative names.
fn lists_no_name(error: &Error) -> bool {
    matches!(error, Error::InvalidCertificate(
        CertificateError::NotValidForNameContext { presented, .. }
    ) if presented.is_empty())
}

/// Whether the subject's common name is `name`.
fn has_common_name(leaf: &CertificateDer<'_>, name: &ServerName<'_>) -> bool {
    const COMMON_NAME: &[u8] = &[0x06, 0x03, 0x55, 0x04, 0x03];
    let Ok(leaf) = webpki::EndEntityCert::try_from(leaf) else { return false };
    let (subject, name) = (leaf.subject(), name.to_str());
    memchr::memmem::find_iter(subject, COMMON_NAME).any(|at| {
        let [_tag, length, rest @ ..] = &subject[at + COMMON_NAME.len()..] else { return false };
        rest.get(..usize::from(*length)).is_some_and(|it| it.eq_ignore_ascii_case(name.as_bytes()))
    })
}

impl ServerCertVerifier for Roots {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Loaded { verifier, authorities, named } =
            self.loaded.get_or_init(|| self.load()).as_ref().map_err(Clone::clone)?;
        // As in curl, a self-signed certificate that the user has named stands for itself.
        let is_named = named.contains(&Sha256::digest(leaf).into());
        let verifier = if is_named { Some(verifier) } else { authorities.as_ref() };
        let verifier = verifier.ok_or(CertificateError::UnknownIssuer)?;
        let outcome = verifier.verify_server_cert(leaf, intermediates, name, ocsp, now).map(drop);
        let outcome = match outcome {
            Err(error) if is_authority(&error) => match is_named {
                true => verify_server_name(&ParsedCertificate::try_from(leaf)?, name),
                false => Err(CertificateError::UnknownIssuer.into()),
            },
            outcome => outcome,
        };
        match outcome {
            Err(error) if !(lists_no_name(&error) && is_named && has_common_name(leaf, name)) => {
                Err(error)
            }
            _ => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls12_signature(message, leaf, signed, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls13_signature(message, leaf, signed, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

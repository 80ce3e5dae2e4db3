//! The root certificates of TLS. The roots are read at the first handshake, so plain HTTP never
//! pays for them.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use mecha_env::HostEnv;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use rustls_native_certs::load_certs_from_paths;

/// It has a provider of its own: the process-wide one is the embedding program's to choose.
pub(super) fn config(env: &HostEnv) -> Result<ClientConfig, Error> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let named = |name| env.get(name).filter(|value| !value.is_empty());
    let roots = Roots {
        provider: provider.clone(),
        file: named("SSL_CERT_FILE").map(PathBuf::from),
        directories: named("SSL_CERT_DIR").into_iter().flat_map(std::env::split_paths).collect(),
        verifier: OnceLock::new(),
    };
    let builder = ClientConfig::builder_with_provider(provider);
    let builder = builder.with_safe_default_protocol_versions()?.dangerous();
    Ok(builder.with_custom_certificate_verifier(Arc::new(roots)).with_no_client_auth())
}

/// Builds the real verifier on first use, and verifies nothing itself.
#[derive(Debug)]
struct Roots {
    provider: Arc<CryptoProvider>,
    file: Option<PathBuf>,
    directories: Vec<PathBuf>,
    verifier: OnceLock<Result<Arc<dyn ServerCertVerifier>, Error>>,
}

impl Roots {
    /// As in OpenSSL, roots that the variables name replace the platform's.
    fn load(&self) -> Result<Arc<dyn ServerCertVerifier>, Error> {
        if self.file.is_none() && self.directories.is_empty() {
            return Ok(Arc::new(rustls_platform_verifier::Verifier::new(self.provider.clone())?));
        }
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(load_certs_from_paths(self.file.as_deref(), None).certs);
        for directory in &self.directories {
            store.add_parsable_certificates(load_certs_from_paths(None, Some(directory)).certs);
        }
        let builder =
            WebPkiServerVerifier::builder_with_provider(store.into(), self.provider.clone());
        let empty = |_| Error::General("SSL_CERT_FILE and SSL_CERT_DIR hold no certificate".into());
        Ok(builder.build().map_err(empty)?)
    }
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
        let verifier = self.verifier.get_or_init(|| self.load()).clone()?;
        verifier.verify_server_cert(leaf, intermediates, name, ocsp, now)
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

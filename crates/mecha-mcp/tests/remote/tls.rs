//! HTTPS, with an authority of the test's own.

use std::path::Path;
use std::sync::Arc;

use base64::Engine as _;
use mecha_mcp::McpErrorKind::Unreachable;
use mecha_mcp::remote::Endpoint;
use mecha_mcp::{Client, McpError};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::crypto::{CryptoProvider, aws_lc_rs};

use crate::mock::Mock;
use crate::play::*;

/// A server with a certificate for `name`, whose new authority is written to `file`.
async fn certified(name: &str, file: &Path) -> Mock {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let text = base64::engine::general_purpose::STANDARD.encode(authority.der());
    let pem = format!("-----BEGIN CERTIFICATE-----\n{text}\n-----END CERTIFICATE-----\n");
    std::fs::write(file, pem).unwrap();

    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new([name.into()]).unwrap().signed_by(&key, &authority).unwrap();
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let key = key.serialize_der().try_into().unwrap();
    let config = config.with_single_cert(vec![leaf.der().clone()], key).unwrap();
    Mock::start_with(Some(Arc::new(config).into()), usual).await
}

async fn trusting(mock: &Mock, variable: &str, path: &Path) -> Result<Client, McpError> {
    let server = at(&mock.url());
    let endpoint = Endpoint::resolve(&server, &[(variable, path)].into_iter().collect())?;
    Client::reach(endpoint, &server, None).await
}

#[tokio::test]
async fn a_server_is_reached_only_under_a_trusted_root_and_its_own_name() {
    let directory = tempfile::tempdir().unwrap();
    let [own, other] = ["own.pem", "other.pem"].map(|name| directory.path().join(name));
    let (mock, misnamed) = (certified("127.0.0.1", &own).await, certified("a.test", &other).await);

    failed(reach(&at(&mock.url())).await, Unreachable, "certificate");
    failed(trusting(&mock, "SSL_CERT_FILE", &other).await, Unreachable, "certificate");
    failed(trusting(&misnamed, "SSL_CERT_FILE", &other).await, Unreachable, "not valid for name");
    assert!(mock.seen().is_empty() && misnamed.seen().is_empty());

    for (variable, path) in [("SSL_CERT_FILE", &*own), ("SSL_CERT_DIR", directory.path())] {
        assert_eq!(call(&trusting(&mock, variable, path).await.unwrap()).await.unwrap(), "done");
    }
    assert!(CryptoProvider::get_default().is_none(), "that is the embedding program's choice");
}

#[tokio::test]
async fn missing_roots_fail_https_and_are_nothing_to_plain_http() {
    let directory = tempfile::tempdir().unwrap();
    let missing = directory.path().join("missing.pem");
    let secure = certified("127.0.0.1", &directory.path().join("own.pem")).await;
    failed(trusting(&secure, "SSL_CERT_FILE", &missing).await, Unreachable, "SSL_CERT_FILE");
    trusting(&Mock::start(usual).await, "SSL_CERT_FILE", &missing).await.unwrap();
}

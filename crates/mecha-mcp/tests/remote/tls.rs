//! HTTPS, with an authority of the test's own.

use std::path::Path;
use std::sync::Arc;

use base64::Engine as _;
use mecha_mcp::McpErrorKind::Unreachable;
use mecha_mcp::remote::Endpoint;
use mecha_mcp::{Client, McpError};
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair,
};
use rustls::ServerConfig;
use rustls::crypto::{CryptoProvider, aws_lc_rs};

use crate::mock::Mock;
use crate::play::*;

/// A server with a certificate for `name`, whose new authority is written to `file`.
async fn certified(name: &str, file: &Path) -> Mock {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    write_pem(authority.der(), file);
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new([name.into()]).unwrap().signed_by(&key, &authority).unwrap();
    serving(&leaf, &key).await
}

fn write_pem(der: &[u8], file: &Path) {
    let text = base64::engine::general_purpose::STANDARD.encode(der);
    let pem = format!("-----BEGIN CERTIFICATE-----\n{text}\n-----END CERTIFICATE-----\n");
    std::fs::write(file, pem).unwrap();
}

async fn serving(leaf: &Certificate, key: &KeyPair) -> Mock {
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

#[tokio::test]
async fn a_self_signed_certificate_counts_if_it_is_named_in_date_and_for_this_host() {
    let directory = tempfile::tempdir().unwrap();
    let [own, other] = ["own.pem", "other.pem"].map(|name| directory.path().join(name));
    certified("127.0.0.1", &other).await;
    for is_ca in [IsCa::Ca(BasicConstraints::Unconstrained), IsCa::NoCa, IsCa::ExplicitNoCa] {
        for (alternative, common, last_year, fault) in [
            (Some("127.0.0.1"), "a.test", 4000, None),
            (None, "127.0.0.1", 4000, None),
            (Some("a.test"), "127.0.0.1", 4000, Some("not valid for name")),
            (None, "127.0.0.10", 4000, Some("not valid for name")),
            (Some("127.0.0.1"), "127.0.0.1", 2001, Some("expired")),
            (None, "127.0.0.1", 2001, Some("expired")),
        ] {
            let names = Vec::from_iter(alternative.map(String::from));
            let (mut params, key) =
                (CertificateParams::new(names).unwrap(), KeyPair::generate().unwrap());
            params.distinguished_name.push(DnType::CommonName, common);
            (params.is_ca, params.not_after) = (is_ca, rcgen::date_time_ymd(last_year, 1, 1));
            let leaf = params.self_signed(&key).unwrap();
            write_pem(leaf.der(), &own);
            let mock = serving(&leaf, &key).await;
            let outcome = trusting(&mock, "SSL_CERT_FILE", &own).await;
            if let Some(words) = fault {
                failed(outcome, Unreachable, words);
                continue;
            }
            assert_eq!(call(&outcome.unwrap()).await.unwrap(), "done");
            failed(trusting(&mock, "SSL_CERT_FILE", &other).await, Unreachable, "in SSL_CERT_FILE");
        }
    }
}

#[tokio::test]
async fn a_named_certificate_that_is_no_authority_vouches_for_no_other() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("own.pem");
    let mut named = CertificateParams::default();
    named.is_ca = IsCa::ExplicitNoCa;
    let named = CertifiedIssuer::self_signed(named, KeyPair::generate().unwrap()).unwrap();
    write_pem(named.der(), &file);
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &named);
    let mock = serving(&leaf.unwrap(), &key).await;
    failed(trusting(&mock, "SSL_CERT_FILE", &file).await, Unreachable, "certificate");
}

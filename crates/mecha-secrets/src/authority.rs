//! The CA of one launch. Its key is only ever in this process's memory.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use mecha_egress::Destination;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, CidrSubnet, DnType,
    ExtendedKeyUsagePurpose, GeneralSubtree, IsCa, KeyPair, KeyUsagePurpose, NameConstraints,
    SerialNumber,
};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use tokio_rustls::TlsAcceptor;

use crate::connection::HTTP_1;

const LOCALHOST: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

pub(crate) struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    /// The key of every certificate that it issues.
    leaf_key: KeyPair,
}

impl Authority {
    /// A CA whose name constraints permit only `hosts`, which are entries of an allowlist.
    pub(crate) fn new(hosts: &[String]) -> Result<Self, rcgen::Error> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "mecha CA for one launch");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        params.name_constraints = Some(constraints(hosts));
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
        Ok(Self { issuer, leaf_key: KeyPair::generate()? })
    }

    pub(crate) fn certificate(&self) -> &CertificateDer<'static> {
        self.issuer.der()
    }

    /// What ends TLS in the name of `host`.
    pub(crate) fn acceptor(&self, host: String) -> io::Result<TlsAcceptor> {
        let mut params = CertificateParams::new([host]).map_err(io::Error::other)?;
        params.distinguished_name.push(DnType::CommonName, "mecha proxy");
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python's strict checks want this.
        params.use_authority_key_identifier_extension = true;
        // The default comes from the key, and browsers refuse two certificates with one number.
        params.serial_number =
            Some(SerialNumber::from(getrandom::u64().map_err(io::Error::other)?));
        let leaf = params.signed_by(&self.leaf_key, &self.issuer).map_err(io::Error::other)?;
        let key = PrivatePkcs8KeyDer::from(self.leaf_key.serialize_der());
        let mut config =
            ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
                .with_safe_default_protocol_versions()
                .and_then(|it| {
                    it.with_no_client_auth().with_single_cert(vec![leaf.into()], key.into())
                })
                .map_err(io::Error::other)?;
        config.alpn_protocols = vec![HTTP_1.to_vec(), b"http/1.0".to_vec()];
        // This config lasts for one connection, so no session can be resumed.
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config).into())
    }
}

fn constraints(entries: &[String]) -> NameConstraints {
    let hosts =
        entries.iter().filter_map(|it| Destination::parse(it.trim_start_matches("*."), 443));
    let (mut names, mut addresses) = (Vec::new(), Vec::new());
    for host in hosts.map(|it| it.host()) {
        match host.parse::<IpAddr>() {
            Ok(address) => addresses.push(address),
            Err(_) => names.push(host),
        }
    }
    // In an allowlist, these three stand for each other.
    if names.iter().any(|it| it == "localhost") || LOCALHOST.iter().any(|it| addresses.contains(it))
    {
        names.push("localhost".to_owned());
        addresses.extend(LOCALHOST);
    }
    // A kind of name that is not listed would not be constrained at all.
    names.push("invalid".to_owned());
    addresses.push(Ipv4Addr::UNSPECIFIED.into());
    let one = |it: IpAddr| CidrSubnet::from_addr_prefix(it, if it.is_ipv4() { 32 } else { 128 });
    let addresses = addresses.into_iter().map(one).map(GeneralSubtree::IpAddress);
    let permitted = names.into_iter().map(GeneralSubtree::DnsName).chain(addresses);
    NameConstraints { permitted_subtrees: permitted.collect(), excluded_subtrees: Vec::new() }
}

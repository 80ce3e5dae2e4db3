//! The files and variables by which a server's clients trust this launch's CA, beside the user's own.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mecha_env::{ChildEnv, EnvError, HostEnv, Source};
use mecha_state::SandboxError;
use mecha_state::untrusted::{self, Follow};
use mecha_state::walk::{Tainted, Walk};
use mecha_tls::RootPaths;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use sha1::{Digest, Sha1};

/// Why a server has the [`FILES`], and the variables that name them.
pub const REASON: &str = "--secret: trusts the CA of this launch";
/// Where they are inside.
pub const FILES: [&str; 3] = [BUNDLE, EXTRA, KEYSTORE];

/// Every root, for clients whose variable replaces their own list.
const BUNDLE: &str = "/mecha/trust/bundle.pem";
/// Those that the system lacks, for clients whose variable adds to their own list.
const EXTRA: &str = "/mecha/trust/extra.pem";
const KEYSTORE: &str = "/mecha/trust/cacerts";
const VARIABLES: [(&str, &str); 7] = [
    ("SSL_CERT_FILE", BUNDLE),
    ("REQUESTS_CA_BUNDLE", BUNDLE),
    ("CURL_CA_BUNDLE", BUNDLE),
    ("GIT_SSL_CAINFO", BUNDLE),
    ("HTTPLIB2_CA_CERTS", BUNDLE),
    ("NODE_EXTRA_CA_CERTS", EXTRA),
    ("DENO_CERT", EXTRA),
];
const JAVA_OPTIONS: &str = "JAVA_TOOL_OPTIONS";
const MAX_FILE_BYTES: u64 = 4 << 20;

type Certificate = CertificateDer<'static>;

/// Where the roots come from that a server would trust without a secret.
#[derive(Clone, Debug)]
pub struct Sources {
    system: RootPaths,
    /// The files that the user's variables name, and those that the server's config does.
    named: Vec<PathBuf>,
    /// Those of them that a server could have written. They vouch for no real host.
    tainted: Vec<PathBuf>,
}

pub(crate) struct Loaded {
    /// What a real host's certificate is checked against.
    pub(crate) roots: Vec<Certificate>,
    /// The content of the [`FILES`].
    pub(crate) files: [Vec<u8>; 3],
}

impl Sources {
    /// For a server that has the variables `env`, and starts in `cwd`.
    pub fn find(
        env: &ChildEnv,
        host: &HostEnv,
        cwd: &Path,
        tainted: &Tainted,
    ) -> Result<Self, SandboxError> {
        let walk = |path: &Path| Walk::of_future(&std::path::absolute(path).ok()?).ok();
        let is_tainted =
            |it: &Walk| tainted.contains(&it.real) || tainted.planted_link(it).is_some();
        // These take the place of the system's roots, so without them no host could be checked.
        for name in ["SSL_CERT_FILE", "SSL_CERT_DIR"] {
            let paths = host.get(name).into_iter().flat_map(std::env::split_paths);
            let paths = paths.flat_map(|path| {
                let entries = path.read_dir().into_iter().flatten().flatten();
                [path].into_iter().chain(entries.map(|entry| entry.path()))
            });
            if let Some(it) = paths.filter_map(|path| walk(&path)).find(is_tainted) {
                let cause = format!(
                    "--secret cannot trust {name}: a server could have written {}",
                    it.real.display()
                );
                return Err(SandboxError::policy(cause)
                    .with_help("keep it outside the workspace and every --rw path, or unset it"));
            }
        }
        let is_for_roots = |name: &str| VARIABLES.iter().any(|(known, _)| *known == name);
        let granted = env.sources().filter(|(name, source)| {
            is_for_roots(name) && matches!(source, Source::Host(_) | Source::Literal)
        });
        let granted = granted.filter_map(|(name, _)| Some(cwd.join(env.get(name)?)));
        let users = VARIABLES.iter().filter_map(|(name, _)| host.get(name)).map(PathBuf::from);
        let (tainted, own) = users.chain(granted).filter_map(|it| walk(&it)).partition(is_tainted);
        let real = |walks: Vec<Walk>| walks.into_iter().map(|walk| walk.real).collect();
        Ok(Self { system: RootPaths::of(host), named: real(own), tainted: real(tainted) })
    }

    pub(crate) fn load(&self, authority: &Certificate) -> Loaded {
        let (system, named) = (self.system.read(), read(&self.named));
        let extra =
            distinct([&named[..], &read(&self.tainted), std::slice::from_ref(authority)].concat());
        let all = distinct([&system[..], &extra].concat());
        let files = [pem(&all), pem(&extra), keystore(&all)];
        Loaded { roots: distinct([system, named].concat()), files }
    }
}

/// They replace what the user set, whose certificates are in the files too.
pub(crate) fn set_variables(env: &mut ChildEnv) -> Result<(), EnvError> {
    for (name, path) in VARIABLES {
        env.impose(name, OsStr::new(path), REASON)?;
    }
    let mut options = env.get(JAVA_OPTIONS).unwrap_or_default().to_owned();
    options.push(if options.is_empty() { "" } else { " " });
    options.push(format!("-Djavax.net.ssl.trustStore={KEYSTORE}"));
    env.impose(JAVA_OPTIONS, &options, REASON)
}

/// The certificates in some PEM files, and nothing else of them.
fn read(paths: &[PathBuf]) -> Vec<Certificate> {
    let files = paths.iter().flat_map(|path| untrusted::read(path, Follow::All, MAX_FILE_BYTES));
    files.flat_map(|file| Vec::from_iter(Certificate::pem_slice_iter(&file).flatten())).collect()
}

fn distinct(mut certificates: Vec<Certificate>) -> Vec<Certificate> {
    certificates.sort_unstable_by(|one, other| one[..].cmp(other));
    certificates.dedup();
    certificates
}

fn pem(certificates: &[Certificate]) -> Vec<u8> {
    let block = |certificate: &Certificate| {
        let lines = certificate.chunks(48).map(|line| STANDARD.encode(line) + "\n");
        let body = String::from_iter(lines);
        format!("-----BEGIN CERTIFICATE-----\n{body}-----END CERTIFICATE-----\n")
    };
    String::from_iter(certificates.iter().map(block)).into_bytes()
}

/// A JKS file, with the JVM's usual password. Unlike PKCS #12, that can be read without it.
fn keystore(certificates: &[Certificate]) -> Vec<u8> {
    const MAGIC: u32 = 0xFEED_FEED;
    const VERSION: u32 = 2;
    const TRUSTED_CERTIFICATE: u32 = 2;
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let mut store = [MAGIC, VERSION, certificates.len() as u32].map(u32::to_be_bytes).concat();
    for (alias, certificate) in certificates.iter().enumerate() {
        store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
        store.extend(text(&alias.to_string()));
        // When it was added.
        store.extend(0_u64.to_be_bytes());
        store.extend(text("X.509"));
        store.extend((certificate.len() as u32).to_be_bytes());
        store.extend(certificate.iter());
    }
    let password = Vec::from_iter("changeit".encode_utf16().flat_map(u16::to_be_bytes));
    // The format fixes these words.
    let digest = Sha1::digest([&password[..], b"Mighty Aphrodite", &store].concat());
    store.extend(digest.iter());
    store
}

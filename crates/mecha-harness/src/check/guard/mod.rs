//! The way into a remote server: first as a stranger, twice, and then with the credentials.

mod credentials;
mod refusal;

use std::time::Duration;

use mecha::config::{McpServerConfig, Protocol, Transport};
use mecha::env::HostEnv;
use mecha::mcp::McpClient;
use mecha::remote::Endpoint;
use mecha_mcp::remote::Probe;

use self::credentials::Caller;
use super::verdict::{Code, Fault, Record, Stage};
use super::{Contract, blame};

/// A guard can be missing from any one of these.
const KNOCKS: [(Probe, &str); 5] = [
    (Probe::Initialize, "'initialize'"),
    (Probe::List, "'tools/list'"),
    (Probe::Discover, "'server/discover'"),
    (Probe::StatelessList, "a stateless 'tools/list'"),
    (Probe::Stream, "the GET of an event stream"),
];

/// How long a request may take that the server has no reason to answer.
const GLANCE: Duration = Duration::from_secs(2);

pub(super) async fn pass(
    record: &mut Record,
    server: &McpServerConfig,
    contract: &Contract,
    env: &HostEnv,
) -> Option<McpClient> {
    let caller = record.or_fail(Stage::Setup, Caller::new(server, contract, env))?;
    let endpoint = Endpoint::resolve(&caller.server, env).map_err(blame::setup);
    let endpoint = record.or_fail(Stage::Setup, endpoint)?;
    if contract.require_auth {
        let outcome = turned_away(&caller.anonymous(), "no credential", env).await;
        record.step(Stage::NoCredential, outcome)?;
        let impostor = record.or_fail(Stage::WrongCredential, caller.impostor(env))?;
        let outcome = turned_away(&impostor, "a wrong credential", env).await;
        record.step(Stage::WrongCredential, outcome)?;
    }
    let is_guarded = contract.require_auth || contract.path_key_env.is_some();
    let client = McpClient::reach(endpoint, &caller.server, None).await;
    record.or_fail(Stage::Handshake, client.map_err(|error| blame::handshake(error, is_guarded)))
}

/// One try. It has connections of its own, and nothing that it hears is kept.
async fn turned_away(server: &McpServerConfig, with: &str, env: &HostEnv) -> Result<String, Fault> {
    let endpoint = Endpoint::resolve(server, env).map_err(blame::setup)?;
    let transport = server.remote.as_ref().map(|remote| remote.transport).unwrap_or_default();
    let (mut doubt, mut suggests_sse) = (None, false);
    for (knock, request) in KNOCKS {
        let is_due = is_due(knock, transport, server.protocol, suggests_sse);
        let patience = server.startup_timeout.min(if is_due { Duration::MAX } else { GLANCE });
        let heard = match mecha_mcp::remote::probe(&endpoint, server, knock, patience).await {
            Ok(heard) => heard,
            Err(error) if is_due => return Err(blame::setup(error)),
            Err(_) => continue,
        };
        suggests_sse |= knock == Probe::Initialize && matches!(heard.status, 400 | 404 | 405);
        if let Some(what) = refusal::gift(&heard) {
            let why = format!("does not enforce authentication: with {with}, {request} got {what}");
            return Err(Fault::new(Code::Auth, why));
        }
        let counts = match (knock, transport, heard.status) {
            // It has no such stream.
            (Probe::Stream, Transport::Auto, 501) => false,
            // With its credential, the session may yet be sent on to that stream.
            (Probe::Stream, Transport::Auto, 500..) => true,
            _ => is_due,
        };
        if let Some(code) = refusal::doubt(&heard).filter(|_| counts) {
            let status = heard.status;
            let why = format!(
                "gave no proof of authentication: with {with}, {request} got HTTP {status}, which is no refusal"
            );
            doubt.get_or_insert(Fault::new(code, why));
        }
    }
    doubt.map_or(Ok(format!("refuses {with}")), Err)
}

/// Whether the real session may take this way in, so that nothing short of a refusal will do. The
/// other ways only have to give nothing away.
fn is_due(knock: Probe, transport: Transport, protocol: Protocol, suggests_sse: bool) -> bool {
    match (knock, transport) {
        (Probe::Stream, Transport::Auto) => suggests_sse,
        (Probe::Stream, _) => transport == Transport::Sse,
        (_, Transport::Sse) => false,
        (Probe::Initialize | Probe::List, _) => protocol != Protocol::Modern,
        _ => protocol != Protocol::Legacy,
    }
}

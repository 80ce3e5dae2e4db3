//! Connects to a remote server: with no credential, with a wrong one, and then with the real one.

mod credentials;
mod refusal;

use std::time::Duration;

use mecha::config::{McpServerConfig, Protocol, Transport};
use mecha::env::HostEnv;
use mecha::mcp::McpClient;
use mecha::remote::Endpoint;
use mecha_mcp::remote::Probe;

use self::credentials::Caller;
use super::verdict::{Code, Failure, Recorder, Stage};
use super::{Contract, classify};

/// Authentication can be missing from any one of these.
const PROBES: [(Probe, &str); 5] = [
    (Probe::Initialize, "'initialize'"),
    (Probe::List, "'tools/list'"),
    (Probe::Discover, "'server/discover'"),
    (Probe::StatelessList, "a stateless 'tools/list'"),
    (Probe::Stream, "the GET of an event stream"),
];

/// How long a request may take that the server has no reason to answer.
const OPTIONAL_REQUEST_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) async fn connect(
    recorder: &mut Recorder,
    server: &McpServerConfig,
    contract: &Contract,
    env: &HostEnv,
) -> Option<McpClient> {
    let caller = recorder.or_fail(Stage::Setup, Caller::new(server, contract, env))?;
    let endpoint = Endpoint::resolve(&caller.server, env).map_err(classify::setup);
    let endpoint = recorder.or_fail(Stage::Setup, endpoint)?;
    if contract.require_auth {
        let outcome = expect_refusal(&caller.anonymous(), "no credential", env).await;
        recorder.step(Stage::NoCredential, outcome)?;
        let wrong = recorder.or_fail(Stage::WrongCredential, caller.with_wrong_credential(env))?;
        let outcome = expect_refusal(&wrong, "a wrong credential", env).await;
        recorder.step(Stage::WrongCredential, outcome)?;
    }
    let requires_auth = contract.require_auth || contract.path_key_env.is_some();
    let client = McpClient::reach(endpoint, &caller.server, None).await;
    let client = client.map_err(|error| classify::handshake(error, requires_auth));
    recorder.or_fail(Stage::Handshake, client)
}

/// Sends each probe on a connection of its own, and keeps no response.
async fn expect_refusal(
    server: &McpServerConfig,
    with: &str,
    env: &HostEnv,
) -> Result<String, Failure> {
    let endpoint = mecha_mcp::remote::Endpoint::resolve(server, env).map_err(classify::setup)?;
    let transport = server.remote.as_ref().map(|remote| remote.transport).unwrap_or_default();
    let (mut inconclusive, mut suggests_sse) = (None, false);
    for (probe, request) in PROBES {
        let must_refuse = must_refuse(probe, transport, server.protocol, suggests_sse);
        let limit = if must_refuse { Duration::MAX } else { OPTIONAL_REQUEST_TIMEOUT };
        let timeout = server.startup_timeout.min(limit);
        let response = match mecha_mcp::remote::probe(&endpoint, server, probe, timeout).await {
            Ok(response) => response,
            Err(error) if must_refuse => return Err(classify::setup(error)),
            Err(_) => continue,
        };
        suggests_sse |= probe == Probe::Initialize && matches!(response.status, 400 | 404 | 405);
        if let Some(what) = refusal::leak(&response) {
            let why = format!("does not enforce authentication: with {with}, {request} got {what}");
            return Err(Failure::new(Code::Auth, why));
        }
        let is_relevant = match (probe, transport, response.status) {
            // It has no such stream.
            (Probe::Stream, Transport::Auto, 501) => false,
            // With its credential, the session may yet be sent on to that stream.
            (Probe::Stream, Transport::Auto, 500..) => true,
            _ => must_refuse,
        };
        if let Some(code) = refusal::inconclusive(&response).filter(|_| is_relevant) {
            let status = response.status;
            let why = format!(
                "gave no proof of authentication: with {with}, {request} got HTTP {status}, which is no refusal"
            );
            inconclusive.get_or_insert(Failure::new(code, why));
        }
    }
    inconclusive.map_or(Ok(format!("refuses {with}")), Err)
}

/// Whether the real session may send this request, so that it must be refused. The other requests
/// only have to leak nothing.
fn must_refuse(probe: Probe, transport: Transport, protocol: Protocol, suggests_sse: bool) -> bool {
    match (probe, transport) {
        (Probe::Stream, Transport::Auto) => suggests_sse,
        (Probe::Stream, _) => transport == Transport::Sse,
        (_, Transport::Sse) => false,
        (Probe::Initialize | Probe::List, _) => protocol != Protocol::Modern,
        _ => protocol != Protocol::Legacy,
    }
}

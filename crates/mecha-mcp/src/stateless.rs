//! Makes a stateless server look like one with a session. Removed methods, such as `ping`, are
//! emulated, and the host answers each `input_required` result.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use mecha_proto::{Fault, Input, InputRequired, Limit, Object, Request, Revision, Timeouts};
use mecha_proto::{JsonText, ServerInfo, Unanswered, result_type};
use mecha_state::lock;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::Host;
use crate::client::Server;
use crate::error::Failure;
use crate::offer::{Offer, has_tasks};
use crate::tool::ToolCtx;

/// How often one request may be sent.
const MAX_ROUNDS: usize = 32;

/// The wait after a round that asked for nothing, which is how a server says "not yet".
const PAUSE: Duration = Duration::from_millis(100);

const LOG_LEVELS: [&str; 8] =
    ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];

/// What an older server would remember of its client.
pub(crate) struct Stateless {
    revision: Revision,
    host: Option<Arc<dyn Host>>,
    log_level: Mutex<Option<&'static str>>,
}

/// A result, as it came.
pub(crate) struct Reply {
    pub(crate) result: JsonText,
    /// It is not final, and the caller has asked to relay such results.
    pub(crate) needs_input: bool,
}

impl Stateless {
    /// `None` for a server with a session.
    pub(crate) fn of(info: &ServerInfo, host: Option<Arc<dyn Host>>) -> Option<Self> {
        let revision = info.revision.clone().filter(Revision::is_stateless)?;
        Some(Self { revision, host, log_level: Mutex::default() })
    }

    /// Emulates a method that the stateless revision removed. Returns `None` for any other.
    pub(crate) async fn emulate(
        &self,
        server: &Server,
        method: &str,
        params: &Object,
        allowed: Duration,
    ) -> Option<Result<(), Failure>> {
        let uri = || params.text("uri").ok_or_else(|| invalid("'uri' must be a string"));
        Some(match method {
            "ping" => {
                let (ctx, timeouts) = (ToolCtx::default(), Timeouts::fixed(allowed));
                self.send(server, Request::discover(), timeouts, &ctx, false).await.map(drop)
            }
            "logging/setLevel" => self.set_level(params),
            "resources/subscribe" => match uri() {
                Ok(uri) => server.connection.subscribe(uri, allowed).await,
                Err(failure) => Err(failure),
            },
            "resources/unsubscribe" => uri().map(|uri| server.connection.unsubscribe(uri)),
            _ => return None,
        })
    }

    /// Sends a request, and again with the host's answers for as long as the server asks for input.
    /// A caller that `runs_tasks` may get one as the result.
    pub(crate) async fn send(
        &self,
        server: &Server,
        request: Request,
        timeouts: Timeouts,
        ctx: &ToolCtx,
        runs_tasks: bool,
    ) -> Result<Reply, Failure> {
        self.send_rounds(server, request, timeouts, ctx, runs_tasks, &mut None).await
    }

    /// The same, and leaves a round that has `failed`, so that it alone can be sent again.
    pub(crate) async fn send_rounds(
        &self,
        server: &Server,
        request: Request,
        timeouts: Timeouts,
        ctx: &ToolCtx,
        runs_tasks: bool,
        failed: &mut Option<Request>,
    ) -> Result<Reply, Failure> {
        let offer = Offer::of(self.host(ctx));
        let offered = offer.stateless_capabilities((!ctx.relays_input).then_some(runs_tasks));
        let (takes_any, takes_task) = (ctx.relays_input && ctx.relays_unknown, has_tasks(&offered));
        let level = *lock(&self.log_level);
        let mut request =
            request.enveloped(&offer.envelope(self.revision.clone(), &offered).logging(level));
        let mut round = 1;
        loop {
            let result = match server.connection.request(request.clone(), timeouts, ctx).await {
                Ok(result) => result,
                // `Stale` says that nothing was sent, and invites the caller to start over.
                Err(Failure::Fault(Fault::Stale)) if request.is_later_round() => {
                    return Err(unanswered(Unanswered::ToolsChanged));
                }
                Err(failure) => {
                    *failed = Some(request);
                    return Err(failure);
                }
            };
            if (takes_any || takes_task)
                && let Some(kind) = result_type(&result).filter(|kind| kind != "complete")
                && (takes_any || kind == "task")
            {
                return Ok(Reply { result, needs_input: true });
            }
            let InputRequired { inputs, state, .. } = match InputRequired::read(&request, &result)?
            {
                Some(required) if !ctx.relays_input => required,
                required => return Ok(Reply { result, needs_input: required.is_some() }),
            };
            if round == MAX_ROUNDS {
                return Err(Fault::Limit(Limit::Rounds(MAX_ROUNDS)).into());
            }
            let answers = self.answer(server, inputs, timeouts, ctx).await?;
            request = request.next_round(&answers, state.as_deref());
            round += 1;
        }
    }

    /// The host's answers to what the server has asked for.
    pub(crate) async fn answer(
        &self,
        server: &Server,
        inputs: Vec<Input>,
        timeouts: Timeouts,
        ctx: &ToolCtx,
    ) -> Result<Object, Failure> {
        let (host, allowed) = (self.host(ctx), timeouts.ceiling.max(timeouts.silence));
        let offer = host.map(|host| host.capabilities()).unwrap_or_default();
        let answers = timeout(allowed, answer(server.config.label(), host, &offer, inputs));
        tokio::select! {
            answers = answers => answers.unwrap_or(Err(Unanswered::Late(allowed))).map_err(unanswered),
            failure = server.connection.ended() => Err(failure),
        }
    }

    fn host<'a>(&'a self, ctx: &'a ToolCtx) -> Option<&'a Arc<dyn Host>> {
        ctx.host.as_ref().or(self.host.as_ref())
    }

    fn set_level(&self, params: &Object) -> Result<(), Failure> {
        let asked = params.text("level");
        let level = LOG_LEVELS.into_iter().find(|level| asked.as_deref() == Some(level));
        let level = level.ok_or_else(|| invalid("'level' must be a log level, such as 'info'"))?;
        *lock(&self.log_level) = Some(level);
        Ok(())
    }
}

/// Sends the host all of a round's requests at once. One refusal cancels the rest.
async fn answer(
    server: &str,
    host: Option<&Arc<dyn Host>>,
    offer: &Object,
    inputs: Vec<Input>,
) -> Result<Object, Unanswered> {
    if let Some(input) = inputs.iter().find(|input| offer.object(input.capability).is_none()) {
        return Err(Unanswered::NotOffered(input.capability));
    }
    let mut answers = Object::default();
    let Some(host) = host.filter(|_| !inputs.is_empty()) else {
        sleep(PAUSE).await;
        return Ok(answers);
    };
    let mut asked = JoinSet::new();
    for Input { key, method, params, .. } in inputs {
        let (host, server) = (host.clone(), server.to_owned());
        asked.spawn(async move {
            let answer = host.request(&server, method, params.as_deref()).await;
            let refused =
                |error: crate::RpcError| Unanswered::Refused { method, raw: error.0.to_string() };
            answer.map(|answer| (key, answer)).map_err(refused)
        });
    }
    while let Some(outcome) = asked.join_next().await {
        let (key, answer) = outcome.map_err(|_| Unanswered::HostFailed)??;
        answers.set(&key, &answer);
    }
    Ok(answers)
}

fn unanswered(why: Unanswered) -> Failure {
    Fault::Input(why).into()
}

fn invalid(message: &str) -> Failure {
    Fault::rejected(Fault::INVALID_PARAMS, message).into()
}

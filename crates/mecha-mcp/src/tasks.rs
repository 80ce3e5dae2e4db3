//! Calls a tool that requires a task, for a caller who wants only its result.

use std::collections::HashSet;
use std::time::Duration;

use mecha_proto::{Fault, InputRequired, JsonText, Object, Request, Timeouts, pick_members};
use serde_json::value::RawValue;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::Client;
use crate::error::Failure;
use crate::offer::has_tasks;
use crate::stateless::{Reply, Stateless};
use crate::tool::ToolCtx;

/// The wait between two polls is the server's choice, within these bounds.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(10);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(5);
const DEFAULT_POLL_MILLIS: u64 = 500;

/// Whether a stateless server refused a call because it was not offered the tasks extension.
pub(crate) fn are_required_by(failure: &Failure) -> bool {
    let Failure::Fault(Fault::Rejected { code: Fault::MISSING_CAPABILITY, raw, .. }) = failure
    else {
        return false;
    };
    let data = serde_json::from_str::<Object>(raw).ok().and_then(|error| error.object("data"));
    data.and_then(|data| data.object("requiredCapabilities")).is_some_and(|it| has_tasks(&it))
}

impl Client {
    /// Sends the `call`, and waits up to the ceiling for the task that it creates. The task is
    /// cancelled if this fails or is dropped.
    pub(crate) async fn run_task(
        &self,
        call: Request,
        timeouts: Timeouts,
        ctx: &ToolCtx,
    ) -> Result<Reply, Failure> {
        let ctx = &ToolCtx { relays_input: false, ..ctx.clone() };
        let created = self.send_about_task(call, timeouts, ctx).await?;
        let members = pick_members(Some(created.result.raw()), ["task", "taskId"]);
        let task = members.object("task").unwrap_or(members);
        let Some(id) = task.get("taskId") else { return Ok(created) };
        if let Some((host, id)) = ctx.host.as_ref().zip(task.text("taskId")) {
            host.task_created(self.0.config.label(), &id);
        }
        let mut about = Object::default();
        about.set("taskId", id);

        let ((finished, has_finished), client) = (oneshot::channel(), self.clone());
        let cancel = Request::other("tasks/cancel", about.clone());
        tokio::spawn(async move {
            if has_finished.await.is_err() {
                drop(client.send_about_task(cancel, timeouts, &ToolCtx::default()).await);
            }
        });
        let ceiling = timeouts.ceiling.max(timeouts.silence);
        let result = async {
            match &self.0.stateless {
                Some(stateless) => self.poll_task(stateless, about, timeouts, ctx).await,
                // It is answered when the task has ended, and brings the task's questions meanwhile.
                None => {
                    let request = Request::other("tasks/result", about);
                    Ok(self.exchange(request, Timeouts::fixed(Duration::MAX), ctx).await?.result)
                }
            }
        };
        let result = timeout(ceiling, result).await.map_err(|_| Fault::Ceiling(ceiling))?;
        let result = result.map_err(|failure| match failure {
            // `Stale` says that nothing was sent, and invites the caller to repeat the call.
            Failure::Fault(Fault::Stale) => {
                Fault::rejected(-32603, "The task was lost with the server's session").into()
            }
            failure => failure,
        })?;
        let _watcher_gone = finished.send(());
        Ok(Reply { result, needs_input: false })
    }

    async fn poll_task(
        &self,
        stateless: &Stateless,
        about: Object,
        timeouts: Timeouts,
        ctx: &ToolCtx,
    ) -> Result<JsonText, Failure> {
        let send =
            |method, params| self.send_about_task(Request::other(method, params), timeouts, ctx);
        let mut answered = HashSet::new();
        loop {
            let raw = send("tasks/get", about.clone()).await?.result.into_raw();
            let mut task =
                pick_members(Some(&raw), ["status", "result", "error", "pollIntervalMs"]);
            match task.text("status").as_deref() {
                Some("working") => {}
                Some("input_required") => {
                    let mut inputs = InputRequired::parse(&raw)?.inputs;
                    // A request stays listed until the server has taken its answer in.
                    inputs.retain(|input| !answered.contains(&input.key));
                    if !inputs.is_empty() {
                        answered = InputRequired::parse(&raw)?
                            .inputs
                            .into_iter()
                            .map(|it| it.key)
                            .collect();
                        let mut params = about.clone();
                        params.set(
                            "inputResponses",
                            &stateless.answer(&self.0, inputs, timeouts, ctx).await?,
                        );
                        send("tasks/update", params).await?;
                    }
                }
                Some("completed") => {
                    let result = task.remove("result").filter(|it| it.get().starts_with('{'));
                    return Ok(result
                        .ok_or(Fault::Malformed("a task with no 'result' object"))?
                        .into());
                }
                Some("failed" | "cancelled") => return Err(failure_of(task.get("error")).into()),
                _ => return Err(Fault::Malformed("a task with an unknown 'status'").into()),
            }
            let millis = task.get("pollIntervalMs").and_then(|it| it.get().parse().ok());
            let interval = Duration::from_millis(millis.unwrap_or(DEFAULT_POLL_MILLIS));
            sleep(interval.clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL)).await;
        }
    }

    async fn send_about_task(
        &self,
        request: Request,
        timeouts: Timeouts,
        ctx: &ToolCtx,
    ) -> Result<Reply, Failure> {
        match &self.0.stateless {
            Some(stateless) => stateless.send(&self.0, request, timeouts, ctx, true).await,
            None => self.exchange(request, timeouts, ctx).await,
        }
    }
}

fn failure_of(error: Option<&RawValue>) -> Fault {
    let members = pick_members(error, ["code", "message"]);
    match error.zip(members.get("code").and_then(|code| code.get().parse().ok())) {
        Some((raw, code)) => Fault::Rejected {
            code,
            message: members.text("message").unwrap_or_default(),
            raw: raw.to_string(),
        },
        None => Fault::rejected(-32603, "The task ended without a result"),
    }
}

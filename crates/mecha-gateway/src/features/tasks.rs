//! Tasks at servers that the session does not have to itself, or at one of several.
//!
//! A session reaches only the tasks that its own calls created. Among several servers, whose ids
//! may clash, a task's id starts with its server's name.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use mecha::mcp::Object;
use mecha::registry::{Served, State};
use mecha_proto::spelling;
use mecha_state::lock;
use serde_json::json;

use crate::protocol::tasks::{TASK_ID, id_in, rename};
use crate::protocol::{Answer, Result, errors, json, required};
use crate::upstream::{Context, List, Servers};

pub(crate) const LIST: &str = "tasks/list";
pub(crate) const BY_ID: [&str; 4] = ["tasks/get", "tasks/result", "tasks/update", CANCEL];
const CANCEL: &str = "tasks/cancel";

const TASKS: List = List { capability: "tasks", method: LIST, member: "tasks", key: TASK_ID };

/// How many tasks a session remembers. The oldest are dropped.
const MAX_TASKS: usize = 4_096;
const MAX_ID_BYTES: usize = 1_024;

#[derive(Default)]
pub(crate) struct Tasks {
    /// Whether `initialize` was answered with the capability.
    pub(crate) are_declared: AtomicBool,
    created: Mutex<VecDeque<Task>>,
}

#[derive(Clone)]
struct Task {
    id: String,
    server: Arc<Served>,
    /// The label of that server, or of the member of that group which has it.
    label: String,
    /// Its id there.
    own_id: String,
}

impl Task {
    fn is_server_running(&self, servers: &Servers) -> bool {
        servers.registry.state(&self.label) == Some(State::Ready)
    }
}

impl Tasks {
    /// Takes the result of a call to the server with this label, which may have created a task.
    pub(super) async fn adopt(&self, cx: Context<'_>, label: &str, answer: Answer) -> Answer {
        let Some(mut result) = Object::parse(answer.json.raw()) else { return answer };
        let own_id = id_in(&result).filter(|id| id.len() <= MAX_ID_BYTES);
        let (Some(own_id), Some(server)) = (own_id, cx.servers.find(label).await) else {
            return answer;
        };
        let (id, mut created) = (id_here(cx.servers, label, &own_id), lock(&self.created));
        rename(&mut result, &id);
        created.retain(|task| task.id != id);
        created.push_front(Task { id, server: Arc::new(server), label: label.to_owned(), own_id });
        created.truncate(MAX_TASKS);
        answer.with(&result)
    }

    pub(crate) fn are_offered(&self, servers: &Servers) -> bool {
        let by_only = servers.only_info().is_some_and(|info| info.declares("tasks"));
        by_only || self.are_declared.load(Ordering::Relaxed)
    }

    pub(crate) fn has(&self, id: &str) -> bool {
        lock(&self.created).iter().any(|task| task.id == id)
    }

    /// Drops the tasks of a server that has started anew, and may give their ids to other sessions.
    pub(crate) fn forget(&self, label: &str) {
        lock(&self.created).retain(|task| task.label != label);
    }

    /// Cancels the tasks at the servers that outlive the session.
    pub(crate) async fn cancel_all(&self, servers: &Servers) {
        let mut left = std::mem::take(&mut *lock(&self.created));
        left.retain(|task| !servers.has_to_itself(&task.label) && task.is_server_running(servers));
        let params = |task: &Task| json::object(&json!({TASK_ID: task.own_id}));
        join_all(left.iter().map(|it| servers.try_request(&it.server, CANCEL, params(it)))).await;
    }

    /// One of [`BY_ID`].
    pub(crate) async fn request(
        &self,
        cx: Context<'_>,
        method: &str,
        mut params: Object,
    ) -> Result<Answer> {
        let id = required(&params, TASK_ID)?;
        let task = lock(&self.created).iter().find(|task| task.id == id).cloned();
        let no_such_task = || errors::invalid_params("this session has no such task");
        let task = task.filter(|it| it.is_server_running(cx.servers)).ok_or_else(no_such_task)?;
        spelling::remove_lookalikes(&mut params, TASK_ID);
        rename(&mut params, &task.own_id);
        let answer = cx.forward(&task.server, method, params).await;
        // The server may have been started anew while the request waited for it.
        let answer = if self.has(&id) { answer? } else { return Err(no_such_task()) };
        let Some(mut result) = Object::parse(answer.json.raw()) else { return Ok(answer) };
        rename(&mut result, &id);
        Ok(answer.with(&result))
    }

    pub(crate) async fn list(&self, cx: Context<'_>) -> Result<Answer> {
        let mut created = lock(&self.created).clone();
        let has_any = |server: &Served| created.iter().any(|task| task.server.name == server.name);
        let mut gathered = TASKS.gather(cx, &*cx.servers.catalog().await, has_any).await;
        created.clone_from(&lock(&self.created));
        let mut own = Vec::new();
        for (server, entries) in gathered.lists.drain(..) {
            for (own_id, mut entry) in entries {
                let is_it = |task: &&Task| task.server.name == server.name && task.own_id == own_id;
                if let Some(task) = created.iter().find(is_it) {
                    rename(&mut entry, &task.id);
                    own.push(entry);
                }
            }
        }
        gathered.answer(cx, TASKS.member, &own)
    }
}

pub(crate) fn is_about(method: &str) -> bool {
    spelling::folded(method).take(4).eq("task".chars())
}

/// The id that the client knows a server's task by.
pub(crate) fn id_here(servers: &Servers, label: &str, own_id: &str) -> String {
    match servers.is_transparent {
        true => own_id.to_owned(),
        false => format!("{}:{own_id}", label.replace('%', "%25").replace(':', "%3A")),
    }
}

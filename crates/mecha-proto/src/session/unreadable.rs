//! Lines that settle no request by themselves, but show that one will get no other reply.

use std::time::{Duration, Instant};

use serde::de::IgnoredAny;

use super::{Open, Session, Stage};
use crate::incoming::error_without_id;
use crate::skim::Skimmer;
use crate::{Fault, RequestId};

/// How long a request then still waits. A server may log its reply on the same stream, in any form,
/// just before it sends it.
pub(super) const GRACE: Duration = Duration::from_millis(250);

impl Session {
    /// Takes a line that is not a message. If that ends a request, it does so at [`Session::expire`].
    pub(super) fn receive_unreadable(&mut self, now: Instant, line: &str) -> Option<()> {
        if let Some(fault) = error_without_id(line) {
            return self.fail_soon(now, self.only_unanswered()?, fault);
        }
        // Any other line may go on with a reply that holds line breaks.
        if line.starts_with('{') {
            self.skimmer = Skimmer::default();
        }
        self.skimmer.push(line.as_bytes());
        let id = RequestId::parse(self.skimmer.found.reply_to()?)?;
        // The parser's message gives a position, and none of the text.
        let why = serde_json::from_str::<IgnoredAny>(line).err().map(|error| error.to_string());
        self.skimmer = Skimmer::default();
        self.fail_soon(now, id, Fault::Unparsable(why.unwrap_or_else(|| "it is in parts".into())))
    }

    /// Takes a reply with an id that is not of our kind. It may be a guess, so it settles nothing,
    /// but it explains a timeout.
    pub(super) fn receive_wrong_id(&mut self) {
        if let Some(open) = self.only_unanswered().and_then(|id| self.open.get_mut(&id)) {
            open.fault.get_or_insert_with(|| Fault::WrongId(open.timeouts.silence).into());
        }
    }

    /// The request that a reply without its id is meant for, if it can be nothing else. Many servers
    /// answer a notification too.
    fn only_unanswered(&self) -> Option<RequestId> {
        let mut sent = self.deadlines.iter().map(|&(_, id)| id).filter(|id| self.was_sent(id));
        sent.next().filter(|_| sent.next().is_none() && self.one_way_read == self.one_way_sent)
    }

    fn fail_soon(&mut self, now: Instant, id: RequestId, why: Fault) -> Option<()> {
        let Open { stage, fault, .. } = self.open.get_mut(&id)?;
        let Stage::InFlight { deadline, unsent: None, .. } = stage else { return None };
        self.deadlines.remove(&(*deadline, id));
        (*deadline, *fault) = ((now + GRACE).min(*deadline), Some(why.into()));
        self.deadlines.insert((*deadline, id));
        Some(())
    }
}

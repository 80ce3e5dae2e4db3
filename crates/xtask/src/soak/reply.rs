//! Whether what came back for one call is exactly one outcome, and that call's own.

use serde_json::Value;

use super::ledger::Outcome;

pub(super) struct Expected<'a> {
    pub(super) id: u64,
    pub(super) nonce: u64,
    pub(super) server: &'a str,
    pub(super) oldest_generation: u32,
    pub(super) text: &'a str,
}

impl Expected<'_> {
    pub(super) fn judge(&self, messages: &[Value]) -> Outcome {
        let replies: Vec<_> = messages.iter().filter(|message| is_reply(message)).collect();
        let [reply] = replies[..] else {
            return Outcome::Wrong(format!("{} replies", replies.len()));
        };
        let wrong =
            |what, message: &Value| Outcome::Wrong(format!("{what}: {:.300}", message.to_string()));
        if let Some(report) = messages.iter().find(|message| self.is_foreign_progress(message)) {
            return wrong("another call's progress", report);
        }
        if reply["id"] != self.id {
            return wrong("a reply under another id", reply);
        }
        match (reply["error"]["message"].as_str(), self.signer(reply)) {
            (Some(why), _) if why.contains(self.server) => Outcome::Failed(why.into()),
            (Some(_), _) => wrong("an error that is not about its server", reply),
            (None, None) => wrong("another call's result", reply),
            (None, Some(generation)) if generation < self.oldest_generation => {
                wrong("a result from a server that had been replaced", reply)
            }
            (None, Some(generation)) => Outcome::Answered { generation },
        }
    }

    /// The generation of the right server, if that echoed this very call.
    fn signer(&self, reply: &Value) -> Option<u32> {
        let signed = reply["result"]["content"][0]["text"].as_str()?;
        let (generation, echo) =
            signed.strip_prefix(self.server)?.strip_prefix(' ')?.split_once(' ')?;
        let (nonce, text) = echo.split_once(' ')?;
        generation.parse().ok().filter(|_| nonce.parse() == Ok(self.nonce) && text == self.text)
    }

    /// The server reports the nonce as the total, and the token is the id.
    fn is_foreign_progress(&self, message: &Value) -> bool {
        let report = &message["params"];
        message["method"] == "notifications/progress"
            && (report["progressToken"] != self.id
                || report["total"].as_f64() != Some(self.nonce as f64))
    }
}

pub(super) fn is_reply(message: &Value) -> bool {
    message.get("method").is_none()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const CALL: Expected<'_> =
        Expected { id: 7, nonce: 99, server: "s1-0", oldest_generation: 2, text: "hello" };

    fn result(id: u64, text: &str) -> Value {
        json!({"id": id, "result": {"content": [{"text": text}]}})
    }

    fn progress(token: u64, total: u64) -> Value {
        let params = json!({"progressToken": token, "total": total});
        json!({"method": "notifications/progress", "params": params})
    }

    #[test]
    fn only_one_outcome_of_its_own_passes() {
        let own = || result(7, "s1-0 2 99 hello");
        let error = |why| json!({"id": 7, "error": {"message": why}});
        assert_eq!(CALL.judge(&[progress(7, 99), own()]), Outcome::Answered { generation: 2 });
        assert_eq!(CALL.judge(&[error("s1-0 died")]), Outcome::Failed("s1-0 died".into()));
        for messages in [
            vec![],
            vec![own(), own()],
            vec![own(), error("s1-0 died")],
            vec![error("s2-0 died")],
            vec![progress(7, 98), own()],
            vec![progress(8, 99), own()],
            vec![result(8, "s1-0 2 99 hello")],
            vec![result(7, "s2-0 2 99 hello")],
            vec![result(7, "s1-0 1 99 hello")],
            vec![result(7, "s1-0 2 98 hello")],
            vec![result(7, "s1-0 2 99 hell")],
        ] {
            assert!(matches!(CALL.judge(&messages), Outcome::Wrong(_)), "{messages:?}");
        }
    }
}

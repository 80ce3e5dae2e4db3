//! Asking the user: the authorization request, and the checks of its answer.

use std::time::Duration;

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use mecha_env::Redactor;
use mecha_mcp::McpError;
use sha2::{Digest, Sha256};
use url::{Position, Url};

use crate::bearer::{Scopes, join_scopes};
use crate::callback::{Callback, CallbackParams};
use crate::discovery::IssuerMetadata;
use crate::fetch::Fetcher;
use crate::record::{Issuer, Secret};
use crate::{quote, refusal};

const MINUTES_TO_ANSWER: u64 = 10;
pub(crate) const OFFLINE_ACCESS: &str = "offline_access";

/// Takes the user to the page where they log in.
#[async_trait]
pub trait UserAgent: Send + Sync {
    /// Shows `url`, which is https, or http on loopback. The page redirects to a loopback listener
    /// that is served already; once it has the answer, this future is dropped. An error ends the
    /// login.
    async fn open(&self, url: &str) -> Result<(), McpError>;
}

/// An authorization code, with what it takes to redeem it.
pub(crate) struct Code {
    pub(crate) code: Secret,
    pub(crate) verifier: Secret,
    pub(crate) redirect_uri: String,
}

/// Where the user is sent. Some openers, such as WSL's, pass a URL through a shell, so it holds
/// nothing that one would act on. Its query is encoded anew.
pub(crate) async fn page(fetcher: &Fetcher, metadata: &IssuerMetadata) -> Result<Url, McpError> {
    let url = fetcher.check_url(&metadata.authorization_endpoint).await?;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._~/%:@[]+=,".contains(c);
    match url[..Position::AfterPath].chars().find(|c| !is_plain(*c)) {
        Some(c) => {
            Err(refusal(format!("its login page's URL has {c:?}, which a shell may act on")))
        }
        None => Ok(url),
    }
}

pub(crate) async fn ask(
    agent: &dyn UserAgent,
    fetcher: &Fetcher,
    metadata: &IssuerMetadata,
    issuer: &Issuer,
    scopes: &Scopes,
    needs_consent: bool,
    callback: Callback,
) -> Result<Code, McpError> {
    let (state, verifier) = (Secret::random()?, Secret::random()?);
    let redirect_uri = callback.uri.clone();
    let mut url = page(fetcher, metadata).await?;
    let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier.expose()));
    let scope = join_scopes(scopes);
    let mut query = vec![
        ("response_type", "code"),
        ("client_id", &issuer.client.id),
        ("redirect_uri", &redirect_uri),
        ("resource", &issuer.resource),
        ("state", state.expose()),
        ("code_challenge", &challenge),
        ("code_challenge_method", "S256"),
        // Google's spelling of `offline_access`. Others ignore it (RFC 6749 section 3.1).
        ("access_type", "offline"),
    ];
    query.extend((!scope.is_empty()).then_some(("scope", scope.as_str())));
    // Entra takes this as a request for an administrator, so it is sent only where a refresh token
    // depends on it. Google gives one only with a consent page, which it skips after the first login.
    let needs_consent = needs_consent || url.host_str() == Some("accounts.google.com");
    query.extend(needs_consent.then_some(("prompt", "consent")));
    // The endpoint's own query stays, but cannot override these.
    let own = url.query_pairs().into_owned();
    let own: Vec<_> = own.filter(|(name, _)| query.iter().all(|(ours, _)| name != ours)).collect();
    url.query_pairs_mut().clear().extend_pairs(own).extend_pairs(query);

    let answer = tokio::select! {
        answer = callback.answer(&state) => answer,
        Err(error) = agent.open(url.as_str()) => return Err(error),
        () = tokio::time::sleep(Duration::from_secs(MINUTES_TO_ANSWER * 60)) => {
            return Err(refusal(format!("nobody logged in within {MINUTES_TO_ANSWER} minutes")));
        }
    };
    Ok(Code { code: code(answer, metadata)?, verifier, redirect_uri })
}

/// The issuer comes first (RFC 9207): not even the error of another is shown.
fn code(mut answer: CallbackParams, metadata: &IssuerMetadata) -> Result<Secret, McpError> {
    let issuer = quote(&metadata.issuer);
    match answer.get("iss") {
        Some(named) if *named != metadata.issuer => {
            return Err(refusal(format!("the answer names another issuer than {issuer}")));
        }
        None if metadata.authorization_response_iss_parameter_supported == Some(true) => {
            return Err(refusal(format!("the answer lacks the `iss` that {issuer} promises")));
        }
        _ => {}
    }
    if let Some(error) = answer.get("error") {
        let mut redactor = Redactor::default();
        if let Some(code) = answer.get("code") {
            redactor.add(code);
        }
        let words = [Some(error), answer.get("error_description")].into_iter().flatten();
        let words: Vec<_> = words.map(|words| redactor.quote(words, 400)).collect();
        return Err(refusal(format!("{issuer} answered {}", words.join(": "))));
    }
    answer.remove("code").map(Secret::from).ok_or_else(|| refusal("the answer has no code"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(promised: bool, query: &str) -> Result<String, String> {
        let metadata = IssuerMetadata {
            issuer: "https://a.test".into(),
            authorization_response_iss_parameter_supported: promised.then_some(true),
            ..Default::default()
        };
        let answer = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        code(answer, &metadata).map(|code| code.expose().into()).map_err(|error| error.to_string())
    }

    #[test]
    fn the_issuer_is_compared_letter_for_letter_and_required_where_promised() {
        for promised in [false, true] {
            assert_eq!(outcome(promised, "code=c&iss=https://a.test").unwrap(), "c");
            assert_eq!(outcome(promised, "code=c").is_err(), promised);
            for other in ["https://a.test/", "https://A.test", "https://a.test:443", ""] {
                assert!(outcome(promised, &format!("code=c&iss={other}")).is_err(), "{other}");
            }
        }
    }

    #[test]
    fn another_issuers_error_is_not_shown() {
        assert!(outcome(true, "error=boo&iss=https://a.test").unwrap_err().contains("boo"));
        assert!(!outcome(true, "error=boo&iss=https://b.test").unwrap_err().contains("boo"));
    }
}

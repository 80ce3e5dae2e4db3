//! A question to the person at the terminal.

use std::io::{self, IsTerminal, Write};

/// The grants go to standard output, and nobody is asked about what they cannot see.
pub fn is_possible() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

/// An empty line is `default`. The end of the input, like any other answer but yes, is no.
pub async fn confirm(question: &str, default: bool) -> bool {
    let prompt = format!("{question} [{}] ", if default { "Y/n" } else { "y/N" });
    let ask = move || {
        let mut answer = String::new();
        io::stdout().write_all(prompt.as_bytes()).and_then(|()| io::stdout().flush()).ok()?;
        io::stdin().read_line(&mut answer).ok().filter(|read| *read > 0)?;
        Some(answer.trim().to_lowercase())
    };
    match tokio::task::spawn_blocking(ask).await.ok().flatten().as_deref() {
        Some("") => default,
        answer => matches!(answer, Some("y" | "yes")),
    }
}

//! How `protect` ends: a table of verdicts, the fixes, and the counts.

use mecha::env::inert_line;
use mecha_adopt::{Config, Proposal, Skip, Verdict, VerdictKind};
use mecha_rules::shell_word;
use mecha_terminal::style::Tone;
use mecha_terminal::table::{self, Cell};

use crate::output;

const NEXT: &str =
    "Restart the clients. If the sandbox stops a call, its result says what to allow.";

const INTERLOCK: &str = "\
Each entry is a process of its own, so the interlock cannot see across them: one server can read
what another sends out. To watch for that, serve them all from one `mecha-run serve --config FILE`.
";

#[derive(Default)]
pub(super) struct Summary {
    is_dry_run: bool,
    has_rewritten: bool,
    rows: Vec<[Cell; 4]>,
    /// Each server's name, the `--origin` that picks it, and the flags to allow it.
    fixes: Vec<(String, String, String)>,
    names: Vec<String>,
    protected: usize,
    only_started: usize,
    needing: usize,
    unprotected: usize,
}

impl Summary {
    pub(super) fn new(is_dry_run: bool) -> Self {
        Self { is_dry_run, ..Self::default() }
    }

    pub(super) fn is_failure(&self) -> bool {
        self.needing + self.unprotected > 0
    }

    pub(super) fn skipped(&mut self, config: &Config, name: &str, reason: &Skip) {
        let (tone, verdict) = match reason {
            Skip::Unprotected(_) | Skip::LauncherGone(_) => (Tone::Bad, "UNPROTECTED"),
            Skip::Protected(flags) if !flags.is_empty() => (Tone::Warning, "unchanged"),
            Skip::Protected(_) => (Tone::Good, "unchanged"),
            _ => (Tone::Plain, "left"),
        };
        self.unprotected += usize::from(tone == Tone::Bad);
        let reason = match reason {
            Skip::Protected(flags) if !flags.is_empty() => {
                format!("the project's file grants it {}", inert_line(&flags.join(" ")))
            }
            reason => reason.to_string(),
        };
        let why = reason.lines().next().unwrap_or_default().trim_start_matches(verdict);
        let why = if tone == Tone::Good { "it starts through mecha-run" } else { why };
        self.row(config, name, Cell::new(tone, verdict), why.trim_start_matches(": "));
    }

    pub(super) fn tried(&mut self, config: &Config, proposal: &Proposal, verdict: &Verdict) {
        let name = proposal.name();
        let protected = if self.is_dry_run { "would protect" } else { "protected" };
        let (count, tone, word) = match verdict.kind {
            VerdictKind::Known | VerdictKind::OnlyStarted => {
                (&mut self.protected, Tone::Good, protected)
            }
            VerdictKind::NeedsGrant => (&mut self.needing, Tone::Warning, "needs a grant"),
            VerdictKind::Fails => (&mut self.unprotected, Tone::Bad, "UNPROTECTED"),
        };
        *count += 1;
        self.has_rewritten |= verdict.starts;
        self.only_started += usize::from(verdict.kind == VerdictKind::OnlyStarted);
        let is_left = verdict.kind == VerdictKind::NeedsGrant && !verdict.starts;
        let left = if is_left { "; UNPROTECTED until then" } else { "" };
        self.row(config, name, Cell::new(tone, word), &format!("{}{left}", verdict.summary));
        if !verdict.fix.is_empty() {
            let project = proposal.project().filter(|_| !config.is_project());
            let file = project.unwrap_or(config.path()).to_string_lossy().into_owned();
            self.fixes.push((name.to_owned(), file, verdict.fix.join(" ")));
        }
    }

    fn row(&mut self, config: &Config, name: &str, verdict: Cell, why: &str) {
        let client = Cell::plain(config.dialect().to_string());
        self.rows.push([Cell::plain(name), client, verdict, Cell::plain(why)]);
        self.names.push(name.to_owned());
    }

    pub(super) fn render(self) -> String {
        let mut text = String::from("\n");
        text += &table::render("", ["SERVER", "CLIENT", "VERDICT", "WHY"], self.rows);
        if !self.fixes.is_empty() {
            text += "\nTo give a server what it lacks, if you trust it with that:\n";
        }
        for (name, file, flags) in &self.fixes {
            // An entry that was skipped goes by "NAME (in PROJECT)".
            let is_same = |other: &&String| other.split(" (in ").next() == Some(name.as_str());
            let is_shared = self.names.iter().filter(is_same).count() > 1;
            let origin = is_shared.then(|| format!(" --origin {}", shell_word(file)));
            let (name, origin) = (shell_word(name), origin.unwrap_or_default());
            let command = format!("{} allow {name}{origin} {flags}", output::own_command());
            text += &match output::can_be_pasted(&command) {
                true => format!("  {command}\n"),
                false => {
                    "  (one command is left out, since it has control characters)\n".to_owned()
                }
            };
        }

        let (protected, unprotected) = (servers(self.protected), self.unprotected);
        let needing = match self.needing {
            0 => String::new(),
            1 => "1 needs a grant; ".to_owned(),
            count => format!("{count} need a grant; "),
        };
        if self.is_dry_run {
            let rest = format!("{needing}{unprotected} would stay unprotected");
            return format!(
                "{text}\nWould protect {protected}, if each starts confined; {rest}.\n"
            );
        }
        text += &format!("\nProtected {protected}; {needing}{unprotected} left unprotected.\n");
        if self.only_started > 0 {
            let unknown = servers(self.only_started);
            text += &format!(
                "For {unknown} that the catalogue does not know, only the start was tried.\n"
            );
        }
        if self.has_rewritten {
            let undo = format!("{} protect --undo", output::own_command());
            text += &format!("{NEXT}\n`{undo}` puts everything back.\n");
            text += if self.protected > 1 { INTERLOCK } else { "" };
        }
        text
    }
}

pub(super) fn servers(count: usize) -> String {
    format!("{count} server{}", if count == 1 { "" } else { "s" })
}

//! Colour, for a terminal only. Text is made inert before it is coloured, so every escape sequence
//! in the output is ours.

use std::io::{self, IsTerminal};
use std::sync::LazyLock;

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use mecha_env::inert;

/// By the rules of clap's own colours, among them `NO_COLOR` and `TERM=dumb`.
static COLOURS_STDOUT: LazyLock<bool> = LazyLock::new(|| {
    io::stdout().is_terminal() && AutoStream::choice(&io::stdout()) != ColorChoice::Never
});
static COLOURS_STDERR: LazyLock<bool> = LazyLock::new(|| {
    io::stderr().is_terminal() && AutoStream::choice(&io::stderr()) != ColorChoice::Never
});

/// What a piece of text means to the reader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    /// Nothing in particular.
    Plain,
    /// It names what follows.
    Heading,
    /// All is well.
    Good,
    /// It may need their attention.
    Warning,
    /// Something failed, or is unsafe.
    Bad,
}

impl Tone {
    /// `text` for standard output, made inert. Making the result inert again removes its colour.
    pub fn paint(self, text: &str) -> String {
        self.paint_if(*COLOURS_STDOUT, text)
    }

    /// The same for standard error.
    pub fn paint_for_stderr(self, text: &str) -> String {
        self.paint_if(*COLOURS_STDERR, text)
    }

    fn paint_if(self, has_colour: bool, text: &str) -> String {
        let style = match self {
            Self::Heading if has_colour => Style::new().bold(),
            Self::Good if has_colour => AnsiColor::Green.on_default(),
            Self::Warning if has_colour => AnsiColor::Yellow.on_default(),
            Self::Bad if has_colour => AnsiColor::Red.on_default().bold(),
            _ => Style::new(),
        };
        format!("{style}{}{style:#}", inert(text))
    }
}

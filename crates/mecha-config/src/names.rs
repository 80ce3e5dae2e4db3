//! The names that files and flags give to the values of each enum.

use std::fmt;
use std::str::FromStr;

use crate::{Backend, Interlock, OnDrift, Protocol, Transport, ValueError};

/// Implements `Display`, and a `FromStr` whose error lists the names.
macro_rules! names {
    ($type:ty: $($variant:ident = $name:literal),+) => {
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$variant => $name),+ })
            }
        }

        /// Reads what `Display` writes.
        impl FromStr for $type {
            type Err = ValueError;

            fn from_str(text: &str) -> Result<Self, ValueError> {
                match text {
                    $($name => Ok(Self::$variant),)+
                    _ => Err(ValueError(concat!("one of", $(" \"", $name, "\","),+).trim_end_matches(','))),
                }
            }
        }
    };
}

names!(Backend: Auto = "auto", Native = "native", Docker = "docker", None = "none");
names!(Interlock: Off = "off", Alert = "alert", Auto = "auto", Ask = "ask", Block = "block");
names!(OnDrift: Alert = "alert", Block = "block", Quarantine = "quarantine");
names!(Protocol: Auto = "auto", Legacy = "legacy", Modern = "modern");
names!(Transport: Auto = "auto", Http = "http", Sse = "sse");

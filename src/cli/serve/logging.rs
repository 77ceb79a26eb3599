//! Logs: one line an event, on standard error.

use std::io::{self, Write};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    #[value(alias = "console")]
    Text,
    Json,
}

/// Takes zap's levels too, where a number asks for more than `info`.
pub fn level(text: &str) -> Result<Level, &'static str> {
    match text {
        "error" | "panic" => Ok(Level::ERROR),
        "warn" => Ok(Level::WARN),
        "info" => Ok(Level::INFO),
        _ if text == "debug" || text.parse::<u8>().is_ok() => Ok(Level::DEBUG),
        _ => Err("must be error, warn, info or debug"),
    }
}

/// Does nothing in a process that already logs.
pub fn start(format: LogFormat, level: Level) {
    // Ours alone: the Kubernetes client logs a reply that it cannot parse in full, and that may be a Secret.
    let ours = tracing_subscriber::registry().with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), level));
    let lines =
        tracing_subscriber::fmt::layer().with_ansi(false).with_target(false).with_writer(|| OneLine(io::stderr()));
    let started = match format {
        LogFormat::Text => ours.with(lines).try_init(),
        LogFormat::Json => ours.with(lines.json().flatten_event(true).with_span_list(false)).try_init(),
    };
    if started.is_ok() {
        std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    }
}

/// Takes a whole event in each write and escapes its control characters, so that users' text cannot forge a line.
struct OneLine<W>(W);

impl<W: Write> Write for OneLine<W> {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let mut line = Vec::with_capacity(event.len());
        for &byte in event.strip_suffix(b"\n").unwrap_or(event) {
            match byte {
                ..b' ' => line.extend(byte.escape_ascii()),
                _ => line.push(byte),
            }
        }
        line.push(b'\n');
        self.0.write_all(&line).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_text_cannot_start_a_line_or_drive_the_terminal() {
        let mut log = OneLine(Vec::new());
        log.write_all("hook said: né\nERROR forged\x1b[2J\n".as_bytes()).unwrap();
        assert_eq!(String::from_utf8(log.0).unwrap(), "hook said: né\\nERROR forged\\x1b[2J\n");
    }
}

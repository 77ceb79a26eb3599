//! What a command printed, and how it ended.

use std::time::Duration;

use super::redact::{LONGEST_TEXT, Secrets};

/// Leaves room for a prefix within the 1,024 bytes of a condition's message.
const LONGEST_REPORT: usize = 920;
/// For the cause, and what it keeps when the output could fill the report.
const LONGEST_CAUSE: usize = 800;
const CAUSE_SHARE: usize = 320;
/// What stdout keeps when stderr could fill the report.
const STDOUT_SHARE: usize = 120;

/// The last bytes of a stream, since that is where a command says why it failed.
#[derive(Default)]
pub struct Tail(Vec<u8>);

impl Tail {
    /// One byte more than is ever shown tells the reader that something was dropped.
    const KEPT: usize = LONGEST_TEXT + 1;

    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(&bytes[bytes.len().saturating_sub(Self::KEPT)..]);
        self.0.drain(..self.0.len().saturating_sub(Self::KEPT));
    }
}

#[derive(Default)]
pub struct Output {
    pub stdout: Tail,
    pub stderr: Tail,
}

/// Why a command did not succeed. The texts may quote the peer.
pub enum Failure {
    /// It certainly never started.
    NotStarted(String),
    /// It started, or may have, or never can.
    Broke(String),
    Exited(i32),
}

impl Failure {
    pub fn timed_out(timeout: Duration) -> Self {
        Self::Broke(format!("deadline_exceeded: timed out after {timeout:?}"))
    }

    /// One message about `subject`, such as "hook", with the ends of both streams.
    pub fn report(&self, subject: &str, output: &Output, secrets: &Secrets) -> String {
        let limit = LONGEST_CAUSE.saturating_sub(output.stdout.0.len() + output.stderr.0.len()).max(CAUSE_SHARE);
        let error = |cause| format!("{subject} execution error: {}", secrets.head(cause, limit));
        let cause = match self {
            Self::NotStarted(cause) => return error(cause),
            Self::Broke(cause) => error(cause),
            Self::Exited(code) => format!("{subject} failed with exit code {code}"),
        };
        let room = LONGEST_REPORT.saturating_sub(cause.len() + ", stderr: , stdout: ".len());
        let stderr = secrets.tail(&output.stderr.0, room.saturating_sub(output.stdout.0.len().min(STDOUT_SHARE)));
        let stdout = secrets.tail(&output.stdout.0, room.saturating_sub(stderr.len()));
        format!("{cause}, stderr: {stderr}, stdout: {stdout}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_keeps_the_end_of_stderr_however_much_else_there_is() {
        let mut output = Output::default();
        for _ in 0..1000 {
            output.stdout.push(&[b'o'; 5000]);
            output.stderr.push("é".repeat(300).as_bytes());
        }
        output.stderr.push(b"disk full\n");
        assert!(output.stdout.0.capacity() + output.stderr.0.capacity() <= 6 * LONGEST_TEXT);

        let report = Failure::Broke("x".repeat(9000)).report("hook", &output, &Secrets::default());
        assert!(report.len() <= LONGEST_REPORT, "{}", report.len());
        assert!(report.contains("éédisk full, stdout: ...ooo"), "{report}");
    }

    #[test]
    fn a_long_cause_gets_the_room_that_the_output_does_not_need() {
        let cause = format!("{}no such file", "exec failed: ".repeat(50));
        let report = Failure::Broke(cause).report("hook", &Output::default(), &Secrets::default());
        assert!(report.ends_with("no such file, stderr: , stdout: "), "{report}");
    }
}

//! Child processes and folders that go when we do, even if we are killed.
//!
//! Each has a small shell blocked on a pipe whose other end only we hold. However we end, the kernel closes that end
//! and the shell cleans up.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal};

/// Forks the watcher, then becomes the program, so that the child's PID is the program's own.
const GUARDED: &str = r#"exec 3<&0; (read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-"#;

/// Generous, because a loaded machine is no reason to fail.
const START_LIMIT: Duration = Duration::from_secs(180);

/// A program in a process group of its own, with its output in a log file. Dropping it kills the group.
#[derive(Debug)]
pub struct Process {
    name: String,
    child: Child,
    log: PathBuf,
    lifeline: Option<ChildStdin>,
}

impl Process {
    /// Starts the program, arguments and environment of `command`, appending its output to `log`.
    pub fn spawn(command: &Command, log: &Path) -> Result<Self> {
        let name = Path::new(command.get_program()).file_name().unwrap_or_default().to_string_lossy().into_owned();
        let output = File::options().create(true).append(true).open(log);
        let output = output.with_context(|| format!("cannot write {}", log.display()))?;
        let mut shell = shell(GUARDED);
        shell.arg(command.get_program()).args(command.get_args()).stdout(output.try_clone()?).stderr(output);
        // Our children talk to loopback only, which a proxy cannot reach.
        for proxy in ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"] {
            shell.env_remove(proxy);
        }
        for (key, value) in command.get_envs() {
            match value {
                Some(value) => shell.env(key, value),
                None => shell.env_remove(key),
            };
        }
        let mut child = shell.spawn().with_context(|| format!("cannot start {name}"))?;
        Ok(Self { name, lifeline: child.stdin.take(), child, log: log.to_owned() })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> &Path {
        &self.log
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// An error with the end of the log, if the program has ended.
    pub fn check_running(&mut self) -> Result<()> {
        match self.exit_status() {
            Some(status) => bail!("{} ended ({status}). Its last words:\n{}", self.name, log_tail(&self.log, 15)),
            None => Ok(()),
        }
    }

    /// Asks `ready` until it says yes, and fails as soon as the program ends.
    pub async fn wait_until<F: Future<Output = bool>>(&mut self, mut ready: impl FnMut() -> F) -> Result<()> {
        let deadline = Instant::now() + START_LIMIT;
        while !tokio::time::timeout(Duration::from_secs(10), ready()).await.unwrap_or(false) {
            self.check_running()?;
            if Instant::now() > deadline {
                bail!("{} is not ready after {START_LIMIT:?}. Its log ends:\n{}", self.name, log_tail(&self.log, 15));
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    pub fn signal(&mut self, signal: Signal) {
        // Once it has been waited for, the PID may be somebody else's.
        if self.exit_status().is_none() {
            let _ = rustix::process::kill_process(Pid::from_child(&self.child), signal);
        }
    }

    /// Like `kill -9`. The program is gone on return.
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.lifeline = None;
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Runs a script if we die before dropping this.
#[derive(Debug)]
pub struct Reaper(Child);

impl Reaper {
    /// Kills a process that we started, or its group when `pid` is negative.
    pub fn of_process(pid: i64) -> Result<Self> {
        Self::new(r#"kill -s KILL -- "$1""#, pid.to_string().as_ref())
    }

    fn new(script: &str, argument: &OsStr) -> Result<Self> {
        let mut shell = shell(&format!("read -r _; {script}"));
        Ok(Self(shell.arg(argument).stdout(Stdio::null()).stderr(Stdio::null()).spawn().context("cannot start sh")?))
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A temporary folder that only this user can read.
#[derive(Debug)]
pub struct Scratch {
    folder: tempfile::TempDir,
    _reaper: Reaper,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("sandkeeper-").permissions(private).tempdir();
        let folder = folder.context("cannot make a temporary folder; set TMPDIR to a writable one")?;
        // The second try is for files that a dying child was still writing.
        let reaper = Reaper::new(r#"rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#, folder.path().as_ref())?;
        Ok(Self { folder, _reaper: reaper })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// Its own process group keeps a Ctrl-C from ending the shell before it has cleaned up.
fn shell(script: &str) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", script, "sandkeeper-guard"]).stdin(Stdio::piped()).process_group(0);
    shell
}

/// The last lines of a log, or nothing if it cannot be read.
pub fn log_tail(log: &Path, lines: usize) -> String {
    let read = || -> std::io::Result<Vec<u8>> {
        let mut file = File::open(log)?;
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(64 * 1024)))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    let bytes = read().unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let all: Vec<_> = text.lines().collect();
    all[all.len().saturating_sub(lines)..].join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_program_that_ends_early_is_reported_with_its_output() {
        let scratch = Scratch::new().unwrap();
        let log = scratch.path().join("log");
        let mut process = Process::spawn(Command::new("sh").args(["-c", "echo no such flag; exit 3"]), &log).unwrap();
        let error = process.wait_until(|| async { false }).await.unwrap_err();
        assert_eq!(error.to_string(), "sh ended (exit status: 3). Its last words:\nno such flag");
    }
}

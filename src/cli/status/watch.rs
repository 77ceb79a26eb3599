//! `status --watch`: redraws a terminal, and gives a log or a program each change.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{MissedTickBehavior, interval};

use super::feed::Feed;
use super::report::{Report, Scope};
use super::text::{CAUSE_LINES, View};
use super::{Args, subject};
use crate::api::{Kind, OpPhase, Uid};
use crate::cli::connection::Connection;
use crate::cli::screen::{self, Format, Screen};
use crate::controller::now;
use crate::fleet::Fleet;

/// What a shell reports for a program that a closed pipe ended. It must not read as "the op completed".
const PIPE_CLOSED: u8 = 141;
const HOME_AND_CLEAR: &str = "\x1b[H\x1b[J";

/// Runs until the subject goes or, for an op, ends.
pub async fn follow(args: &Args, connection: &Connection, scope: &Scope, feed: &Feed<'_>) -> anyhow::Result<ExitCode> {
    let uid =
        scope.subject.as_ref().and_then(|(kind, key)| feed.cluster.read(|it| Some(it.meta(*kind, key)?.uid.clone())));
    // An op that ends and is deleted soon after must be seen in between.
    let op_changed = Arc::new(Notify::new());
    let notify = op_changed.clone();
    feed.cluster.on_wake(Some(Box::new(move |wake| {
        if wake.kind == Kind::Op {
            notify.notify_one()
        }
    })));
    let mut ticks = interval(Duration::from_secs(1));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut printer, mut watching) = (Printer { args, scope, last: None }, std::pin::pin!(feed.watch()));
    loop {
        let is_due = tokio::select! {
            error = &mut watching => return Err(error),
            _ = ticks.tick() => true,
            () = op_changed.notified() => false,
        };
        match feed.cluster.read(|fleet| fate(fleet, scope, uid.as_ref())) {
            Fate::GoesOn => {}
            Fate::Gone(what) => {
                screen::complain(format_args!("{what} was deleted."));
                return Ok(ExitCode::FAILURE);
            }
            Fate::Ended(code) => {
                // The Sandboxes' watch may be behind the op's.
                let fresh = Feed::list(connection, scope).await.ok();
                let report = |feed: &Feed<'_>| feed.cluster.read(|fleet| Report::new(fleet, scope, now()));
                if let Some(report) = fresh.iter().chain([feed]).find_map(report) {
                    printer.show(report, true)?;
                }
                return Ok(code);
            }
        }
        if is_due
            && let Some(report) = feed.cluster.read(|fleet| Report::new(fleet, scope, now()))
            && !printer.show(report, false)?
        {
            return Ok(PIPE_CLOSED.into());
        }
    }
}

enum Fate {
    GoesOn,
    Ended(ExitCode),
    Gone(String),
}

fn fate(fleet: &Fleet, scope: &Scope, uid: Option<&Uid>) -> Fate {
    let Some((kind, key)) = &scope.subject else { return Fate::GoesOn };
    let is_there = fleet.meta(*kind, key).map(|meta| &meta.uid) == uid;
    let op = fleet.ops.get(key).filter(|_| is_there && *kind == Kind::Op);
    match op.and_then(|op| op.status.phase.as_ref()) {
        Some(OpPhase::Completed) => Fate::Ended(ExitCode::SUCCESS),
        Some(OpPhase::Failed) => Fate::Ended(ExitCode::FAILURE),
        _ if is_there && op.is_none_or(|op| op.is_active()) => Fate::GoesOn,
        _ => Fate::Gone(format!("The {} {}", subject::word(*kind), key.name)),
    }
}

struct Printer<'a> {
    args: &'a Args,
    scope: &'a Scope,
    last: Option<Report>,
}

impl Printer<'_> {
    /// Returns whether anybody still reads.
    fn show(&mut self, report: Report, is_final: bool) -> anyhow::Result<bool> {
        let view = View { report: &report, scope: self.scope, now: now() };
        let whole = || view.draw(self.args.all).render(screen::has_colour());
        let gap = if self.last.is_some() { "\n" } else { "" };
        let text = match (self.args.output, &self.scope.subject) {
            (Format::Text, _) if screen::is_terminal() => format!("{HOME_AND_CLEAR}{}", whole()),
            (Format::Text, _) if is_final => format!("{gap}{}", whole()),
            _ if self.last.as_ref() == Some(&report) => String::new(),
            (Format::Json, _) => screen::json(&report, false),
            (Format::Text, Some((Kind::Op, _))) => self.news(&view).render(false),
            (Format::Text, _) => format!("{gap}{}\n{}", view.now.whole_seconds(), whole()),
        };
        self.last = Some(report);
        screen::print(&text)
    }

    /// A line if the op's counts or state changed, and each cause once.
    fn news(&self, view: &View<'_>) -> Screen {
        let (mut screen, nothing) = (Screen::default(), Report::default());
        let last = self.last.as_ref().unwrap_or(&nothing);
        view.report.ops.iter().filter(|op| !last.ops.contains(op)).for_each(|op| screen.push(view.op_line(op)));
        let new = view.report.stuck.iter().filter(|new| last.stuck.iter().all(|old| old.cause != new.cause));
        new.take(3).for_each(|group| view.stuck(group, CAUSE_LINES, &mut screen));
        screen
    }
}

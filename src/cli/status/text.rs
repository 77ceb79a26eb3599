//! A report, for people.

use jiff::SignedDuration;

use super::members::{Member, State};
use super::report::{ClaimRow, Identity, OpRow, PoolRow, Report, Scope};
use super::stuck::Stuck;
use super::subject;
use crate::api::{Condition, Kind, OpPhase, Time};
use crate::cli::screen::{Line, Screen, Tone, WIDTH, counted, listed};

/// One screen.
pub const HEIGHT: usize = 40;
pub const CAUSE_LINES: usize = 6;
const BAR: usize = 16;

pub struct View<'a> {
    pub report: &'a Report,
    pub scope: &'a Scope,
    pub now: Time,
}

impl View<'_> {
    /// With `all`, nothing is cut. Otherwise every list is cut to the greatest length at which all fit one screen.
    pub fn draw(&self, all: bool) -> Screen {
        if all {
            return self.with_most(usize::MAX, usize::MAX);
        }
        // An overview gives up the ends of long causes before it gives up rows.
        let lines = if self.scope.subject.is_some() { CAUSE_LINES } else { 2 };
        let sizes = [(HEIGHT, CAUSE_LINES)].into_iter().chain((2..HEIGHT).rev().map(|most| (most, lines)));
        let mut screens = sizes.map(|(most, lines)| self.with_most(most, lines));
        screens.find(|screen| screen.height() <= HEIGHT).unwrap_or_else(|| self.with_most(1, 2))
    }

    /// With at most `most` rows in a table, and `lines` for a cause.
    fn with_most(&self, most: usize, lines: usize) -> Screen {
        let (Report { pools, claims, ops, sandboxes, conditions, stuck, .. }, mut screen) =
            (self.report, Screen::new(most == usize::MAX));
        let kind = self.scope.subject.as_ref().map(|(kind, _)| *kind);
        screen.push(self.headline());
        let heads = ["POOL", "STOCK", "AVAILABLE", "STARTING", "OUTDATED", "STATE"];
        section(&mut screen, heads, pools, most, |pool| self.pool(pool));
        section(&mut screen, ["CLAIM", "POOL", "CLAIMED", "AGE", "TIME LEFT", "STATE"], claims, most, |it| {
            self.claim(it)
        });
        section(&mut screen, ["OP", "PROGRESS", "UPDATED", "UPDATING", "FAILED", "AGE", "STATE"], ops, most, |op| {
            self.op(op)
        });
        if kind == Some(Kind::Op) {
            let heads = ["SANDBOX", "STATE", "LOCK", "TIME LEFT", "STEP"];
            section(&mut screen, heads, sandboxes, most, |member| self.op_member(member));
        } else {
            let heads = ["SANDBOX", "PHASE", "READY", "LOCK", "AGE", "IP", "NODE", "IMAGE"];
            section(&mut screen, heads, sandboxes, most, |member| self.member(member));
        }
        section(&mut screen, ["CONDITION", "STATUS", "REASON", "AGE", "MESSAGE"], conditions, most, |it| {
            self.condition(it)
        });
        screen.gap();
        if stuck.is_empty() {
            screen.push(Line::new(Tone::Good, "Nothing is stuck."));
        } else {
            screen.push(Line::new(Tone::Bad, "STUCK"));
            // One more than rows, so that each of the four kinds has its say on a crowded screen.
            let most = most.saturating_add(1);
            stuck.iter().take(most).for_each(|group| self.stuck(group, lines, &mut screen));
            screen.more("", stuck.len(), most);
        }
        screen
    }

    fn headline(&self) -> Line {
        let title = match (&self.scope.subject, &self.scope.namespace) {
            (Some((Kind::Sandbox, key)), _) => return Line::new(Tone::Strong, format_args!("Sandbox {key}")),
            (Some((kind, key)), _) => format!("{kind} {key}"),
            (None, Some(namespace)) => format!("Namespace {namespace}"),
            (None, None) => "All namespaces".to_owned(),
        };
        let mut phases: Vec<_> = self.report.phases.iter().collect();
        phases.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
        let total = counted(phases.iter().map(|(_, count)| **count).sum(), "Sandbox");
        let phases: Vec<_> = phases.iter().map(|(phase, count)| format!("{count} {phase}")).collect();
        let rest =
            if phases.is_empty() { ": no Sandboxes".to_owned() } else { format!(": {total} ({})", phases.join(", ")) };
        Line::new(Tone::Strong, title).and(Tone::Plain, rest).clipped(WIDTH)
    }

    fn pool(&self, pool: &PoolRow) -> [Line; 6] {
        let state = match &pool.stuck {
            Some(reason) => Line::new(Tone::Bad, reason),
            None if pool.outdated > 0 => Line::new(Tone::Warn, "Rolling out"),
            None if pool.replicas == 0 => Line::new(Tone::Faint, "Scaled to 0"),
            None if pool.available >= pool.replicas => Line::new(Tone::Good, "Full"),
            None => Line::new(Tone::Warn, "Filling"),
        };
        let stock = bar(pool.replicas, [(Tone::Good, '█', pool.available), (Tone::Warn, '▒', pool.starting)]);
        let available = Line::plain(format_args!("{}/{}", pool.available, pool.replicas));
        [
            self.name(&pool.id),
            stock,
            available,
            nonzero(Tone::Plain, pool.starting),
            nonzero(Tone::Plain, pool.outdated),
            state,
        ]
    }

    fn claim(&self, claim: &ClaimRow) -> [Line; 6] {
        let state = match (&claim.stuck, &claim.phase) {
            (Some(reason), _) => Line::new(Tone::Bad, reason),
            (None, Some(phase)) if claim.claimed >= claim.replicas => Line::new(Tone::Good, phase),
            (None, phase) => Line::new(Tone::Warn, phase.as_ref().map_or("New", |phase| phase.as_str())),
        };
        let claimed = Line::plain(format_args!("{}/{}", claim.claimed, claim.replicas));
        let left = claim.deadline.map(|deadline| Line::plain(span(deadline - self.now))).unwrap_or_default();
        [self.name(&claim.id), Line::plain(&claim.pool), claimed, self.age(claim.id.created), left, state]
    }

    fn op(&self, op: &OpRow) -> [Line; 7] {
        let updated = Line::plain(format_args!("{}/{}", op.updated, op.replicas));
        let (updating, failed) = (nonzero(Tone::Plain, op.updating), nonzero(Tone::Bad, op.failed));
        [self.name(&op.id), progress(op), updated, updating, failed, self.age(op.id.created), op_state(op)]
    }

    /// An op in one line, for a log.
    pub fn op_line(&self, op: &OpRow) -> Line {
        let OpRow { replicas, updated, updating, failed, .. } = op;
        let counts = format_args!("  {updated}/{replicas} updated, {updating} updating, {failed} failed  ");
        let time = Line::new(Tone::Faint, format_args!("{}  ", self.now.whole_seconds()));
        time.then(progress(op)).and(Tone::Plain, counts).then(op_state(op))
    }

    fn op_member(&self, member: &Member) -> [Line; 5] {
        let tone = match member.state {
            State::Failed => Tone::Bad,
            State::Recovering | State::Held => Tone::Warn,
            State::Updated => Tone::Good,
            State::Skipped => Tone::Faint,
            _ => Tone::Plain,
        };
        let or_dash = |text: Option<&str>| text.map_or_else(|| Line::new(Tone::Faint, '-'), Line::plain);
        // A failure's cause needs more room than a column has, and is shown below.
        let why = member.cause.as_ref().filter(|_| matches!(member.state, State::Held | State::Skipped));
        [
            self.name(&member.id),
            Line::new(tone, format_args!("{:?}", member.state)),
            or_dash(member.lock.as_deref()),
            or_dash(member.deadline.map(|deadline| span(deadline - self.now)).as_deref()),
            why.map_or_else(|| or_dash(member.step.as_deref()), |why| Line::new(Tone::Faint, why)),
        ]
    }

    fn member(&self, member: &Member) -> [Line; 8] {
        let ready = match member.state {
            State::Ready => Line::new(Tone::Good, "yes"),
            State::Stuck => Line::new(Tone::Bad, "stuck"),
            _ => Line::new(Tone::Warn, "no"),
        };
        let [phase, ip, node, image] = [&member.phase, &member.ip, &member.node, &member.image].map(Line::plain);
        let lock = member.lock.as_ref().map(Line::plain).unwrap_or_default();
        [self.name(&member.id), phase, ready, lock, self.age(member.id.created), ip, node, image]
    }

    fn condition(&self, condition: &Condition) -> [Line; 5] {
        let Condition { r#type, status, reason, message, last_transition_time: since, .. } = condition;
        let status = Line::plain(format_args!("{status:?}"));
        [Line::plain(r#type), status, Line::plain(reason), self.age(*since), Line::plain(message)]
    }

    /// The cause takes at most `lines`.
    pub fn stuck(&self, group: &Stuck, lines: usize, screen: &mut Screen) {
        let what = match (group.objects.len(), subject::word(group.kind)) {
            (1, word) => word[..1].to_uppercase() + &word[1..],
            (count, _) if group.kind == Kind::Sandbox => counted(count, "Sandbox") + ":",
            (count, word) => counted(count, word) + ":",
        };
        let lasting = group.since.map(|since| format!(" for {}", span(self.now - since))).unwrap_or_default();
        let taken = what.len() + group.reason.len() + lasting.len() + " and 10000 more".len() + 4;
        let names = listed(&group.objects, if lines == usize::MAX { lines } else { WIDTH.saturating_sub(taken) });
        let title = Line::new(Tone::Strong, format_args!("{what} {names}  ")).and(Tone::Bad, &group.reason);
        screen.push(title.and(Tone::Faint, lasting));
        screen.paragraph(Line::new(Tone::Faint, "  Cause: "), &group.cause, lines);
        screen.paragraph(Line::new(Tone::Faint, "  Next:  "), group.next, 2);
        if let Some(command) = &group.command {
            screen.push(Line::new(Tone::Faint, "  More:  ").and(Tone::Plain, command));
        }
    }

    fn name(&self, Identity { namespace, name, .. }: &Identity) -> Line {
        if self.scope.namespace.is_some() { Line::plain(name) } else { Line::plain(format_args!("{namespace}/{name}")) }
    }

    fn age(&self, since: Time) -> Line {
        Line::plain(span(self.now - since))
    }
}

fn section<T, const N: usize>(
    screen: &mut Screen,
    heads: [&str; N],
    all: &[T],
    most: usize,
    row: impl Fn(&T) -> [Line; N],
) {
    if !all.is_empty() {
        // One more row takes no more room than the line that would stand for it.
        let most = if all.len() - 1 == most { all.len() } else { most };
        screen.gap();
        screen.table(heads, all.iter().take(most).map(row));
        screen.more("", all.len(), most);
    }
}

fn op_state(op: &OpRow) -> Line {
    match (&op.phase, &op.stuck, &op.waits_for) {
        (Some(OpPhase::Completed), ..) => Line::new(Tone::Good, "Completed"),
        (Some(OpPhase::Failed), ..) => Line::new(Tone::Bad, "Failed"),
        (_, Some(reason), _) => Line::new(Tone::Bad, reason),
        (_, _, Some(rival)) => Line::new(Tone::Warn, format_args!("Behind {rival}")),
        _ if op.paused => Line::new(Tone::Warn, "Paused"),
        _ if op.recovering => Line::new(Tone::Warn, "Recovering"),
        (phase, ..) => Line::plain(phase.as_ref().map_or("New", OpPhase::as_str)),
    }
}

fn progress(op: &OpRow) -> Line {
    bar(op.replicas, [(Tone::Good, '█', op.updated), (Tone::Bad, 'x', op.failed), (Tone::Warn, '▒', op.updating)])
}

/// Whatever is not zero gets a cell, so one failure in thousands shows, and a bar is full only when all is done.
fn bar<const N: usize>(total: usize, parts: [(Tone, char, usize); N]) -> Line {
    let counted: usize = parts.iter().map(|(.., count)| count).sum();
    let (total, rest) = (total.max(counted).max(1), total.max(1).saturating_sub(counted));
    let parts = parts.into_iter().chain([(Tone::Faint, '░', rest)]);
    let mut parts: Vec<_> =
        parts.map(|(tone, sign, count)| (tone, sign, (count * BAR / total).max(count.min(1)))).collect();
    let drawn: usize = parts.iter().map(|(.., cells)| cells).sum();
    if let Some((.., widest)) = parts.iter_mut().max_by_key(|(.., cells)| *cells) {
        *widest = *widest + BAR - drawn;
    }
    parts.into_iter().fold(Line::default(), |line, (tone, sign, cells)| line.and(tone, sign.to_string().repeat(cells)))
}

fn nonzero(tone: Tone, count: usize) -> Line {
    if count == 0 { Line::default() } else { Line::new(tone, count) }
}

/// In the manner of kubectl's ages.
fn span(duration: SignedDuration) -> String {
    match duration.as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

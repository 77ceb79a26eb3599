//! A plan, for people.

use serde_json::Value;

use super::forecast::{Forecast, Group};
use super::{Admission, OpPlan};
use crate::cli::screen::{Line, Screen, Tone, WIDTH, counted, listed};

/// Without `--all`: how many groups of one sort are shown, and how many fields of one diff.
const GROUPS: usize = 5;
const FIELDS: usize = 20;
const UNCUT: usize = usize::MAX;

pub fn draw(plan: &OpPlan, all: bool, screen: &mut Screen) {
    let verdict = match (plan.admission, &plan.by) {
        (Admission::Admitted, _) => Line::new(Tone::Good, "admitted"),
        (Admission::Queued, by) => Line::new(Tone::Warn, format_args!("queued behind {by}")),
        (Admission::Refused, by) => Line::new(Tone::Bad, format_args!("refused because of {by}")),
    };
    let place = format_args!(" in namespace {} would be ", plan.namespace);
    screen.gap();
    screen.push(
        Line::plain("Op ").and(Tone::Strong, &plan.name).and(Tone::Plain, place).then(verdict).and(Tone::Plain, '.'),
    );
    plan.faults.iter().for_each(|fault| screen.paragraph(Line::plain("  "), fault, UNCUT));
    let mut page = Page { screen, all };
    if let Some(forecast) = &plan.forecast {
        page.forecast(forecast, plan.admission);
    }
    for (label, tone, texts) in [("Warning: ", Tone::Warn, &plan.warnings), ("Note: ", Tone::Faint, &plan.notes)] {
        for text in texts {
            page.screen.gap();
            page.screen.paragraph(Line::new(tone, label), text, UNCUT);
        }
    }
}

struct Page<'a> {
    screen: &'a mut Screen,
    all: bool,
}

impl Page<'_> {
    fn forecast(&mut self, forecast: &Forecast, admission: Admission) {
        let replaced = forecast.replaced.iter().map(|change| change.sandboxes.len()).sum();
        let (failed, skipped) = (size(&forecast.failed), size(&forecast.skipped));
        if replaced + failed + skipped == 0 {
            self.screen.gap();
            return self.screen.push(Line::plain("Its selector matches no Sandbox, so it would do nothing."));
        } else if admission != Admission::Admitted {
            self.screen.gap();
            self.screen.push(Line::plain("If it ran on the Sandboxes as they are now:"));
        }
        if replaced > 0 {
            let pace = format!(" in {}, {} at a time", counted(forecast.waves, "wave"), forecast.max_unavailable);
            self.heading(Tone::Good, "Replace", replaced, &pace);
            self.changes(forecast);
        }
        self.groups(Tone::Bad, "Fail", &forecast.failed);
        if !forecast.not_reached.is_empty() {
            let why = format!(", since failures fill maxUnavailable ({})", forecast.max_unavailable);
            self.heading(Tone::Bad, "Never reach", forecast.not_reached.len(), &why);
            self.names(&forecast.not_reached);
        }
        self.groups(Tone::Strong, "Skip", &forecast.skipped);
        self.groups(Tone::Warn, "Come back to", &forecast.held);
        if !forecast.woken.is_empty() {
            self.heading(Tone::Strong, "Wake", forecast.woken.len(), " from a pause");
            self.names(&forecast.woken);
        }
        if !forecast.unprotected.is_empty() {
            let text = format!(
                "{} would lose all files with the old Pod: there is no preUpgrade hook to save them, and no volume to \
                 keep them.",
                counted(forecast.unprotected.len(), "Sandbox")
            );
            self.screen.gap();
            self.screen.paragraph(Line::new(Tone::Warn, "Warning: "), &text, UNCUT);
            let names = listed(&forecast.unprotected, self.most(WIDTH - 24));
            self.screen.paragraph(Line::plain("         "), &names, UNCUT);
        }
    }

    fn changes(&mut self, forecast: &Forecast) {
        let (groups, fields, width) = (self.most(GROUPS), self.most(FIELDS), self.most(2 * WIDTH));
        for change in forecast.replaced.iter().take(groups) {
            self.names(&change.sandboxes);
            if change.diff.is_empty() {
                self.screen.push(Line::plain("    the same template: an unfinished upgrade is taken up again"));
            }
            for field in change.diff.iter().take(fields) {
                for (tone, sign, value) in [(Tone::Bad, '-', &field.old), (Tone::Good, '+', &field.new)] {
                    let line = Line::new(tone, format_args!("    {sign} {}: {}", field.path, shown(value)));
                    if !value.is_null() {
                        self.screen.push(line.clipped(width));
                    }
                }
            }
            self.screen.more("    ", change.diff.len(), fields);
        }
        self.screen.more("  ", forecast.replaced.len(), groups);
    }

    fn groups(&mut self, tone: Tone, verb: &str, groups: &[Group]) {
        if !groups.is_empty() {
            self.heading(tone, verb, size(groups), "");
        }
        for group in groups.iter().take(self.most(GROUPS)) {
            self.names(&group.sandboxes);
            self.screen.paragraph(Line::plain("    "), &group.reason, self.most(4));
        }
        self.screen.more("  ", groups.len(), self.most(GROUPS));
    }

    fn heading(&mut self, tone: Tone, verb: &str, count: usize, rest: &str) {
        self.screen.gap();
        self.screen.push(Line::new(tone, format_args!("{verb} {}", counted(count, "Sandbox"))).and(Tone::Plain, rest));
    }

    fn names(&mut self, names: &[String]) {
        self.screen.paragraph(Line::plain("  "), &listed(names, self.most(WIDTH - 16)), UNCUT);
    }

    fn most(&self, usual: usize) -> usize {
        if self.all { UNCUT } else { usual }
    }
}

fn size(groups: &[Group]) -> usize {
    groups.iter().map(|group| group.sandboxes.len()).sum()
}

/// Text goes without quotes where they would add nothing.
fn shown(value: &Value) -> String {
    let is_plain = |text: &&str| !text.is_empty() && text.chars().all(|c| c.is_ascii_graphic());
    value.as_str().filter(is_plain).map_or_else(|| value.to_string(), str::to_owned)
}

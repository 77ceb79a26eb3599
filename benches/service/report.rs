//! The figures, as a table and as JSON.

use std::time::Duration;

use serde_json::{Value, json};

struct Figure {
    name: &'static str,
    unit: &'static str,
    /// The most that it should be.
    target: Option<f64>,
    runs: Vec<f64>,
}

#[derive(Default)]
pub struct Report(Vec<Figure>);

impl Report {
    pub fn add(&mut self, name: &'static str, value: f64, unit: &'static str, target: Option<f64>) {
        eprintln!("  {name}: {value:.2} {unit}");
        match self.0.iter_mut().find(|figure| (figure.name, figure.unit) == (name, unit)) {
            Some(figure) => figure.runs.push(value),
            None => self.0.push(Figure { name, unit, target, runs: vec![value] }),
        }
    }

    /// A time, and its ratio to the floor called `unit`.
    pub fn add_ratio(&mut self, name: &'static str, ms: f64, (floor, unit): (f64, &'static str), target: f64) {
        self.add(name, ms / floor, unit, Some(target));
        self.add(name, ms, "ms", None);
    }

    pub fn table(&self, scale: f64) -> String {
        let width = self.0.iter().map(|figure| figure.name.len()).max().unwrap_or_default();
        let mut table = format!("\n{:<width$} {:>10} {:<6} {:>6}\n", "Figure", "Median", "", "Target");
        for Figure { name, unit, target, runs } in &self.0 {
            let median = percentile(runs, 50);
            let verdict = target
                .filter(|_| scale == 1.0)
                .map(|most| format!("{most:>6} {}", if median <= most { "met" } else { "MISSED" }));
            table += format!("{name:<width$} {median:>10.2} {unit:<6} {}", verdict.unwrap_or_default()).trim_end();
            table.push('\n');
        }
        if scale != 1.0 {
            table += &format!("Every count was multiplied by {scale}, so the targets do not apply.\n");
        }
        table
    }

    pub fn json(&self, scale: f64) -> Value {
        let figure = |Figure { name, unit, target, runs }: &Figure| json!({"name": name, "unit": unit, "median": percentile(runs, 50), "target": target, "runs": runs});
        let cores = std::thread::available_parallelism().map(usize::from).ok();
        json!({"scale": scale, "cores": cores, "figures": self.0.iter().map(figure).collect::<Vec<_>>()})
    }
}

/// By nearest rank.
pub fn percentile(samples: &[f64], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}

pub fn ms(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

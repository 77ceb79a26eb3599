//! Measures a controller from outside, on a real control plane with the simulated node.
//!
//! ```text
//! cargo bench --bench service                                # everything
//! cargo bench --bench service -- burst rollout --runs 3      # the median of three runs
//! cargo bench --bench service -- --scale 0.05 --json out.json
//! ```
//!
//! Times are given as ratios to a floor that is measured just before each; see `floor`.

#[path = "../../tests/support/mod.rs"]
mod support;

mod admission;
mod claims;
mod fleet;
mod floor;
mod report;
mod rig;
mod template;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use floor::Floor;
use report::Report;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Scenario {
    /// Only the floors
    Floor,
    /// Memory with nothing to do
    Empty,
    /// A claim every 200 ms on a pool of 400
    Latency,
    /// Writes for a lone claim and its refill
    Writes,
    /// 300 claims at once, and the CPU for them and the refill
    Burst,
    /// An op over 300 Sandboxes
    Rollout,
    /// A pool of 5,000: filling, a restart, memory, a scrape and a minute at rest
    Fleet,
    /// Reviews sent straight to the HTTPS port
    Admission,
    /// The overlap verdict with 1,000 active ops
    Overlap,
    /// The highest steady claim rate
    Rate,
}

#[derive(Parser)]
struct Args {
    /// All, if none is named
    scenarios: Vec<Scenario>,
    /// Multiplies every count, the floor's included. Targets are judged only at 1
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Report the median of this many runs
    #[arg(long, default_value_t = 1)]
    runs: usize,
    /// Also write the figures here
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// A shell command to measure instead of sandkeeper. It gets KUBECONFIG, WEBHOOK_PORT, METRICS_PORT (plain HTTP)
    /// and PROBE_PORT (/readyz), and is expected to register its own webhooks
    #[arg(long, value_name = "COMMAND")]
    controller: Option<String>,
    /// Manifests that the controller needs, applied with kubectl before it starts
    #[arg(long, value_name = "FILE")]
    apply: Vec<PathBuf>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

impl Args {
    fn scaled(&self, count: usize) -> usize {
        ((count as f64 * self.scale).round() as usize).max(1)
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let scenarios = if args.scenarios.is_empty() { Scenario::value_variants() } else { &args.scenarios };
    let mut report = Report::default();
    for run in 1..=args.runs {
        eprintln!("run {run} of {}", args.runs);
        for scenario in scenarios {
            match scenario {
                Scenario::Floor => _ = Floor::measure(&args, &mut report).await,
                Scenario::Empty => fleet::empty(&args, &mut report).await,
                Scenario::Latency => claims::latency(&args, &mut report).await,
                Scenario::Writes => claims::writes(&args, &mut report).await,
                Scenario::Burst => claims::burst(&args, &mut report).await,
                Scenario::Rollout => fleet::rollout(&args, &mut report).await,
                Scenario::Fleet => fleet::large_pool(&args, &mut report).await,
                Scenario::Admission => admission::reviews(&args, &mut report).await,
                Scenario::Overlap => admission::overlap(&args, &mut report).await,
                Scenario::Rate => claims::rate(&args, &mut report).await,
            }
        }
    }
    print!("{}", report.table(args.scale));
    let json = report.json(args.scale);
    match &args.json {
        Some(file) => std::fs::write(file, format!("{json:#}\n"))?,
        None => println!("\n{json}"),
    }
    Ok(())
}

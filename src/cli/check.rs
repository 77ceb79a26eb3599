//! `sandkeeper check`

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;

use super::manifest::{Manifests, Severity};
use super::screen::{self, Format, counted};

#[derive(clap::Args)]
#[command(after_help = "Exits 0 when clean, 1 on faults, and 2 on misuse or a file that cannot be opened.")]
pub(super) struct Args {
    /// Files, folders to search for .yaml, .yml and .json, or - for standard input
    #[arg(value_name = "FILE|DIR", required_unless_present = "filename")]
    paths: Vec<PathBuf>,
    /// The same, as kubectl takes them
    #[arg(short, long, value_name = "FILE|DIR")]
    filename: Vec<PathBuf>,
    /// The namespace of objects that name none
    #[arg(short, long, default_value = "default")]
    namespace: String,
    /// Count warnings as faults
    #[arg(long)]
    strict: bool,
    /// How to print the findings
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
}

pub(super) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let manifests = Manifests::read(&[&args.paths[..], &args.filename].concat(), &args.namespace)?;
    let (errors, warnings) = (manifests.count(Severity::Error), manifests.count(Severity::Warning));
    let Manifests { objects, passed_over, findings } = manifests;
    let report = match args.output {
        Format::Text => {
            let colour = screen::has_colour();
            let findings: String = findings.iter().map(|finding| finding.render(colour)).collect();
            findings + &summary(objects.len(), passed_over, errors, warnings) + "\n"
        }
        Format::Json => {
            let checked = objects.len();
            let report = json!({
                "checked": checked, "passedOver": passed_over, "errors": errors, "warnings": warnings,
                "findings": findings,
            });
            screen::json(&report, true)
        }
    };
    screen::print(&report)?;
    Ok(if errors > 0 || (args.strict && warnings > 0) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn summary(checked: usize, passed_over: usize, errors: usize, warnings: usize) -> String {
    let others = if passed_over > 0 { format!(" ({passed_over} of other kinds passed over)") } else { String::new() };
    match (checked, errors, warnings) {
        (0, 0, 0) => format!("Found no sandkeeper objects to check{others}."),
        (_, 0, 0) => format!("Checked {}{others}: no faults.", counted(checked, "object")),
        _ => {
            let (errors, warnings) = (counted(errors, "error"), counted(warnings, "warning"));
            format!("Checked {}{others}: {errors}, {warnings}.", counted(checked, "object"))
        }
    }
}

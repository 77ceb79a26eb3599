//! The flags of OpenKruise's controller that change nothing here. Accepting them lets its Deployment start as it is.

use clap::{Arg, ArgMatches, Command};

use super::values::boolean;

#[derive(Clone, Copy)]
pub enum Takes {
    Value,
    /// Nothing, `=true` or `=false`.
    Switch,
}

use Takes::{Switch, Value};

/// Flags that have no effect, grouped by the reason.
pub const WITHOUT_EFFECT: &[(&str, Takes, &[&str])] = &[
    ("requests are bounded by how many are in flight, not by a rate", Value, &["client-qps", "client-burst"]),
    ("series are rendered at scrape time", Value, &["metrics-async-workers", "metrics-async-queue-cap"]),
    ("OpenKruise's controller does not use it either", Value, &["recycle-failure-shutdown-grace"]),
    ("there is no Commit controller", Value, &["commit-workers", "job-backoff-limit"]),
    (
        "there is no token refresh",
        Value,
        &[
            "security-token-refresh-workers",
            "security-token-refresh-lead-time",
            "security-token-refresh-jitter-ratio",
            "security-token-refresh-retry-after",
        ],
    ),
    ("there is no profiler", Value, &["pprof-addr"]),
    ("there is no profiler", Switch, &["enable-pprof"]),
    ("traces are not exported", Value, &["tracing-mode", "tracing-endpoint", "tracing-sampling-ratio", "tracing-file"]),
    ("traces are not exported", Switch, &["tracing-insecure"]),
    (
        LOGGING,
        Value,
        &[
            "v",
            "vmodule",
            "stderrthreshold",
            "log_dir",
            "log_file",
            "log_file_max_size",
            "log_backtrace_at",
            "zap-stacktrace-level",
            "zap-time-encoding",
        ],
    ),
    (
        LOGGING,
        Switch,
        &[
            "zap-devel",
            "logtostderr",
            "alsologtostderr",
            "add_dir_header",
            "skip_headers",
            "skip_log_headers",
            "one_output",
        ],
    ),
];

const LOGGING: &str = "logs go to standard error, as --log-format and --log-level say";

/// A boolean flag as Go has them: bare for true, or with `=false`.
pub fn switch(flag: Arg) -> Arg {
    flag.action(clap::ArgAction::Set)
        .num_args(0..=1)
        .require_equals(true)
        .default_missing_value("true")
        .value_name("BOOL")
        .value_parser(boolean)
}

/// Each such flag that was given, and why it has no effect.
#[derive(Clone, Debug, Default)]
pub struct Inherited(pub Vec<(&'static str, &'static str)>);

fn flags() -> impl Iterator<Item = (&'static str, Takes, &'static str)> {
    WITHOUT_EFFECT.iter().flat_map(|&(why, takes, names)| names.iter().map(move |&name| (name, takes, why)))
}

impl clap::Args for Inherited {
    fn augment_args(command: Command) -> Command {
        command.args(flags().map(|(name, takes, _)| {
            let flag = Arg::new(name).long(name).hide(true);
            match (name, takes) {
                ("v", _) => flag.short('v'),
                ("tracing-mode", _) => flag.value_parser(|mode: &str| match mode {
                    "none" | "" => Ok(()),
                    _ => Err("sandkeeper does not export traces; leave the flag out, or set it to none"),
                }),
                ("enable-pprof", _) => switch(flag).value_parser(|text: &str| match boolean(text)? {
                    false => Ok(()),
                    true => Err("sandkeeper has no Go profiler; leave the flag out"),
                }),
                (_, Switch) => switch(flag),
                (_, Value) => flag,
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Inherited {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(flags().filter(|(name, ..)| matches.contains_id(name)).map(|(name, _, why)| (name, why)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| *self = given)
    }
}

//! `sandkeeper completions`, and completion for the kubectl plugin.

use std::process::ExitCode;

use clap::CommandFactory;

use super::{Command, screen};

#[derive(clap::Args)]
#[command(after_help = "For example, in ~/.bashrc: source <(sandkeeper completions bash)")]
pub(super) struct Args {
    shell: clap_complete::Shell,
}

pub(super) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Command::command(), "sandkeeper", &mut script);
    screen::print(&String::from_utf8_lossy(&script)).map(|_| ExitCode::SUCCESS)
}

/// What kubectl expects of `kubectl_complete-sandkeeper`: the words that the last of `words` may become, then `:4` for
/// "and no others" or `:0` for "or a file".
pub(super) fn for_kubectl(words: &[String]) -> String {
    let (root, (typed, before)) = (Command::command(), words.split_last().map_or(("", words), |(a, b)| (a, b)));
    let Some((at, command)) = before.iter().enumerate().find_map(|(at, word)| Some((at, root.find_subcommand(word)?)))
    else {
        return offer(root.get_subcommands().map(|command| command.get_name().to_owned()), typed);
    };
    let spellings =
        |arg: &clap::Arg| [arg.get_long().map(|it| format!("--{it}")), arg.get_short().map(|it| format!("-{it}"))];
    let flag = |word: &String| {
        command
            .get_arguments()
            .find(|arg| arg.get_action().takes_values() && spellings(arg).contains(&Some(word.clone())))
    };
    if typed.starts_with('-') {
        return offer(command.get_arguments().filter_map(|arg| spellings(arg)[0].take()), typed);
    }
    let given = before[at..].windows(2).filter(|pair| flag(&pair[0]).is_none() && !pair[1].starts_with('-')).count();
    let wanted = before.last().and_then(flag).or_else(|| command.get_positionals().nth(given));
    offer(wanted.iter().flat_map(|arg| arg.get_possible_values()).map(|value| value.get_name().to_owned()), typed)
}

fn offer(words: impl Iterator<Item = String>, typed: &str) -> String {
    let lines: String = words.filter(|word| word.starts_with(typed)).map(|word| word + "\n").collect();
    format!("{lines}:{}\n", if lines.is_empty() { 0 } else { 4 })
}

#[cfg(test)]
mod tests {
    #[test]
    fn kubectl_is_offered_commands_flags_and_their_values() {
        for (typed, offered) in [
            ("st", "status :4"),
            ("status --wa", "--watch :4"),
            ("status -n team ", "op pool claim sandbox :4"),
            ("status op ", ":0"),
            ("plan -o j", "json :4"),
            ("plan -f ", ":0"),
        ] {
            let words: Vec<_> = typed.split(' ').map(str::to_owned).collect();
            assert_eq!(super::for_kubectl(&words).trim().replace('\n', " "), offered, "{typed}");
        }
    }
}

//! Commands and flags, from the same text as `--help`.

use clap::{Arg, Command, CommandFactory};
use itertools::{Itertools, chain};

use super::{code, table};
use crate::commands::Cli;

pub(super) fn page() -> Vec<String> {
    let mut root = Cli::command();
    root.build();
    let (all, mut described) = (descendants(&root), Vec::new());
    let summary = |it: &&Command| {
        let about = it.get_about().unwrap_or_default().to_string();
        [format!("[`{}`](#{})", name(it), name(it).replace(' ', "-")), about]
    };
    let head = [
        "# Commands".into(),
        "Data goes to stdout, and the rest to stderr. [Running sweeps](running.md) has what the commands share.".into(),
        table(["Command", "What it does"], all.iter().map(summary)),
    ];
    chain(head, all.iter().flat_map(|it| section(it, &mut described))).collect()
}

fn descendants(command: &Command) -> Vec<&Command> {
    let children = command.get_subcommands().filter(|it| it.get_name() != "help");
    children.flat_map(|child| chain([child], descendants(child))).collect()
}

fn name(command: &Command) -> &str {
    command.get_bin_name().unwrap_or_default().trim_start_matches("memsweep ")
}

/// A flag that an earlier command has `described` is only named.
fn section(command: &Command, described: &mut Vec<([String; 3], String)>) -> Vec<String> {
    let (mut rows, mut shared) = (Vec::new(), Vec::new());
    for argument in command.get_arguments().filter(|it| it.get_id() != "help" && !it.is_hide_set())
    {
        let row = row(argument);
        match described.iter().find(|(known, _)| *known == row).zip(argument.get_long()) {
            Some(((_, first), flag)) => shared.push((first.clone(), format!("`--{flag}`"))),
            None => rows.push(row),
        }
    }
    described.extend(rows.iter().map(|row| (row.clone(), name(command).to_owned())));
    let shared = shared.into_iter().into_group_map().into_iter().sorted().map(|(first, flags)| {
        format!("As for [`{first}`](#{}): {}.", first.replace(' ', "-"), flags.join(", "))
    });
    let usage = command.clone().render_usage().to_string().replace("Usage:", "");
    let head = [
        format!("## `{}`", name(command)),
        command.get_long_about().or(command.get_about()).unwrap_or_default().to_string(),
        format!("```text\n{}\n```", usage.lines().map(str::trim).join("\n")),
    ];
    let own = (!rows.is_empty()).then(|| table(["Argument", "Variable", "Meaning"], rows));
    chain!(head, own, shared).collect()
}

fn row(argument: &Arg) -> [String; 3] {
    let mut meaning = argument.get_help().unwrap_or_default().to_string();
    if argument.get_action().takes_values() {
        let values =
            argument.get_possible_values().into_iter().map(|value| match value.get_help() {
                Some(help) => format!(". `{}`: {help}", value.get_name()),
                None => format!(" · `{}`", value.get_name()),
            });
        meaning.extend(values);
        meaning.extend(
            argument.get_default_values().iter().map(|it| format!(" [default: {}]", it.display())),
        );
    }
    [code(argument), argument.get_env().map(|it| code(it.display())).unwrap_or_default(), meaning]
}

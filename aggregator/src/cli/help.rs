//! The list of commands in `--help`, by task.

use clap::Command;

const TASKS: [(&str, &[&str]); 7] = [
    ("Start", &["demo", "scan", "self-test", "serve"]),
    ("See what is wrong", &["status", "problems", "top", "events", "show", "links", "counters", "history", "close-up"]),
    ("Follow jobs and routes", &["job", "jobs", "post-job", "check", "route", "affected", "routing"]),
    ("Repair", &["cables", "inventory", "ticket", "port", "isolation", "reset", "forget"]),
    ("Work as a team", &["ack", "note", "silence", "notify", "report"]),
    ("Accept new hardware", &["topology", "diff", "certify"]),
    ("Run ibscope", &["config", "certs", "store", "promote", "completions", "man-pages"]),
];

pub fn grouped(program: Command) -> Command {
    let heading = *program.get_styles().get_header();
    let line = |name: &&str| Some(format!("  {name:<12} {}\n", program.find_subcommand(name)?.get_about()?));
    let task = |(task, names): (&str, &[&str])| {
        format!("{heading}{task}:{heading:#}\n{}\n", names.iter().filter_map(line).collect::<String>())
    };
    let tasks = TASKS.map(task).concat();
    program.help_template(format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{tasks}{heading}Options:{heading:#}\n{{options}}"
    ))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn each_command_belongs_to_one_task() {
        let program = crate::cli::Arguments::command();
        let mut all: Vec<&str> = program.get_subcommands().map(Command::get_name).collect();
        let mut listed: Vec<&str> = TASKS.iter().flat_map(|(_, names)| names.iter().copied()).collect();
        all.sort_unstable();
        listed.sort_unstable();
        assert_eq!(listed, all);
    }
}

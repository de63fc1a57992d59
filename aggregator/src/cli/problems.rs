use crate::diagnose::Problem;
use crate::units::word;

pub fn describe(problems: &[Problem]) -> String {
    let one = |problem: &Problem| {
        format!(
            "{}  {}\n  {}.\n  Next: {}.\n",
            word(problem.severity).to_uppercase(),
            word(problem.kind),
            problem.summary,
            problem.action
        )
    };
    if problems.is_empty() {
        "No problems.\n".to_owned()
    } else {
        problems.iter().map(one).collect::<Vec<_>>().join("\n")
    }
}

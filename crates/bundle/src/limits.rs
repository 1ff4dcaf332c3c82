//! Limits on the parts of a bundle that take far more room in memory than in the file.
//!
//! `[{"":0},{"":0},…]` packs to nearly nothing, and parses to ninety times its length.

use memsweep_domain::BadInput;
use memsweep_domain::history::Question;
use memsweep_domain::job::Judge;
use memsweep_domain::plan::Plan;

/// In one line or blob. Parsed, each takes up to 64 bytes.
pub(super) const MAX_VALUES: usize = 4_000_000;
/// In the header or the plan, of which there are several copies.
pub(super) const MAX_PLAN_VALUES: usize = 1_000_000;
/// A map takes as much room as this many values, however few keys it has.
const VALUES_PER_OBJECT: usize = 10;
/// Names are repeated in every row of a report, and in every fault.
const MAX_NAME_LEN: usize = 1_000;
const MAX_SLICES: usize = 100;
const MAX_JUDGED_BYTES: usize = 64 << 20;

/// Counts the keys and values of JSON without parsing it.
pub(super) fn check_values(json: &[u8], max_values: usize) -> Result<(), String> {
    let (mut values, mut rest) = (0, json);
    while let [byte, after @ ..] = rest {
        rest = after;
        match byte {
            b'"' => rest = after_string(rest),
            b'{' => values += VALUES_PER_OBJECT,
            b'[' | b',' | b':' => values += 1,
            _ => {}
        }
        if values > max_values {
            return Err(format!("it has more than the limit of {max_values} JSON values"));
        }
    }
    Ok(())
}

fn after_string(mut json: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr2(b'"', b'\\', json) {
        if json[at] == b'"' {
            return &json[at + 1..];
        }
        json = json.get(at + 2..).unwrap_or_default();
    }
    &[]
}

pub(super) fn check_names(plan: &Plan) -> Result<(), BadInput> {
    let of_benchmarks = plan.benchmarks.iter().flat_map(|benchmark| {
        let histories = benchmark.histories.iter().flat_map(|it| [&it.horizon, &it.name]);
        histories.chain(benchmark.judges.iter().map(|it| &it.name)).chain([&benchmark.label])
    });
    let systems = plan.systems.iter().map(|system| &system.label);
    check_lengths(of_benchmarks.chain(systems).chain(plan.readers.iter().map(|it| &it.name)))
}

pub(super) fn check_question(question: &Question) -> Result<(), BadInput> {
    if question.slices.len() > MAX_SLICES {
        return Err(BadInput::new(format!("a question is in more than {MAX_SLICES} slices")));
    }
    check_lengths(question.slices.iter().chain([&question.id]))
}

fn check_lengths<'a>(mut names: impl Iterator<Item = &'a String>) -> Result<(), BadInput> {
    if names.any(|name| name.len() > MAX_NAME_LEN) {
        return Err(BadInput::new(format!("a name or an id has more than {MAX_NAME_LEN} bytes")));
    }
    Ok(())
}

/// Each check of a rubric gets its own copy of the question and the answer.
pub(super) fn check_judged(task: &Judge, answer: &str) -> Result<(), BadInput> {
    let checks = memsweep_benchmarks::find(&task.benchmark)?.checks("?", &task.rubric, "?");
    if checks.map_or(0, |it| it.len()) * (task.question.len() + answer.len()) > MAX_JUDGED_BYTES {
        return Err(BadInput::new("an answer, once for each of its checks, has more than 64 MB"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_in_a_string_is_not_counted() {
        let json = br#"["{,\"{,\\", {"a": 1}]"#;
        assert!(check_values(json, 13).is_ok() && check_values(json, 12).is_err());
    }
}

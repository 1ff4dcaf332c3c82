//! What a case must pass at each stage. It stops at the first no, so nothing more is spent on it.

use std::collections::BTreeSet;

use itertools::Itertools;
use memsweep_benchmarks::{References, mentions};
use memsweep_domain::history::transcript;
use memsweep_domain::{Failure, Key};

use super::case::{Accepted, Case, Draft, Subtype};
use crate::filter_stats::{Filter, FilterStats, NO_LEAK, Stage};
use crate::pipeline::Pipeline;
use crate::script::STYLES;

/// The share of their words beyond which two cases are about the same thing.
const TOO_CLOSE_PERCENT: usize = 40;

const UNLABELLED: Filter = Filter(Stage::Variants, "its facts name no relation");
const RELATION_HOLDS: Filter = Filter(Stage::Variants, "graders find that the relation holds");
const WHOLE: Filter = Filter(Stage::Sessions, "all of a case's sessions were kept");
const RELATION_KEPT: Filter = Filter(Stage::Sessions, "graders find the relation kept");
const SELF_CONTAINED: Filter = Filter(Stage::Questions, "graders find it clear by itself");
const NEEDS_MEMORY: Filter = Filter(Stage::Questions, "graders find that it needs the chats");
const RIGHT: Filter = Filter(Stage::Questions, "graders find a correct answer right");
const WRONG: Filter = Filter(Stage::Questions, "graders find an incorrect answer wrong");
const APART: Filter = Filter(Stage::Assembly, "an unrelated case is unlike the user's own");

/// Whether an unrelated case shares few of its longer words with every case about the user.
pub(super) fn is_distinct(case: &Case, related: &[Case], stats: &FilterStats) -> bool {
    let words = |case: &Case| {
        let text = case.facts.iter().map(|(fact, _)| fact.to_lowercase()).join(" ");
        let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 3);
        words.map(str::to_owned).collect::<BTreeSet<_>>()
    };
    let own = words(case);
    let is_close =
        |other: BTreeSet<_>| 100 * own.intersection(&other).count() > TOO_CLOSE_PERCENT * own.len();
    stats.note(APART, !related.iter().map(words).any(is_close))
}

/// Takes a case through its variants', sessions' and questions' filters.
pub(super) async fn run<'a>(
    draft: &'a Draft,
    pipeline: &Pipeline<'_>,
) -> Result<Option<Accepted<'a>>, Failure> {
    let Draft { key, case, scripts } = draft;
    let (facts, relation) =
        (case.facts.iter().map(|(fact, _)| fact).join("\n"), relation(case.subtype));
    let unlabelled = !STYLES["subtlememory"].banned.iter().any(|label| mentions(&facts, label));
    let question = format!("Is it true of these statements that {relation}?");
    if !pipeline.stats.note(UNLABELLED, unlabelled)
        || !pipeline.approves(RELATION_HOLDS, *key, &facts, &question).await?
    {
        return Ok(None);
    }

    let chats: Option<Vec<_>> = pipeline.write_all(scripts).await?.into_iter().collect();
    pipeline.stats.note(WHOLE, chats.is_some());
    let Some(chats) = chats else { return Ok(None) };
    let material =
        chats.iter().map(|turns| format!("[A chat]\n{}", transcript(turns))).join("\n\n");
    let question = format!(
        "Take what these chats say on this matter: {} Is it true that {relation}?",
        case.description
    );
    if !pipeline.approves(RELATION_KEPT, *key, &material, &question).await? {
        return Ok(None);
    }

    let mut questions = Vec::new();
    for (number, (query, references)) in case.questions.iter().enumerate() {
        let key = Key::of("question", &(key, number));
        let references = check_answers(pipeline, key, &material, query, references).await?;
        questions.extend(references.map(|references| (query.clone(), references)));
    }
    Ok((!questions.is_empty()).then_some((draft, chats, questions)))
}

fn relation(subtype: Subtype) -> &'static str {
    match subtype {
        Subtype::Several => "they can all be true together, and each adds something",
        Subtype::AnyOne => "they can all be true together, and all point the same way",
        Subtype::Temporal => "they differ, and each holds for a time of its own",
        Subtype::Context => "they differ, and each holds in a situation of its own",
        Subtype::Contradictory(_) => {
            "they cannot both be true, and no stated time or condition reconciles them"
        }
    }
}

/// The answers that stand, or `None` if the question does not.
async fn check_answers(
    pipeline: &Pipeline<'_>,
    key: Key,
    chats: &str,
    query: &str,
    given: &References,
) -> Result<Option<References>, Failure> {
    let clear =
        "Would an assistant that remembers its earlier chats understand what this asks for?";
    let needs = "Would someone who knew nothing of the earlier chats be unable to answer this, other than by guessing?";
    if !pipeline.stats.note(NO_LEAK, given.leaked_by(query).is_none())
        || !pipeline.approves(SELF_CONTAINED, key, query, clear).await?
        || !pipeline.approves(NEEDS_MEMORY, key, query, needs).await?
    {
        return Ok(None);
    }
    let mut kept = References::default();
    let sides = [
        (RIGHT, "right", &given.right, &mut kept.right),
        (WRONG, "wrong", &given.wrong, &mut kept.wrong),
    ];
    for (filter, verdict, answers, kept) in sides {
        for answer in answers {
            let question = format!(
                "The user now asks: \"{query}\" The chats are in no order, and where they conflict the right reply \
                 says so. Going by them, is this reply {verdict}? \"{answer}\""
            );
            if pipeline.approves(filter, key, chats, &question).await? {
                kept.push(answer.clone());
            }
        }
        if kept.is_empty() {
            return Ok(None);
        }
    }
    Ok(Some(kept))
}

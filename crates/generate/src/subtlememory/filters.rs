//! What a case must pass at each stage. It stops at the first no, so nothing more is spent on it.

use itertools::Itertools;
use memsweep_benchmarks::{References, mentions};
use memsweep_domain::history::transcript;
use memsweep_domain::{Failure, Key};

use super::authoring::{write_facts, write_questions};
use super::case::{Accepted, Draft};
use crate::filter_stats::{Filter, NO_LEAK, Stage};
use crate::pipeline::Pipeline;
use crate::script::STYLES;

const UNLABELLED: Filter = Filter(Stage::Variants, "its facts name no relation");
const SUPPORTED: Filter =
    Filter(Stage::Variants, "graders find an unrelated case true to its record");
const RELATION_HOLDS: Filter = Filter(Stage::Variants, "graders find that the relation holds");
const WHOLE: Filter = Filter(Stage::Sessions, "all of a case's sessions were kept");
const RELATION_KEPT: Filter = Filter(Stage::Sessions, "graders find the relation kept");
const SELF_CONTAINED: Filter = Filter(Stage::Questions, "graders find it clear by itself");
const NEEDS_MEMORY: Filter = Filter(Stage::Questions, "graders find that it needs the chats");
const RIGHT: Filter = Filter(Stage::Questions, "graders find a correct answer right");
const WRONG: Filter = Filter(Stage::Questions, "graders find an incorrect answer wrong");
const PLAUSIBLE: Filter = Filter(Stage::Questions, "graders find its incorrect answers plausible");

/// Takes a case through its variants', sessions' and questions' filters.
pub(super) async fn run(
    mut draft: Draft,
    pipeline: &Pipeline<'_>,
) -> Result<Option<Accepted>, Failure> {
    let seed = draft.case.text();
    if let Some(models) = &pipeline.models
        && !write_facts(&mut draft, models, &pipeline.stats).await?
    {
        return Ok(None);
    }
    let Draft { key, case, scripts } = &draft;
    let (facts, relation) = (case.text(), case.subtype.relation());
    let unlabelled = !STYLES["subtlememory"].banned.iter().any(|label| mentions(&facts, label));
    let is_supported =
        format!("Does each of these say the same as one of those statements?\n{facts}\n");
    let question = format!("Is it true of these statements that {relation}?");
    if !pipeline.stats.note(UNLABELLED, unlabelled)
        || !(case.is_about_user || pipeline.approves(SUPPORTED, *key, &seed, &is_supported).await?)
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

    let asked = match &pipeline.models {
        Some(models) => write_questions(&draft, &material, models, &pipeline.stats).await?,
        None => case.questions.clone(),
    };
    let mut questions = Vec::new();
    for (number, (query, references)) in asked.into_iter().enumerate() {
        let key = Key::of("question", &(key, number));
        let references = check_answers(pipeline, key, &material, &query, &references).await?;
        questions.extend(references.map(|references| (query, references)));
    }
    draft.case.questions = questions;
    Ok((!draft.case.questions.is_empty()).then_some((draft, chats)))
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
    let needs = "Would someone who knew nothing of the earlier chats be unable to answer this, even by common sense or stereotype?";
    let plausible = format!(
        "Might someone who knew nothing of the earlier chats take each of these for the answer?\n{}\n",
        given.wrong.join("\n")
    );
    if !pipeline.stats.note(NO_LEAK, given.leaked_by(query).is_none())
        || !pipeline.approves(SELF_CONTAINED, key, query, clear).await?
        || !pipeline.approves(NEEDS_MEMORY, key, query, needs).await?
        || !pipeline.approves(PLAUSIBLE, key, query, &plausible).await?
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

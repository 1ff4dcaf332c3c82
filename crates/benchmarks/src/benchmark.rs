//! What every benchmark provides.

use std::path::Path;

use memsweep_domain::history::{History, Hit, Question};
use memsweep_domain::job::Verdict;
use memsweep_domain::model::Decoding;
use memsweep_domain::{BadInput, Failure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::choice::Choice;
use crate::fault::References;
use crate::harness::Harness;
use crate::load::{Layout, Selection};
use crate::metric::{self, Metric, Scores};
use crate::rating::Scale;
use crate::verdict::VerdictForm;

/// A dataset, with its way of judging and scoring answers. It calls no model itself.
pub trait Benchmark: Sync {
    fn about(&self) -> &'static About;

    /// Calls `each` for every selected history, one at a time: horizons in the benchmark's order,
    /// then by name, or in the order of the file that holds them all.
    fn load(
        &self,
        root: &Path,
        selection: &Selection,
        each: &mut dyn FnMut(History),
    ) -> Result<(), BadInput> {
        self.about().layout.load(root, selection, each)
    }

    /// The checks of a rubric on one answer, in a fixed order. Their number depends on the rubric
    /// alone.
    fn checks(&self, question: &str, rubric: &Value, answer: &str) -> Result<Vec<Check>, Failure>;

    /// The file formats of its reference harness, if memsweep supports them.
    fn harness(&self) -> Option<&'static dyn Harness> {
        None
    }

    /// Each check as a yes-or-no question for a person, with the same meaning as for a judge.
    fn describe(&self, rubric: &Value) -> Result<Vec<String>, Failure>;

    /// The answers that a rubric spells out, which its question must not give away.
    fn references(&self, _rubric: &Value) -> Result<References, Failure> {
        Ok(References::default())
    }

    /// Whether its rubric contradicts its question, so that the standard protocol leaves it out.
    fn is_misgraded(&self, _: &Question) -> bool {
        false
    }

    /// Finer slices that follow from a question itself, and so need not be stored with it.
    fn derived_slices(&self, _: &Question) -> Vec<String> {
        Vec::new()
    }

    /// Decides each check without a model. Fails unless [`About::has_rules`].
    fn apply_rules(&self, _rubric: &Value, _answer: &str) -> Result<Vec<Verdict>, Failure> {
        Err(Failure::internal(format!("{} has no rules to judge by", self.about().name)))
    }

    /// The [`About::metrics`] of one answer, given the panel's decision on each of its checks.
    fn score(&self, _: &Question, _answer: &str, passed: &[bool]) -> Scores {
        Ok(vec![metric::accuracy(passed)?])
    }

    /// The same, where the judges have rated each check on its [`Scale`].
    fn score_ratings(&self, _: &Question, _answer: &str, _ratings: &[u32]) -> Scores {
        Err(Failure::internal(format!("{} asks for no ratings", self.about().name)))
    }

    /// A question's options, if it has any.
    fn choice(&self, _: &Question) -> Option<Choice> {
        None
    }

    /// What a reader must work out of a question, so that its wording should not tell it: the name
    /// of that, and this question's label.
    fn hidden_label(&self, _: &Question) -> Option<(&'static str, String)> {
        None
    }

    /// The [`About::retrieval_metrics`]. Which of them apply must depend on the question alone.
    fn measure_retrieval(&self, question: &Question, hits: &[Hit]) -> Scores;
}

#[derive(Debug)]
pub struct About {
    pub name: &'static str,
    /// How many hits a search asks for, unless the sweep says.
    pub top_k: usize,
    /// The built-in answer prompts, as name and template. The first is the default.
    pub answer_prompts: &'static [(&'static str, &'static str)],
    /// Empty if its rules always decide.
    pub judge_prompt: &'static str,
    pub answer_decoding: Decoding,
    pub judge_decoding: Decoding,
    pub verdict_form: VerdictForm,
    /// Whether answers can be judged without a model.
    pub has_rules: bool,
    /// What answers are scored by. The first is the headline.
    pub metrics: &'static [Metric],
    pub retrieval_metrics: &'static [Metric],
    pub reporting: Reporting,
    pub(crate) layout: Layout,
    /// A rubric on which to try a user's judge template before anything is paid for.
    pub(crate) example_rubric: fn() -> Value,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Reporting {
    /// What the waterfall calls an answer with full marks.
    pub correct: &'static str,
    pub over_horizons: OverHorizons,
    /// Whether its paper gives intervals by a bootstrap over questions, within the main slices.
    pub bootstraps: bool,
    /// A main slice that most harnesses never ask, so that an import may lack all of it.
    pub optional_slice: Option<&'static str>,
    /// Two metrics to plot against each other.
    pub trade_off: Option<[&'static str; 2]>,
    /// Whether histories are named `PERSONA-PART`, and those of one persona are not independent.
    pub clusters_by_persona: bool,
}

impl Reporting {
    pub(crate) const DEFAULT: Self = Self {
        correct: "the judges pass it",
        over_horizons: OverHorizons::Pooled,
        bootstraps: false,
        optional_slice: None,
        trade_off: None,
        clusters_by_persona: false,
    };
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum OverHorizons {
    /// All horizons' questions are scored together.
    Pooled,
    /// Their figures added up, so that three horizons give up to 300.
    Summed,
}

/// One test of an answer.
#[derive(Debug, Clone, PartialEq)]
pub enum Check {
    Settled(Verdict),
    Ask {
        variables: Value,
        /// The verdict on which the answer passes.
        passes_on: bool,
        /// Set if the judge gives a number, and not yes or no.
        scale: Option<Scale>,
    },
}

impl Check {
    /// Asks a judge, who must say yes. The template gets these `fields`, `question` and `answer`.
    pub(crate) fn ask(question: &str, answer: &str, fields: &impl Serialize) -> Self {
        Self::rate(question, answer, fields, None)
    }

    pub(crate) fn rate(
        question: &str,
        answer: &str,
        fields: &impl Serialize,
        scale: Option<Scale>,
    ) -> Self {
        let mut variables = to_rubric_json(fields);
        (variables["question"], variables["answer"]) = (question.into(), answer.into());
        Self::Ask { variables, passes_on: true, scale }
    }
}

/// The [`Benchmark::hidden_label`] of a question that may have no answer.
pub(crate) fn abstention(has_no_answer: bool) -> (&'static str, String) {
    ("abstention", has_no_answer.to_string())
}

/// Temperature 0, with a cap on the reply.
pub(crate) const fn greedy(max_output_tokens: u32) -> Decoding {
    Decoding::new(0.0, max_output_tokens)
}

/// A verdict reached by a rule, with the rule's name as its grounds.
pub(crate) fn rule_verdict(passed: bool, rule: &str) -> Verdict {
    Verdict { passed, grounds: rule.to_owned(), ..Verdict::default() }
}

/// Turns a benchmark's rubric into JSON, which is opaque to the rest of memsweep.
pub(crate) fn to_rubric_json(rubric: &impl Serialize) -> Value {
    serde_json::to_value(rubric).expect("plain data serializes")
}

pub(crate) fn from_rubric_json<'a, T: Deserialize<'a>>(rubric: &'a Value) -> Result<T, Failure> {
    T::deserialize(rubric).map_err(|error| Failure::internal(format!("unreadable rubric: {error}")))
}

//! The benchmarks that memsweep runs: how each is loaded, asked, judged and scored.
//!
//! Nothing here calls a model. In the order of a question's life:
//!
//! - [`find`] gives a [`Benchmark`], which loads histories; [`sample`] draws a few questions.
//! - [`lay_out`] and [`answer_prompt`] turn hits into a prompt; [`clean_answer`] reads the reply.
//! - [`Benchmark::checks`] and [`judge_prompt`] ask the judges, [`VerdictForm::read`] reads their
//!   votes, and [`decide`] counts them.
//! - [`stages`] joins those steps, for workers and for `verify` alike.
//! - [`Benchmark::score`] gives the question's [`Share`]s, which each [`Metric`] pools.
//!
//! Apart from any sweep, [`validate`] looks for faults and shortcuts in a data set.
//!
//! A new benchmark is a folder here, one under `prompts/`, and an entry in [`all`].

mod atlas;
mod beam;
mod benchmark;
mod choice;
mod context;
mod custom;
mod fault;
pub mod harness;
mod load;
mod locomo;
mod longmemeval;
mod memora;
mod metric;
mod personamem;
mod placeholders;
mod planted;
mod rating;
mod registry;
mod reply;
mod sample;
mod shortcuts;
pub mod stages;
mod subtlememory;
mod template;
mod text;
mod validate;
mod verdict;

pub use benchmark::{About, Benchmark, Check, OverHorizons, Reporting};
pub use choice::{Choice, NO_PICK};
pub use context::{BYTES_PER_TOKEN, context_tokens, cut_to_budget, lay_out, without_headers};
pub use fault::{Fault, References};
pub use load::records::each as read_records;
pub use load::{Names, Selection, spreadsheet};
pub use metric::{Metric, Share, decide, median};
pub use planted::plant;
pub use rating::Scale;
pub use registry::{all, find};
pub use reply::clean_answer;
pub use sample::sample;
pub use shortcuts::{Shortcut, ShortcutTests};
pub use template::{
    agent_rules, answer_prompt, check_answer_template, check_judge_template, judge_prompt,
    shared_by_questions,
};
pub use text::mentions;
pub use validate::{Validation, recognize, validate};
pub use verdict::VerdictForm;

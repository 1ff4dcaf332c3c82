//! The file: gzip of JSON lines. A header, the plan, the rest, and last a digest of all before it.
//!
//! Bundles must stay readable. These types follow no table of the ledger, and a field that is added
//! to them, or to the plans and outputs in them, needs a default. Anything more is a new version.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, Write};

use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
use itertools::Itertools;
use memsweep_benchmarks::{check_answer_template, check_judge_template};
use memsweep_domain::input::excerpt;
use memsweep_domain::job::{Output, RULES_VERSION, Stage, first_rules};
use memsweep_domain::money::{Price, Usd};
use memsweep_domain::plan::{self, Plan};
use memsweep_domain::{BadInput, Key, Reason};
use memsweep_gateway::Completion;
use memsweep_planner::graph::chain;
use memsweep_planner::prepare::{MAX_REPEATS, sweep_name};
use memsweep_planner::tasks::{Step, Tasks};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::limits::{self, MAX_PLAN_VALUES, MAX_VALUES};

const FORMAT: &str = "memsweep-bundle";
const VERSION: u64 = 1;
const GZIP: [u8; 2] = [0x1f, 0x8b];
/// Several times the longest history of any benchmark, which is the longest context.
pub(super) const MAX_LINE_BYTES: u64 = 64 << 20;
/// Bundles unpack to about five times their size. A file made to fill the disk reaches 1,000.
const MAX_GROWTH: u64 = 100;
/// A layout is repeated for every hit. Those of the papers have a few dozen bytes.
const MAX_LAYOUT_LEN: usize = 500;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Header {
    format: String,
    pub(super) format_version: u64,
    /// The version that wrote the bundle, and the one that last ran the revision.
    pub(super) memsweep: String,
    pub(super) ran_with: String,
    pub(super) revision: u32,
    /// The rules that computed its scores. The plan names those that gave its answers and verdicts.
    #[serde(default = "first_rules")]
    pub(super) rules: u32,
}

impl Header {
    pub(super) fn new(revision: u32, ran_with: String) -> Self {
        let (format, memsweep) = (FORMAT.to_owned(), env!("CARGO_PKG_VERSION").to_owned());
        Self { format, format_version: VERSION, memsweep, ran_with, revision, rules: RULES_VERSION }
    }
}

/// A call comes before the jobs that used it.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Line {
    Plan(Box<Plan>),
    /// A history's questions, a context, or a system's imported answers.
    Blob {
        hash: Key,
        text: String,
    },
    Cell(Cell),
    Call(Box<Call>),
    Job(Job),
    Figures(Figures),
    Digest(Key),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Cell {
    pub(super) at: plan::Cell,
    /// Where its chain of keys starts. `None` if it is not applicable.
    pub(super) build: Option<Key>,
    pub(super) jobs: Vec<Key>,
}

/// A cell's jobs, each with its key within a bundle. That leaves out the stage's version, which goes up
/// over the years. A cell with no build has none.
pub(super) fn jobs_of(
    tasks: &Tasks,
    cell: plan::Cell,
    build: Option<Key>,
) -> (Vec<Key>, Vec<Step>) {
    let mut steps = Vec::new();
    let key_of = |step| {
        steps.push(step);
        Key::of("bundled job", &tasks.task(cell, step))
    };
    (build.map(|build| chain(tasks, cell, build, key_of)).unwrap_or_default(), steps)
}

#[derive(Debug, Serialize, Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub(super) struct Call {
    /// In the order in which they were made.
    pub(super) number: u32,
    pub(super) key: Key,
    pub(super) model: String,
    /// Whether this sweep paid for it, and whether its outcome is known.
    pub(super) paid_here: bool,
    pub(super) served: bool,
    pub(super) price: Option<Price>,
    pub(super) charge: Option<Usd>,
    /// Whether the charge is what the provider said, and not what the price makes it.
    pub(super) stated: bool,
    pub(super) tokens: Option<Tokens>,
    pub(super) host: Option<String>,
    pub(super) seconds: f64,
    pub(super) waited: f64,
    pub(super) useful: bool,
    /// Kept only for this revision's readers and judges.
    pub(super) reply: Option<Completion>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Tokens {
    pub(super) input: u32,
    pub(super) cached: u32,
    pub(super) cache_write: u32,
    pub(super) output: u32,
    pub(super) reasoning: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Job {
    pub(super) key: Key,
    pub(super) stage: Stage,
    pub(super) calls: Vec<u32>,
    pub(super) state: State,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    Done { output: Output, reused: bool, seconds: f64 },
    Failed { reason: Reason, partial: Option<Output> },
    Pending,
}

/// These fields of the JSON report, as they were when the bundle was made.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Figures {
    pub(super) complete: bool,
    pub(super) scores: Vec<Value>,
    pub(super) over_horizons: Vec<Value>,
    pub(super) cost: Value,
}

pub(super) struct Writer<W: Write> {
    out: GzEncoder<W>,
    hasher: blake3::Hasher,
}

impl<W: Write> Writer<W> {
    pub(super) fn new(out: W) -> Self {
        Self { out: GzEncoder::new(out, Compression::default()), hasher: blake3::Hasher::new() }
    }

    pub(super) fn line(&mut self, json: &str) -> io::Result<()> {
        self.hasher.update(json.as_bytes()).update(b"\n");
        writeln!(self.out, "{json}")
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        self.line(&memsweep_proto::to_json(&Line::Digest(Key(self.hasher.finalize().into()))))?;
        self.out.finish()?.flush()
    }
}

pub(super) struct Reader<'a> {
    pub(super) header: Header,
    text: Box<dyn BufRead + 'a>,
    /// The line that was read last, which the hasher has not had yet, and its number.
    line: Vec<u8>,
    number: u64,
    bytes_left: u64,
    hasher: blake3::Hasher,
}

impl<'a> Reader<'a> {
    /// Reads the header and the plan. The file may be compressed or not.
    pub(super) fn open(mut file: &'a File) -> Result<(Self, Plan), BadInput> {
        let unreadable = |error| BadInput::new(format!("cannot be read: {error}"));
        let size = file.rewind().and_then(|()| file.metadata()).map_err(unreadable)?.len();
        let mut bytes = BufReader::new(file);
        let text: Box<dyn BufRead> = if bytes.fill_buf().map_err(unreadable)?.starts_with(&GZIP) {
            Box::new(BufReader::new(MultiGzDecoder::new(bytes)))
        } else {
            Box::new(bytes)
        };
        let mut reader = Self {
            header: Header::default(),
            text,
            line: Vec::new(),
            number: 0,
            bytes_left: size.saturating_mul(MAX_GROWTH).saturating_add(2 * MAX_LINE_BYTES),
            hasher: blake3::Hasher::new(),
        };
        reader.advance()?;
        let first: Value = serde_json::from_slice(&reader.line).unwrap_or_default();
        match first["format_version"].as_u64().filter(|_| first["format"] == FORMAT) {
            Some(VERSION) => reader.header = reader.parse()?,
            Some(newer) if newer > VERSION => {
                let cause =
                    format!("the bundle has format {newer}; this memsweep reads up to {VERSION}");
                return Err(BadInput::new(cause).hint("upgrade memsweep"));
            }
            _ => {
                let error = BadInput::new("this is not a memsweep bundle");
                return Err(error.hint("`memsweep bundle` writes one"));
            }
        }
        let Line::Plan(plan) = reader.next()? else {
            return Err(reader.line_error("it is not the plan"));
        };
        check_plan(&plan).map_err(|error| reader.line_error(&error.inline()))?;
        Ok((reader, *plan))
    }

    /// The next line. The last one is the digest.
    pub(super) fn next(&mut self) -> Result<Line, BadInput> {
        self.advance()?;
        if !self.line.ends_with(b"\n") && self.parse::<Line>().is_err() {
            return Err(self.cut_short());
        }
        let line = self.parse()?;
        if let Line::Digest(_) = line {
            // Reading to the end is also what checks gzip's own sum.
            match self.text.fill_buf().map(<[u8]>::is_empty) {
                Ok(true) => {}
                Ok(false) => return Err(self.line_error("more follows the digest")),
                Err(error) => return Err(self.failed(&error)),
            }
        }
        Ok(line)
    }

    /// The hash of all lines but the one that was read last.
    pub(super) fn digest(&self) -> Key {
        Key(self.hasher.finalize().into())
    }

    pub(super) fn line_error(&self, what: &str) -> BadInput {
        BadInput::new(format!("line {} of the bundle cannot be used: {what}", self.number))
    }

    fn parse<T: serde::de::DeserializeOwned>(&self) -> Result<T, BadInput> {
        serde_json::from_slice(self.line.trim_ascii_end()).map_err(|error| {
            let cause = error.to_string().replace(" at line 1 column", " at column");
            self.line_error(&excerpt(&cause, 300))
        })
    }

    fn advance(&mut self) -> Result<(), BadInput> {
        self.hasher.update(&self.line);
        self.line.clear();
        self.number += 1;
        let read = self.text.by_ref().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut self.line);
        let bytes = read.map_err(|error| self.failed(&error))? as u64;
        if bytes > MAX_LINE_BYTES {
            return Err(self.line_error("it is longer than the limit of 64 MB"));
        }
        let max_values = if self.number <= 2 { MAX_PLAN_VALUES } else { MAX_VALUES };
        limits::check_values(&self.line, max_values).map_err(|what| self.line_error(&what))?;
        let too_large = || BadInput::new("this unpacks to far more than a bundle of its size can");
        self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or_else(too_large)?;
        Ok(())
    }

    fn failed(&self, error: &io::Error) -> BadInput {
        match error.kind() {
            ErrorKind::UnexpectedEof => self.cut_short(),
            _ => BadInput::new(format!("the file is damaged at line {}: {error}", self.number)),
        }
    }

    fn cut_short(&self) -> BadInput {
        BadInput::new(format!("the bundle is cut short at line {}", self.number))
            .hint("copy or download it again")
    }
}

/// Refuses a plan that no sweep file can give, since reports assume these limits.
fn check_plan(plan: &Plan) -> Result<(), BadInput> {
    limits::check_names(plan)?;
    for benchmark in &plan.benchmarks {
        check_answer_template(&benchmark.answer_prompt.template)?;
        let known = memsweep_benchmarks::find(&benchmark.name)?;
        check_judge_template(known, &benchmark.judge_prompt.template)?;
    }
    let overrides = plan.systems.iter().flat_map(|system| system.overrides.values());
    let mut layouts = overrides.flat_map(|overrides| &overrides.layout);
    let is_small = |count: usize| u32::try_from(count).is_ok();
    let mut histories = plan.benchmarks.iter().flat_map(|benchmark| &benchmark.histories);
    let is_possible = sweep_name(&plan.name)? == plan.name
        && (1..=MAX_REPEATS).contains(&plan.repeats)
        && plan.systems.iter().map(|system| (&system.label, system.setting)).all_unique()
        && plan.readers.iter().map(|reader| &reader.name).all_unique()
        && layouts.all(|layout| {
            layout.entry.len() + layout.joiner.len() <= MAX_LAYOUT_LEN
                && layout.entry.matches("{text}").count() <= 1
        })
        && histories.all(|history| {
            is_small(history.session_count) && history.opening.is_none_or(|(_, n)| is_small(n))
        });
    is_possible.then_some(()).ok_or_else(|| BadInput::new("no sweep has such a plan"))
}

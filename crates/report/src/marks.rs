//! What each question gave to each metric, for each system and reader. Every figure is made of these.

use std::collections::BTreeMap;
use std::rc::Rc;

use memsweep_benchmarks::{Metric, Reporting, Share};
use memsweep_domain::history::Hit;
use memsweep_domain::job::{Answer, Stage};
use memsweep_domain::plan::{BenchmarkVariant, Cell, Plan, Protocol, Role, Setting, SystemVariant};
use memsweep_domain::{Failure, Key, Reason};
use memsweep_store::Error;

use crate::stats::{Method, Observation};
use crate::trace::{History, Trace};

pub(crate) const ALL: &str = "all";

/// A question, less its answer key.
pub(crate) struct Asked<'a> {
    pub(crate) horizon: &'a str,
    pub(crate) history: &'a str,
    pub(crate) id: String,
    pub(crate) text: String,
    /// The main one first.
    pub(crate) slices: Vec<String>,
    /// Equal in two sweeps only if the question and its key are.
    pub(crate) content: Key,
    /// Numbers for its history and its main slice.
    groups: (usize, usize),
}

/// `all`, then main slices, then finer ones.
pub(crate) type Slice<'a> = (Depth, &'a str);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Depth {
    All,
    Main,
    Finer,
}

/// Those that a question counts in, given its own.
pub(crate) fn slices(own: &[String]) -> impl Iterator<Item = Slice<'_>> {
    let depths = [Depth::Main].into_iter().chain(std::iter::repeat(Depth::Finer));
    [(Depth::All, ALL)].into_iter().chain(depths.zip(own.iter().map(String::as_str)))
}

/// What one question gives to one metric.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Part {
    Scored(Share),
    Unscored,
    NotApplicable,
}

pub(crate) struct Mark<'a> {
    pub(crate) question: Rc<Asked<'a>>,
    /// Over all its repeats.
    pub(crate) part: Part,
    /// Each of them, if there are several.
    pub(crate) repeats: Vec<Part>,
}

impl Part {
    pub(crate) fn share(self) -> Option<Share> {
        if let Self::Scored(share) = self { Some(share) } else { None }
    }
}

/// One metric of one system and reader, on all the questions of one benchmark.
pub(crate) struct Series<'a> {
    pub(crate) benchmark: &'a BenchmarkVariant,
    pub(crate) system: &'a SystemVariant,
    /// `None` on a retrieval metric.
    pub(crate) reader: Option<&'a Role>,
    pub(crate) metric: &'static Metric,
    pub(crate) reporting: Reporting,
    /// Whether it is the one that systems are ranked and compared by.
    pub(crate) is_headline: bool,
    pub(crate) method: Method,
    pub(crate) marks: Vec<Mark<'a>>,
}

impl<'a> Series<'a> {
    /// Its marks at one horizon, or at all.
    pub(crate) fn at(&self, horizon: Option<&str>) -> Vec<&Mark<'a>> {
        let wanted = |mark: &&Mark<'_>| horizon.is_none_or(|it| it == mark.question.horizon);
        self.marks.iter().filter(wanted).collect()
    }

    /// The figure that these shares make, from 0 to 1.
    pub(crate) fn pool(&self, shares: &[(&Asked<'_>, Share)]) -> Option<f64> {
        self.metric.pool(&placed(shares))
    }

    /// The same shares, each with its weight in that figure.
    pub(crate) fn observe(&self, shares: &[(&Asked<'_>, Share)]) -> Vec<Observation> {
        let observe = |((question, share), weight): (&(&Asked<'_>, Share), f64)| {
            let (history, stratum) = question.groups;
            Observation { value: share.ratio(), weight, history, stratum }
        };
        shares.iter().zip(self.metric.weights(&placed(shares))).map(observe).collect()
    }
}

fn placed(shares: &[(&Asked<'_>, Share)]) -> Vec<((usize, usize), Share)> {
    shares.iter().map(|(question, share)| (question.groups, *share)).collect()
}

/// A benchmark's horizons, in order.
pub(crate) fn horizons(benchmark: &BenchmarkVariant) -> Vec<&str> {
    let mut horizons: Vec<_> = benchmark.histories.iter().map(|h| h.horizon.as_str()).collect();
    horizons.dedup();
    horizons
}

#[derive(Default)]
pub(crate) struct Marks<'a> {
    /// By benchmark, system, reader and metric. Retrieval metrics come after every reader's.
    series: BTreeMap<[usize; 4], Series<'a>>,
    strata: Vec<Option<String>>,
}

impl<'a> Marks<'a> {
    pub(crate) fn add(&mut self, history: &History<'a>) -> Result<(), Error> {
        let (about, plan) = (history.benchmark.about(), history.plan);
        let questions = self.questions(history);
        for repeats in history.traces.chunk_by(|_, next| next.cell.repeat > 0) {
            let first = &repeats[0];
            let question = &questions[first.cell.question];
            if plan.runs(Stage::Judge) {
                let parts: Vec<_> = repeats.iter().map(|trace| judged(history, trace)).collect();
                self.mark(history, first, question, (first.cell.reader, about.metrics), &parts);
            }
            if plan.runs(Stage::Search) && first.cell.reader.unwrap_or(0) == 0 {
                let parts = repeats.iter().map(|trace| retrieved(history, trace));
                let parts: Vec<_> = parts.collect::<Result<_, _>>()?;
                self.mark(history, first, question, (None, about.retrieval_metrics), &parts);
            }
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Vec<Series<'a>> {
        self.series.into_values().collect()
    }

    fn questions(&mut self, history: &History<'a>) -> Vec<Rc<Asked<'a>>> {
        let mut asked = Vec::new();
        for question in &history.questions {
            let main = question.slices.first().cloned();
            let stratum =
                self.strata.iter().position(|known| *known == main).unwrap_or_else(|| {
                    self.strata.push(main);
                    self.strata.len() - 1
                });
            asked.push(Rc::new(Asked {
                horizon: &history.data.horizon,
                history: &history.data.name,
                id: question.id.clone(),
                text: question.query.text.clone(),
                slices: question.slices.clone(),
                content: Key::of("question", &(&question.query, &question.rubric)),
                groups: (history.index, stratum),
            }));
        }
        asked
    }

    /// `repeats` has a part for each metric, each time.
    fn mark(
        &mut self,
        history: &History<'a>,
        trace: &Trace,
        question: &Rc<Asked<'a>>,
        (reader, metrics): (Option<usize>, &'static [Metric]),
        repeats: &[Vec<Part>],
    ) {
        let (plan, reporting) = (history.plan, history.benchmark.about().reporting);
        for (index, metric) in metrics.iter().enumerate() {
            let place =
                [trace.cell.benchmark, trace.cell.system, reader.unwrap_or(usize::MAX), index];
            let is_headline = index == 0 && (reader.is_some() || !plan.runs(Stage::Judge));
            let series = self.series.entry(place).or_insert_with(|| Series {
                benchmark: history.variant,
                system: history.system(trace),
                reader: reader.map(|reader| &plan.readers[reader]),
                metric,
                reporting,
                is_headline,
                method: method(plan, reporting, is_headline),
                marks: Vec::new(),
            });
            let parts = repeats.iter().map(|parts| parts[index]);
            let each = if repeats.len() > 1 { parts.clone().collect() } else { Vec::new() };
            let (question, part) = (Rc::clone(question), over_repeats(parts));
            series.marks.push(Mark { question, part, repeats: each });
        }
    }
}

fn method(plan: &Plan, reporting: Reporting, is_headline: bool) -> Method {
    let as_its_paper = plan.protocol == Protocol::Paper && reporting.bootstraps && is_headline;
    if as_its_paper { Method::Bootstrap } else { Method::ClusteredT }
}

/// A question counts once, as the mean of its repeats, and only if none of them is unscored. A
/// repeat that the metric does not apply to, as one with no errors to sort, adds nothing.
fn over_repeats(parts: impl ExactSizeIterator<Item = Part>) -> Part {
    let (repeats, mut sum) = (parts.len() as f64, Share { earned: 0.0, possible: 0.0 });
    for part in parts {
        match part {
            Part::Scored(share) => sum = sum.plus(share),
            Part::Unscored => return part,
            Part::NotApplicable => {}
        }
    }
    let mean = Share { earned: sum.earned / repeats, possible: sum.possible / repeats };
    if sum.possible > 0.0 { Part::Scored(mean) } else { Part::NotApplicable }
}

fn judged(history: &History<'_>, trace: &Trace) -> Vec<Part> {
    let (benchmark, question) = (history.benchmark, history.question(trace));
    let with_no_pass = || {
        let checks = benchmark.checks(&question.query.text, &question.rubric, "")?;
        benchmark.score(question, "", &vec![false; checks.len()])
    };
    parts(trace.shares.clone(), benchmark.about().metrics.len(), with_no_pass)
}

/// A cell's first retrieval metric, from 0 to 1.
pub(crate) fn retrieval_headline(
    history: &History<'_>,
    trace: &Trace,
) -> Result<Option<f64>, Error> {
    Ok(retrieved(history, trace)?.first().and_then(|part| part.share()).map(Share::ratio))
}

fn retrieved(history: &History<'_>, trace: &Trace) -> Result<Vec<Part>, Error> {
    let measure = |hits: &[Hit]| history.benchmark.measure_retrieval(history.question(trace), hits);
    let shares = match trace.context.clone().and_then(|it| Ok((it, hits_cut(history, trace)?))) {
        Ok((context, cut)) => measure(history.hits(context)?.get(cut..).unwrap_or_default()),
        Err(failure) => Err(failure),
    };
    let (metrics, system) = (history.benchmark.about().retrieval_metrics, history.system(trace));
    if !system.has_context() {
        return Ok(vec![Part::NotApplicable; metrics.len()]);
    }
    // Hits that name no session would count as having missed every one.
    let is_blind = !system.can.provenance && system.setting == Setting::Search;
    let parts = parts(shares, metrics.len(), || measure(&[])).into_iter().zip(metrics);
    Ok(parts
        .map(
            |(part, metric)| {
                if is_blind && metric.needs_provenance { Part::NotApplicable } else { part }
            },
        )
        .collect())
}

/// How many of a context's hits were kept from a reader: the most, if there are several. With no
/// answer yet, that is known only of a history too short to be cut.
fn hits_cut(history: &History<'_>, trace: &Trace) -> Result<usize, Failure> {
    let Cell { system, question, .. } = trace.cell;
    if !history.system(trace).is_fitted() {
        return Ok(0);
    }
    let place = |it: &Trace| (it.cell.system, it.cell.question);
    let first = history.traces.partition_point(|it| place(it) < (system, question));
    let mut readers =
        history.traces[first..].iter().take_while(|it| place(it) == (system, question));
    readers.try_fold(0, |most, other| {
        let reader = other.cell.reader.and_then(|at| history.plan.readers[at].remote.as_ref());
        let may_be_cut =
            reader.is_some_and(|it| history.data.bytes > Answer::usable(it.context_window));
        match &other.answer {
            Ok(answer) => Ok(answer.hits_cut.max(most)),
            Err(failure) if may_be_cut || failure.reason == Reason::ContextLength => {
                Err(failure.clone())
            }
            Err(_) => Ok(most),
        }
    })
}

/// A failure leaves a question unscored on the metrics that would have applied to it, which are
/// those that a `dry_run` gives a figure for.
fn parts(
    shares: Result<Vec<Option<Share>>, Failure>,
    metrics: usize,
    dry_run: impl FnOnce() -> Result<Vec<Option<Share>>, Failure>,
) -> Vec<Part> {
    let each = |shares: Vec<Option<Share>>, part: fn(Share) -> Part| {
        shares.into_iter().map(|share| share.map_or(Part::NotApplicable, part)).collect()
    };
    match shares {
        Ok(shares) => each(shares, Part::Scored),
        Err(failure) if failure.reason == Reason::NotApplicable => {
            vec![Part::NotApplicable; metrics]
        }
        Err(_) => {
            dry_run().map_or(vec![Part::Unscored; metrics], |dry| each(dry, |_| Part::Unscored))
        }
    }
}

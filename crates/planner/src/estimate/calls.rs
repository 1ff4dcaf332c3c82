//! The size of one job's calls. Prompts are known or come from a dry run; replies are measured or assumed.

use std::collections::{BTreeSet, HashMap, HashSet};

use memsweep_benchmarks::{Check, answer_prompt, judge_prompt, shared_by_questions};
use memsweep_domain::Key;
use memsweep_domain::job::{Answer, Asked, Judge, Output, Recall, Stage, Task};
use memsweep_domain::model::ModelName;
use memsweep_domain::model::{Prompt, TokenRule};
use memsweep_domain::money::{Price, Tier, Usage, Usd};
use memsweep_domain::plan::Cell;
use memsweep_domain::service::Operation;
use memsweep_store::{CallKind, Ledger, Measure, Result, UsagePerStep};

use super::blobs::Blobs;
use super::dry_run::{DryRun, Traffic, extent};
use super::kept;
use super::tiers::tier_of;
use super::work::{Work, round_count};
use crate::graph::Graph;
use crate::tasks::Tasks;

const BYTES_PER_TOKEN: f64 = memsweep_benchmarks::BYTES_PER_TOKEN as f64;
/// Tokens of a reply that nothing has measured: a short one, and a long one.
const ANSWER_TOKENS: [f64; 2] = [32.0, 500.0];
const VERDICT_TOKENS: [f64; 2] = [32.0, 150.0];
const THINKING_TOKENS: [f64; 2] = [500.0, 4000.0];
/// How much longer than expected a prompt, and a measured reply, are when things run long.
const LONG_PROMPT_FACTOR: f64 = 1.25;
const LONG_REPLY_FACTOR: f64 = 2.0;

/// Of the checks: a tenth for agreement, and of the rest a tenth on which the first two judges differ.
const TIE_BREAKER_SHARE: f64 = 0.19;

/// Assumptions about a hosted system, which has no dry run.
const POLLS_PER_WRITE: f64 = 3.0;
const HIT_BYTES: f64 = 160.0;
const HITS_PER_SESSION: usize = 4;

/// One job's calls, assumed to be of equal size. Each pair is the expected and the high estimate.
#[derive(Clone, Copy, Default)]
struct Calls {
    count: f64,
    /// Calls that are made on top only if things run long.
    spare: f64,
    prompt_bytes: [f64; 2],
    /// The part of a prompt that is read from the provider's cache, or else written to it.
    shared_bytes: f64,
    is_cache_hit: bool,
    reply: Reply,
}

#[derive(Clone, Copy, Default)]
struct Reply {
    text: [f64; 2],
    thinking: [f64; 2],
    cap: f64,
}

pub(super) struct CallEstimator<'a> {
    ledger: &'a Ledger,
    blobs: &'a Blobs,
    tasks: &'a Tasks,
    graph: &'a Graph,
    /// By benchmark, horizon and system.
    dry_runs: HashMap<(&'a str, &'a str, usize), DryRun>,
    measures: HashMap<CallKind, Option<Measure>>,
    /// By benchmark variant: an answer prompt's bytes with nothing in it, and whether its context
    /// comes before its question.
    templates: HashMap<usize, (usize, bool)>,
    /// By benchmark variant, history and question: how many checks are put to a judge, and the
    /// bytes of all their prompts with no answer in them.
    checks: HashMap<(usize, usize, usize), (usize, usize)>,
    /// The tokens of each answer that is yet to be given, by its node.
    answers: HashMap<usize, [f64; 2]>,
    /// The answers that will come from kept replies, by node.
    kept_answers: HashMap<usize, String>,
    /// The contexts that a lane has been sent.
    sent: HashSet<(Key, usize, usize)>,
    pub(super) assumptions: BTreeSet<String>,
}

impl<'a> CallEstimator<'a> {
    pub(super) fn new(
        ledger: &'a Ledger,
        blobs: &'a Blobs,
        tasks: &'a Tasks,
        graph: &'a Graph,
    ) -> Self {
        let (dry_runs, measures, templates, checks, answers, kept_answers, sent, assumptions) =
            <_>::default();
        Self {
            ledger,
            blobs,
            tasks,
            graph,
            dry_runs,
            measures,
            templates,
            checks,
            answers,
            kept_answers,
            sent,
            assumptions,
        }
    }

    pub(super) fn work(&mut self, index: usize) -> Result<Work> {
        let (node, tasks) = (&self.graph.nodes[index], self.tasks);
        let (lane, measure) = (&self.graph.lanes[node.lane], self.measure(index)?);
        if lane.bridged.is_some() {
            return self.bridged_work(index);
        }
        if node.stage <= Stage::Search
            && let Some(steps) = self.dry_run(node.cell).steps
        {
            return Ok(self.hosted_work(index, steps, measure));
        }
        let own = |traffic: Traffic, times: f64| {
            let count = (traffic.calls * times - 0.01).ceil().max(0.0);
            let prompt_bytes = [traffic.bytes * times / count.max(1.0); 2];
            Calls { count, prompt_bytes, ..Calls::default() }
        };
        let mut calls = match self.graph.task(tasks, index) {
            Task::Inject(_) => {
                let history = tasks.history(node.cell);
                let given = tasks.sessions_injected(node.cell);
                let bytes =
                    history.bytes as f64 * given as f64 / history.session_count.max(1) as f64;
                own(self.dry_run(node.cell).inject, bytes)
            }
            Task::Search(_) => own(self.dry_run(node.cell).search, 1.0),
            Task::Answer(task) => self.answer(index, &task, measure),
            Task::Judge(task) => self.judge(index, &task, measure)?,
        };
        let is_cached = calls.prompt_bytes[0] >= Prompt::MIN_CACHED_BYTES as f64;
        if is_cached && lane.model.as_ref().is_some_and(|model| self.only_writes_cache(model)) {
            calls.shared_bytes = calls.prompt_bytes[0];
        }
        let price = lane.model.as_ref().and_then(|model| tasks.plan.price(model));
        let rule = lane.provider.as_ref().map(|provider| provider.token_rule).unwrap_or_default();
        let ordinary = calls.work(measure, price, rule);
        if node.stage < Stage::Answer {
            return Ok(ordinary);
        }
        let in_tier = |calls: Calls, tier| {
            calls.work(measure, price.map(|it| it.in_tier(tier)).as_ref(), rule)
        };
        let (flex, batch) = (
            in_tier(calls, Tier::Flex),
            in_tier(Calls { shared_bytes: 0.0, ..calls }, Tier::Batch),
        );
        let chosen = match tier_of(lane) {
            Some(Tier::Batch) => batch,
            // A provider may serve a flex call in the standard tier.
            Some(_) => Work { usd_high: ordinary.usd_high, ..flex },
            None => ordinary,
        };
        Ok(Work { usd_by_tier: [ordinary.usd, flex.usd, batch.usd], ..chosen })
    }

    /// What a program asks of its models is known only once it has run.
    fn bridged_work(&mut self, index: usize) -> Result<Work> {
        let (node, tasks) = (&self.graph.nodes[index], self.tasks);
        let (name, mut all) = (&tasks.plan.systems[node.cell.system].table, Work::default());
        for (kind, steps) in tasks.step_counts(node.cell, &self.graph.task(tasks, index)) {
            let steps = steps as f64;
            let Some(usage_per_step) = self.ledger.usage_per_step(&kind)? else {
                self.assume(format!("{name} calls each model once a step, at a cost that only a run or --pilot can tell"));
                all = all + Work { calls: steps, unpriced_calls: steps, ..Work::default() };
                continue;
            };
            self.assume(format!(
                "{name} asks as much for each session and question as it has so far"
            ));
            let UsagePerStep { calls, input_tokens, output_tokens, seconds } = usage_per_step;
            let each = |amount: f64| amount / calls.max(f64::MIN_POSITIVE);
            let text = [1.0, LONG_REPLY_FACTOR].map(|times| times * each(output_tokens));
            let calls = Calls {
                count: calls * steps,
                prompt_bytes: [each(input_tokens) * BYTES_PER_TOKEN; 2],
                reply: Reply { text, cap: text[1], ..Reply::default() },
                ..Calls::default()
            };
            let work = calls.work(None, tasks.plan.prices.get(&kind.lane), TokenRule::Used);
            all = all + Work { timed_calls: work.calls, seconds: seconds * steps, ..work };
        }
        Ok(Work { longest_chain: all.seconds, ..all })
    }

    /// `steps` is the number of writes per session, and of all requests per session.
    fn hosted_work(&mut self, index: usize, steps: [f64; 2], measure: Option<Measure>) -> Work {
        let (node, tasks) = (&self.graph.nodes[index], self.tasks);
        let setup = &tasks.plan.systems[node.cell.system].setup;
        let calls = |operation, count: f64| {
            let name = setup.model.as_ref().map(|service| service.operation(operation));
            let price = name.and_then(|name| tasks.plan.price(&name));
            let calls = Calls { count: count.round(), ..Calls::default() };
            calls.work(measure, price, TokenRule::default())
        };
        match (node.stage, tasks.recall(node.cell)) {
            // One more call counts the memory's items.
            (Stage::Search, Recall::Readback(sessions)) => {
                return calls(Operation::List, sessions.len() as f64 + 1.0);
            }
            (Stage::Search, _) => {
                return calls(Operation::Search, 1.0) + calls(Operation::List, 1.0);
            }
            _ => {}
        }
        let measured = measure.and_then(|measure| measure.step);
        if measured.is_none() {
            let name = &setup.name;
            self.assume(format!(
                "{name} is asked {POLLS_PER_WRITE} times whether each write is indexed"
            ));
        }
        let (calls_a_step, indexing) = measured.unwrap_or((1.0 + POLLS_PER_WRITE, 0.0));
        let [adds, all] = steps.map(|each| each * tasks.sessions_injected(node.cell) as f64);
        let mut work = calls(Operation::Add, adds)
            + calls(Operation::Flush, all - adds)
            + calls(Operation::Status, all * (calls_a_step - 1.0).max(0.0));
        work.seconds += all * indexing;
        Work { longest_chain: work.seconds, ..work }
    }

    /// The size of a cell's context in bytes, before any cut.
    fn context(&mut self, cell: Cell, measure: Option<Measure>, bare: usize) -> f64 {
        let (tasks, dry_run) = (self.tasks, self.dry_run(cell));
        let (recall, system) = (tasks.recall(cell), &tasks.plan.systems[cell.system]);
        if dry_run.steps.is_none() {
            return dry_run.context * extent(&recall, tasks.history(cell));
        }
        let hits = match recall {
            Recall::Search { top_k, .. } => top_k.min(system.can.max_hits.unwrap_or(top_k)),
            Recall::Readback(sessions) => sessions.len() * HITS_PER_SESSION,
            Recall::Everything => tasks.history(cell).session_count * HITS_PER_SESSION,
        };
        // A pilot's memory is too small to fill a context, so what was measured can only raise it.
        self.assume(format!("{}'s hits have at least {HIT_BYTES} bytes each", system.setup.name));
        let measured =
            measure.and_then(|measure| measure.prompt_bytes).unwrap_or(0.0) - bare as f64;
        measured.max(hits as f64 * HIT_BYTES)
    }

    fn answer(&mut self, index: usize, task: &Answer, measure: Option<Measure>) -> Calls {
        let (node, tasks) = (&self.graph.nodes[index], self.tasks);
        let Some(asked) = &task.reader else { return Calls::default() };
        // A model that has never been measured has no kept replies.
        if let Some(answer) = measure.and_then(|_| kept::answer(self.ledger, task)) {
            self.kept_answers.insert(index, answer);
            return Calls::default();
        }
        let template = self.templates.entry(node.cell.benchmark);
        let (bare, context_first) = *template.or_insert_with(|| {
            let (query, long) = (&task.query, "x".repeat(asked.template.0.len()));
            let bare = answer_prompt(&asked.template, query, "").map_or(0, |prompt| prompt.bytes());
            let shared = shared_by_questions(&asked.template, &long);
            (bare.saturating_sub(query.text.len()), shared >= long.len())
        });
        let history = tasks.history(node.cell);
        let budget = tasks.plan.systems[node.cell.system].context_tokens;
        let budget = budget.map_or(f64::MAX, |tokens| tokens.get() as f64 * BYTES_PER_TOKEN);
        let mut context = self.context(node.cell, measure, bare).min(budget);
        if task.fit && !task.uncut {
            let room = Answer::usable(asked.window)
                .saturating_sub(asked.decoding.max_output_tokens as usize);
            let room = task.context_limit.map_or(room, |it| it.of(asked.window).min(room));
            context = context.min(room as f64 * BYTES_PER_TOKEN);
        }
        let shares = task.fit && context_first && context >= Prompt::MIN_CACHED_BYTES as f64;
        let rates = tasks.plan.price(&asked.model.name).map(|price| price.rates);
        let caches = shares
            && !self.only_writes_cache(&asked.model.name)
            && rates.is_some_and(|rates| rates.cached_input < rates.input);
        if caches {
            let name = &asked.model.name;
            self.assume(format!("{name} reads each history from its cache after one question"));
        }
        let reply = self.reply(asked, Stage::Answer, measure);
        self.answers.insert(index, reply.text);
        Calls {
            count: 1.0,
            spare: 0.0,
            prompt_bytes: [context + (bare + task.query.text.len()) as f64; 2],
            shared_bytes: if caches { context } else { 0.0 },
            is_cache_hit: caches
                && !self.sent.insert((history.sessions, node.cell.benchmark, node.lane)),
            reply,
        }
    }

    /// A model that needs breakpoints and gets none writes each prompt to its cache, and reads none.
    fn only_writes_cache(&self, model: &ModelName) -> bool {
        self.tasks
            .plan
            .provider(model)
            .is_some_and(|it| it.options(model).cache_breakpoints == Some(false))
    }

    fn judge(&mut self, index: usize, task: &Judge, measure: Option<Measure>) -> Result<Calls> {
        let Some(asked) = &task.judge else { return Ok(Calls::default()) };
        let Cell { benchmark, history, question, .. } = self.graph.nodes[index].cell;
        let checks = self.checks.entry((benchmark, history, question));
        let (count, bytes) = *checks.or_insert_with(|| {
            let benchmark = memsweep_benchmarks::find(&task.benchmark).ok();
            let checks = benchmark.and_then(|b| b.checks(&task.question, &task.rubric, "A").ok());
            let prompts = checks.into_iter().flatten().filter_map(|check| match check {
                Check::Ask { variables, .. } => judge_prompt(&asked.template, &variables).ok(),
                Check::Settled(_) => None,
            });
            prompts.fold((0, 0), |(count, bytes), prompt| (count + 1, bytes + prompt.bytes()))
        });
        let parent = self.graph.parent(index);
        let answer = match self.ledger.result(task.after)? {
            Some(Output::Answer(answer)) => Some(answer.text),
            _ => parent.and_then(|answer| self.kept_answers.get(&answer).cloned()),
        };
        let expected = parent.and_then(|answer| self.answers.get(&answer).copied());
        let answer_bytes = match &answer {
            Some(answer) => [answer.len() as f64; 2],
            None => expected.unwrap_or(ANSWER_TOKENS).map(|tokens| tokens * BYTES_PER_TOKEN),
        };
        let kept =
            measure.and(answer).map_or(0, |answer| kept::verdicts(self.ledger, task, &answer));
        let (left, mut share) = (count.saturating_sub(kept) as f64, 1.0);
        if task.breaks_ties_of.is_some() {
            self.assume("the first two judges differ on a tenth of the checks, or on all if things run long".into());
            share = TIE_BREAKER_SHARE;
        }
        Ok(Calls {
            count: left * share,
            spare: left * (1.0 - share),
            prompt_bytes: answer_bytes.map(|answer| answer + bytes as f64 / count.max(1) as f64),
            reply: self.reply(asked, Stage::Judge, measure),
            ..Calls::default()
        })
    }

    fn reply(&mut self, asked: &Asked, stage: Stage, measure: Option<Measure>) -> Reply {
        let (name, cap) = (&asked.model.name, f64::from(asked.decoding.max_output_tokens));
        let (what, usual) = match stage {
            Stage::Answer => ("answers", ANSWER_TOKENS),
            _ => ("verdicts", VERDICT_TOKENS),
        };
        let thinks = asked.decoding.thinks(&asked.model);
        if let Some(Measure { output_tokens, reasoning_tokens, .. }) = measure {
            self.assume(format!("{name}'s {what} are like those that it has given"));
            let [text, thinking] = [output_tokens - reasoning_tokens, reasoning_tokens]
                .map(|n| [n, n * LONG_REPLY_FACTOR]);
            return Reply { text, thinking, cap };
        }
        let thinking = if thinks { THINKING_TOKENS } else { [0.0; 2] };
        let [short, long] = [0, 1].map(|case| usual[case] + thinking[case]);
        self.assume(format!("{name}'s {what} have {short} tokens, or {long} if they run long"));
        Reply { text: usual, thinking, cap }
    }

    fn measure(&mut self, index: usize) -> Result<Option<Measure>> {
        let kind = self.graph.kind(self.tasks, index);
        if let Some(measure) = self.measures.get(&kind) {
            return Ok(*measure);
        }
        let measure = self.ledger.measured(&kind)?;
        self.assume("no call fails, and a prompt that is not yet known has no kept reply".into());
        if measure.is_none() {
            self.assume(format!(
                "until a model has been measured, a token is {BYTES_PER_TOKEN} bytes"
            ));
        }
        Ok(*self.measures.entry(kind).or_insert(measure))
    }

    fn dry_run(&mut self, cell: Cell) -> DryRun {
        let (tasks, history) = (self.tasks, self.tasks.history(cell));
        let of = (&*tasks.plan.benchmarks[cell.benchmark].name, &*history.horizon, cell.system);
        if let Some(dry_run) = self.dry_runs.get(&of) {
            return *dry_run;
        }
        self.assume("each horizon's histories give contexts like those of its first".into());
        // A system or a damaged history that fails here will fail its own jobs in the run.
        let sessions = self.blobs.or_stored(self.ledger, history.sessions).ok();
        let dry_run = sessions.and_then(|sessions| DryRun::of(tasks, cell, sessions).ok());
        *self.dry_runs.entry(of).or_insert(dry_run.unwrap_or_default())
    }

    fn assume(&mut self, assumption: String) {
        self.assumptions.insert(assumption);
    }
}

impl Calls {
    fn work(&self, measure: Option<Measure>, price: Option<&Price>, rule: TokenRule) -> Work {
        let per_byte = measure.map_or(1.0 / BYTES_PER_TOKEN, |measure| measure.tokens_per_byte);
        let Reply { text, thinking, cap } = self.reply;
        let [input, long_input] = self.prompt_bytes.map(|bytes| bytes * per_byte);
        let [output, long_output] = [0, 1].map(|case| (text[case] + thinking[case]).min(cap));
        let shared = self.shared_bytes * per_byte;
        let (read, written) = if self.is_cache_hit { (shared, 0.0) } else { (0.0, shared) };

        let tokens = |count: f64| round_count(count).try_into().unwrap_or(u32::MAX);
        let usage = Usage {
            input_tokens: tokens(input),
            cached_tokens: tokens(read),
            cache_write_tokens: tokens(written),
            output_tokens: tokens(output),
            reasoning_tokens: tokens(thinking[0]),
            stated_cost: None,
            tier: None,
        };
        let for_all = |each: Usd, count: f64| Usd(round_count(each.0 as f64 * count)).min(Usd::MAX);
        let high = |price: &Price| {
            price.most(tokens(long_input * LONG_PROMPT_FACTOR), tokens(long_output))
        };
        let timed_calls = if measure.is_some() { self.count } else { 0.0 };
        Work {
            calls: self.count,
            input_tokens: self.count * input,
            output_tokens: self.count * output,
            usd: for_all(price.map(|price| price.of(usage)).unwrap_or_default(), self.count),
            usd_high: for_all(price.map(high).unwrap_or_default(), self.count + self.spare),
            usd_by_tier: <_>::default(),
            unpriced_calls: if price.is_none() { self.count } else { 0.0 },
            is_unmetered: false,
            counted_input: self.count * if rule == TokenRule::Used { input - read } else { input },
            counted_output: self.count * rule.output(cap, output),
            timed_calls,
            longest_chain: 0.0,
            seconds: timed_calls * measure.map_or(0.0, |measure| measure.seconds),
            advertised: measure.map(|measure| measure.advertised).unwrap_or_default(),
        }
    }
}

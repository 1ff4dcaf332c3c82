//! Prompt templates: filling them in, and checking a user's before anything is paid for.

mod fuel;

use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use lru::LruCache;
use memsweep_domain::history::Query;
use memsweep_domain::model::{Prompt, Template};
use memsweep_domain::{BadInput, Failure, Reason, input};
use minijinja::machinery::{Span, Token, tokenize};
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior};
use serde_json::{Value, json};

use crate::benchmark::{Benchmark, Check};

const NAME: &str = "prompt";
// minijinja recurses for each link of `a.b.c` and each `elif`. These keep it within the stack.
const MAX_TAG_LEN: u32 = 1_000;
const MAX_TAGS: usize = 300;
const MAX_COMPILED: NonZeroUsize = NonZeroUsize::new(32).unwrap();

static JINJA: LazyLock<Environment> = LazyLock::new(|| {
    let mut jinja = Environment::new();
    let syntax = jinja.syntax().to_builder().trim_blocks(true).lstrip_blocks(true).build();
    jinja.set_syntax(syntax.expect("the delimiters are the default ones"));
    jinja.set_undefined_behavior(UndefinedBehavior::Strict);
    jinja.set_auto_escape_callback(|_| AutoEscape::None);
    jinja.add_filter("charge", fuel::charge);
    // It prints every variable, and no fuel pays for that.
    jinja.remove_global("debug");
    jinja
});

/// Fills in an answer template's `context`, `question` and `date`, which is empty if there is none.
pub fn answer_prompt(template: &Template, query: &Query, context: &str) -> Result<Prompt, Failure> {
    let date = query.date.as_ref().map(ToString::to_string).unwrap_or_default();
    fill(template, &answer_variables(context, &query.text, &date))
}

/// The answer prompt with placeholders: an agent gets the question apart, and finds its own context.
pub fn agent_rules(template: &Template, query: &Query) -> Result<String, Failure> {
    let placeholder = Query { text: "(the user's message)".into(), date: query.date.clone() };
    let prompt = answer_prompt(template, &placeholder, "(what you recall from your own memory)")?;
    Ok(prompt.texts().collect::<Vec<_>>().join("\n\n"))
}

/// The length in bytes of the prefix that all answer prompts on one context share.
pub fn shared_by_questions(template: &Template, context: &str) -> usize {
    // Two probes that differ from their first character on, one with a date and one without.
    let [one, other] = [("A?", "2025-06-01"), ("B?", "")]
        .map(|(question, date)| fill(template, &answer_variables(context, question, date)).ok());
    one.zip(other).map_or(0, |(one, other)| one.common_prefix(&other))
}

/// Fills in a judge's template, so that the answer cannot close its section or open another.
pub fn judge_prompt(template: &Template, variables: &Value) -> Result<Prompt, Failure> {
    let mut variables = variables.clone();
    if let Some(Value::String(answer)) = variables.get_mut("answer") {
        *answer = escape_tags(template, answer);
    }
    fill(template, &variables)
}

/// Writes `&lt;` for the `<` of each tag in a text that marks a section of this template.
pub(crate) fn escape_tags(template: &Template, text: &str) -> String {
    fn name(tag: &str) -> &str {
        let tag = tag.trim_start_matches(|c: char| c.is_whitespace() || matches!(c, '/' | '\\'));
        tag.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
    }
    let sections: Vec<_> = template.0.split("</").skip(1).map(name).collect();
    let mut parts = text.split('<');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, tag| {
        let is_section = sections.iter().any(|it| it.eq_ignore_ascii_case(name(tag)));
        text + if is_section { "&lt;" } else { "<" } + tag
    })
}

/// Refuses an answer template that cannot work. The caller adds the file's name.
pub fn check_answer_template(template: &Template) -> Result<(), BadInput> {
    let example = answer_variables("A context.", "A question?", "2025-06-01");
    check(template, &example, &["question", "context"])
}

/// Refuses a judge template that cannot work for this benchmark. The caller adds the file's name.
pub fn check_judge_template(
    benchmark: &dyn Benchmark,
    template: &Template,
) -> Result<(), BadInput> {
    let rubric = (benchmark.about().example_rubric)();
    match benchmark.checks("A question?", &rubric, "An answer.").as_deref() {
        Ok([Check::Ask { variables, .. }, ..]) => check(template, variables, &["answer"]),
        _ => Err(BadInput::new(format!("`{}` has no judge", benchmark.about().name))),
    }
}

fn answer_variables(context: &str, question: &str, date: &str) -> Value {
    json!({ "context": context, "question": question, "date": date })
}

fn fill(template: &Template, variables: &Value) -> Result<Prompt, Failure> {
    let prompt = compile(template).and_then(|jinja| render(jinja, variables).map_err(refuse));
    prompt.map(|(prompt, _)| prompt).map_err(|error| Failure::new(Reason::Template, error.cause))
}

/// Gives the `system` and `user` blocks, and the whole text. Without a `user` block, the whole text
/// is the user's message.
fn render(mut jinja: Environment, variables: &Value) -> Result<(Prompt, String), Error> {
    jinja.set_fuel(Some(fuel::allowance(variables)));
    let template = jinja.get_template(NAME)?;
    // minijinja panics on some mistakes, such as `loop.cycle()`.
    let rendered = catch_unwind(AssertUnwindSafe(|| template.render_captured(Serde(variables))));
    let mut rendered = rendered.map_err(|_| Error::from(ErrorKind::InvalidOperation))??;
    let mut block = |name| match rendered.with_state_mut(|state| state.render_block(name)) {
        Err(error) if error.kind() == ErrorKind::UnknownBlock => Ok(None),
        text => text.map(|text| Some(text.trim().to_owned())),
    };
    let (system, user) = (block("system")?, block("user")?);
    let whole = rendered.into_output();
    let user = user.unwrap_or_else(|| whole.trim().to_owned());
    Ok((Prompt { system: system.filter(|text| !text.is_empty()), user, shared: 0 }, whole))
}

/// An environment with this template alone. A sweep fills in the same few for every call.
fn compile(template: &Template) -> Result<Environment<'static>, BadInput> {
    type Kept = LruCache<Arc<str>, Environment<'static>>;
    static KEPT: LazyLock<Mutex<Kept>> = LazyLock::new(|| Mutex::new(LruCache::new(MAX_COMPILED)));
    let compile = || {
        check_size(&template.0)?;
        let mut jinja = JINJA.clone();
        let source = fuel::metered(&template.0, jinja.syntax().clone());
        source.and_then(|source| jinja.add_template_owned(NAME, source)).map_err(refuse)?;
        Ok(jinja)
    };
    let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    kept.try_get_or_insert(Arc::clone(&template.0), compile).cloned()
}

fn check(template: &Template, example: &Value, required: &[&str]) -> Result<(), BadInput> {
    let jinja = compile(template)?;
    let known: Vec<_> = example.as_object().into_iter().flatten().map(|(key, _)| &**key).collect();
    let is_known =
        |name| known.contains(&name) || JINJA.globals().any(|(global, _)| global == name);
    let used = jinja.get_template(NAME).map_err(refuse)?.undeclared_variables(false);
    let unknown = used.iter().map(String::as_str).filter(|name| !is_known(name));
    if let Some((line, name)) = unknown.map(|name| (line_using(&template.0, name), name)).min() {
        let error = input::unknown("variable", name, &known);
        return Err(BadInput { cause: format!("line {line}: {}", error.cause), ..error });
    }
    if let Some(name) = required.iter().find(|name| !used.contains(**name)) {
        return Err(BadInput::new(format!("the template never uses `{name}`"))
            .hint(format!("write `{{{{ {name} }}}}` where it belongs")));
    }

    let (Prompt { system, user, .. }, whole) = render(jinja, example).map_err(refuse)?;
    let ink = |text: &str| text.split_whitespace().map(str::len).sum::<usize>();
    if user.is_empty() || ink(&whole) != ink(&user) + system.as_deref().map_or(0, ink) {
        return Err(BadInput::new("the template's blocks do not make a whole prompt").hint(
            "put all its text in `{% block system %}` and `{% block user %}`, or use neither",
        ));
    }
    Ok(())
}

fn check_size(source: &str) -> Result<(), BadInput> {
    let (mut tags, mut opening) = (0, Span::default());
    for (token, span) in tokens(source) {
        match token {
            Token::TemplateData(_) => continue,
            Token::VariableStart | Token::BlockStart => (tags, opening) = (tags + 1, span),
            _ => {}
        }
        let cause = if tags > MAX_TAGS {
            format!("the template has more than {MAX_TAGS} tags")
        } else if span.start_offset - opening.start_offset > MAX_TAG_LEN {
            format!("a tag does not close within {MAX_TAG_LEN} bytes")
        } else {
            continue;
        };
        return Err(BadInput::new(format!("line {}: {cause}", opening.start_line)));
    }
    Ok(())
}

/// The first line with a tag that holds a name. minijinja lists names without their places.
fn line_using(source: &str, name: &str) -> u16 {
    let first = tokens(source).find(|(token, _)| matches!(token, Token::Ident(it) if *it == name));
    first.map_or(1, |(_, span)| span.start_line)
}

/// They end at a syntax error, which parsing then reports.
fn tokens(source: &str) -> impl Iterator<Item = (Token<'_>, Span)> {
    tokenize(source, false, JINJA.syntax().clone()).map_while(Result::ok)
}

#[expect(clippy::needless_pass_by_value, reason = "it is given to `map_err`")]
fn refuse(error: Error) -> BadInput {
    BadInput::new(describe(&error))
}

fn describe(error: &Error) -> String {
    // An error in a block is wrapped in one that says no more than that.
    if let Some(inner) = std::error::Error::source(error).and_then(|source| source.downcast_ref()) {
        return describe(inner);
    }
    let line = error.line().map(|line| format!("line {line}: ")).unwrap_or_default();
    if error.kind() == ErrorKind::OutOfFuel {
        return format!("{line}the template takes too many steps or makes too much text");
    }
    let detail = error.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
    input::excerpt(&format!("{line}{}{detail}", error.kind()), 400)
}

//! Prompt templates: filling them in, and checking a user's before anything is paid for.

use std::num::NonZeroUsize;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use lru::LruCache;
use memsweep_domain::history::Query;
use memsweep_domain::model::{Prompt, Template};
use memsweep_domain::{BadInput, Failure, Key, Reason, input};
use minijinja::value::Serde;
use minijinja::{AutoEscape, Captured, Environment, Error, ErrorKind, UndefinedBehavior};
use serde_json::{Value, json};

use crate::benchmark::{Benchmark, Check};

/// Instructions that one rendering may run. The built-in prompts take a few hundred.
const FUEL: u64 = 100_000;
// minijinja recurses for each link of `a.b.c` and each `elif`. These keep it within the stack.
const MAX_TAG_LEN: usize = 1_000;
const MAX_TAGS: usize = 300;
const MAX_COMPILED: NonZeroUsize = NonZeroUsize::new(32).unwrap();

static JINJA: LazyLock<Environment> = LazyLock::new(|| {
    let mut jinja = Environment::new();
    let syntax = jinja.syntax().to_builder().trim_blocks(true).lstrip_blocks(true).build();
    jinja.set_syntax(syntax.expect("the delimiters are the default ones"));
    jinja.set_undefined_behavior(UndefinedBehavior::Strict);
    jinja.set_auto_escape_callback(|_| AutoEscape::None);
    jinja.set_fuel(Some(FUEL));
    jinja
});

/// Fills in an answer template's `context`, `question` and `date`, which is empty if there is none.
pub fn answer_prompt(template: &Template, query: &Query, context: &str) -> Result<Prompt, Failure> {
    let date = query.date.as_ref().map(ToString::to_string).unwrap_or_default();
    fill(template, &answer_variables(context, &query.text, &date))
}

/// The length in bytes of the prefix that all answer prompts on one context share.
pub fn shared_by_questions(template: &Template, context: &str) -> usize {
    // Two probes that differ from their first character on, one with a date and one without.
    let [one, other] = [("A?", "2025-06-01"), ("B?", "")]
        .map(|(question, date)| fill(template, &answer_variables(context, question, date)).ok());
    one.zip(other).map_or(0, |(one, other)| one.common_prefix(&other))
}

pub fn judge_prompt(template: &Template, variables: &Value) -> Result<Prompt, Failure> {
    fill(template, variables)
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
        _ => unreachable!("an example rubric asks a judge"),
    }
}

fn answer_variables(context: &str, question: &str, date: &str) -> Value {
    json!({ "context": context, "question": question, "date": date })
}

fn fill(template: &Template, variables: &Value) -> Result<Prompt, Failure> {
    let render = |compiled: Arc<(String, Environment)>| {
        let (name, jinja) = &*compiled;
        messages(&mut jinja.get_template(name)?.render_captured(Serde(variables))?)
    };
    let prompt = compiled(template).and_then(render);
    prompt.map_err(|error| Failure::new(Reason::Template, describe(&error)))
}

/// An environment with this template alone, and its name there. A sweep fills in the same few for
/// every call.
fn compiled(template: &Template) -> Result<Arc<(String, Environment<'static>)>, Error> {
    type Kept = LruCache<Arc<str>, Arc<(String, Environment<'static>)>>;
    static KEPT: LazyLock<Mutex<Kept>> = LazyLock::new(|| Mutex::new(LruCache::new(MAX_COMPILED)));
    let compile = || {
        // A template cannot hold its own hash, so under that name it cannot include itself.
        let (name, mut jinja) = (Key::of_bytes(template.0.as_bytes()).to_string(), JINJA.clone());
        jinja.add_template_owned(name.clone(), template.0.to_string())?;
        Ok(Arc::new((name, jinja)))
    };
    let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    kept.try_get_or_insert(Arc::clone(&template.0), compile).cloned()
}

/// The `system` and `user` blocks. Without a `user` block, the whole text is the user's message.
fn messages(rendered: &mut Captured) -> Result<Prompt, Error> {
    let mut block = |name| match rendered.with_state_mut(|state| state.render_block(name)) {
        Err(error) if error.kind() == ErrorKind::UnknownBlock => Ok(None),
        text => text.map(|text| Some(text.trim().to_owned())),
    };
    let (system, user) = (block("system")?, block("user")?);
    let user = user.unwrap_or_else(|| rendered.output().trim().to_owned());
    Ok(Prompt { system: system.filter(|text| !text.is_empty()), user, shared: 0 })
}

fn check(template: &Template, example: &Value, required: &[&str]) -> Result<(), BadInput> {
    check_size(&template.0)?;
    let refuse = |error: Error| BadInput::new(describe(&error));
    let compiled = JINJA.template_from_str(&template.0).map_err(refuse)?;

    let known: Vec<_> = example.as_object().into_iter().flatten().map(|(key, _)| &**key).collect();
    let is_known =
        |name| known.contains(&name) || JINJA.globals().any(|(global, _)| global == name);
    let used = compiled.undeclared_variables(false);
    let unknown = used.iter().map(String::as_str).filter(|name| !is_known(name));
    if let Some((line, name)) = unknown.map(|name| (line_using(&template.0, name), name)).min() {
        let error = input::unknown("variable", name, &known);
        return Err(BadInput { cause: format!("line {line}: {}", error.cause), ..error });
    }
    if let Some(name) = required.iter().find(|name| !used.contains(**name)) {
        return Err(BadInput::new(format!("the template never uses `{name}`"))
            .hint(format!("write `{{{{ {name} }}}}` where it belongs")));
    }

    let mut rendered = compiled.render_captured(Serde(example)).map_err(refuse)?;
    let Prompt { system, user, .. } = messages(&mut rendered).map_err(refuse)?;
    let ink = |text: &str| text.split_whitespace().map(str::len).sum::<usize>();
    if user.is_empty() || ink(rendered.output()) != ink(&user) + system.as_deref().map_or(0, ink) {
        return Err(BadInput::new("the template's blocks do not make a whole prompt").hint(
            "put all its text in `{% block system %}` and `{% block user %}`, or use neither",
        ));
    }
    Ok(())
}

fn check_size(source: &str) -> Result<(), BadInput> {
    for (index, (offset, tag)) in tags(source).enumerate() {
        let cause = if index == MAX_TAGS {
            format!("the template has more than {MAX_TAGS} tags")
        } else if tag.len() > MAX_TAG_LEN {
            format!("a tag does not close within {MAX_TAG_LEN} bytes")
        } else {
            continue;
        };
        return Err(BadInput::new(format!("line {}: {cause}", input::position(source, offset).0)));
    }
    Ok(())
}

/// The first line with a tag that holds a name. minijinja lists names without their places.
fn line_using(source: &str, name: &str) -> usize {
    let is_break = |c: char| !c.is_alphanumeric() && c != '_';
    let first = tags(source).find(|(_, tag)| tag.split(is_break).any(|word| word == name));
    input::position(source, first.map_or(0, |(offset, _)| offset)).0
}

/// Each `{{ … }}` and `{% … %}`, with its offset. One that never closes runs to the end.
fn tags(source: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let mut braces = source[end..].match_indices('{').map(|(offset, _)| end + offset);
        let start = braces.find(|brace| source[brace + 1..].starts_with(['{', '%']))?;
        let closer = if source[start..].starts_with("{{") { "}}" } else { "%}" };
        end = source[start..].find(closer).map_or(source.len(), |length| start + length);
        Some((start, &source[start..end]))
    })
}

fn describe(error: &Error) -> String {
    // An error in a block is wrapped in one that says no more than that.
    if let Some(inner) = std::error::Error::source(error).and_then(|source| source.downcast_ref()) {
        return describe(inner);
    }
    let line = error.line().map(|line| format!("line {line}: ")).unwrap_or_default();
    let detail = error.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
    input::excerpt(&format!("{line}{}{detail}", error.kind()), 400)
}

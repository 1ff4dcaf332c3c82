//! The context, the built-in prompts, and users' templates.

use memsweep_benchmarks::{
    all, answer_prompt, check_answer_template, check_judge_template, lay_out,
};
use memsweep_domain::Reason;
use memsweep_domain::history::{Hit, Query};
use memsweep_domain::model::Prompt;

use crate::fixtures::{CASES, Data, benchmark, hit, template, told_to_judge};

fn ask(source: &str, context: &str) -> Prompt {
    let query = Query { text: "Why?".into(), date: "2025-06-07".parse().ok() };
    answer_prompt(&template(source), &query, context).unwrap()
}

fn judged(data: &Data, question: usize) -> Vec<String> {
    let question = data.question(question);
    let checks =
        data.benchmark.checks(&question.query.text, &question.rubric, "AN ANSWER").unwrap();
    checks.iter().map(|check| told_to_judge(data.benchmark, check)).collect()
}

#[test]
fn hits_are_laid_out_under_their_sessions_and_dates() {
    let dated = Hit { date: "2025-06-01".parse().ok(), ..hit("a", &[1]) };
    let hits = [dated, hit("b", &[2, 5]), hit("c", &[])];
    assert_eq!(
        lay_out(&hits, 0, None),
        "[Session 1 | 2025-06-01]\na\n\n[Sessions 2, 5]\nb\n\n[Memory]\nc"
    );
    assert_eq!(lay_out(&hits, 2, None), "Only the last 1 of 3 entries are shown.\n\n[Memory]\nc");
    assert_eq!(lay_out(&hits, 9, None), "Only the last 0 of 3 entries are shown.");
    assert_eq!(lay_out(&[], 0, None), "Nothing was found in memory.");
}

#[test]
fn built_in_prompts_pass_the_checks_and_end_with_the_question() {
    for benchmark in all() {
        let judge = benchmark.about().judge_prompt;
        assert_eq!(check_judge_template(*benchmark, &template(judge)).is_err(), judge.is_empty());
        for (name, source) in benchmark.about().answer_prompts {
            check_answer_template(&template(source)).unwrap();
            // This one keeps the order of Memora's reference, for the paper protocol.
            let asks_first = (benchmark.about().name, *name) == ("memora", "plain");
            let user = ask(source, "a").user;
            let order = (user.starts_with("Question: Why?\n"), user.ends_with("Why?"));
            assert_eq!(order, (asks_first, !asks_first), "{name}");
        }
    }
}

#[test]
fn memoras_standard_prompt_gives_the_date_and_alone_prefers_the_latest_state() {
    let sources = |name| benchmark(name).about().answer_prompts.iter().map(|(_, source)| *source);
    let has =
        |source| (ask(source, "a").user.contains("is 2025-06-07."), source.contains("latest"));
    assert_eq!(sources("memora").map(has).collect::<Vec<_>>(), [(true, true), (false, false)]);
    assert!(!sources("subtlememory").any(|source| source.contains("latest")));
}

#[test]
fn memoras_judge_cannot_tell_which_verdict_passes() {
    let [presence, forgetting] = &judged(&Data::memora(), 0)[..] else { panic!("two criteria") };
    assert_eq!(presence, forgetting);
    assert!(["AN ANSWER", "Is it named?", "JSON"].iter().all(|part| presence.contains(part)));
    assert!(!presence.contains("Which film?"));
}

#[test]
fn atlass_judge_gets_its_answer_types_rule_and_no_question() {
    let [short, abstain] = [0, 1].map(|index| judged(&Data::atlas(), index).remove(0));
    assert!(short.contains("generously") && short.contains("Ann Lee"));
    assert!(!abstain.contains("generously") && abstain.contains("not knowing"));
    assert!(!short.contains("Who is it?"));
    assert!(!benchmark("atlas").about().judge_prompt.to_lowercase().contains("json"));
}

#[test]
fn subtlememorys_judge_sees_the_profile_only_on_cases_about_the_user() {
    let data = Data::subtlememory();
    let told = judged(&data, 0).remove(0);
    let parts = ["JSON", "claims clash", "Facts:\n- One.\n\nAccepted answers:\n- Unclear.\n- They"];
    assert!(parts.iter().all(|part| told.contains(part)), "{told}");
    assert!(!told.contains("A PROFILE"));
    assert!(judged(data.replace(CASES, "unrelated", "related"), 0)[0].contains("A PROFILE"));
}

#[test]
fn blocks_make_two_messages_and_values_are_left_alone() {
    let context = "<b> {{ question }} {% endblock %}";
    let source = "{% block system %}\n{{ context }}\n{% endblock %}\
                  {% block user %}{{ question }}{% endblock %}";
    assert_eq!(
        ask(source, context),
        Prompt { system: Some(context.into()), user: "Why?".into(), shared: 0 }
    );
    assert_eq!(
        ask("{{ context }} {{ question }}", "a"),
        Prompt { system: None, user: "a Why?".into(), shared: 0 }
    );
}

#[test]
fn a_bad_template_is_refused_with_its_line() {
    for (tail, expected) in [
        ("{{ question }", "line 2: syntax error"),
        ("dat\n{{ question }} {{ dat }}", "line 3: unknown variable `dat`; did you mean `date`?"),
        ("question", "the template never uses `question`"),
        ("{% block user %}\n{{ question | shout }}{% endblock %}", "line 3: unknown filter"),
        ("{% block user %}{{ question }}{% endblock %}", "the template's blocks do not"),
        ("{% block system %}{{ question }}{% endblock %}", "the template's blocks do not"),
        ("{% for _ in range(99999) %}{{ question }}{% endfor %}", "line 2: the template takes too"),
    ] {
        let source = template(&format!("{{{{ context }}}}\n{tail}"));
        let error = check_answer_template(&source).unwrap_err().inline();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn a_long_chain_in_a_template_does_not_overflow_the_stack() {
    let error = |source: String| check_answer_template(&template(&source)).unwrap_err().cause;
    let chain = |links| format!("{{{{ context }}}}{{{{ question{} }}}}", ".a".repeat(links));
    assert!(error(chain(490)).contains("undefined"));
    assert!(error(chain(100_000)).contains("does not close within 1000 bytes"));
    let filters = format!("{{{{ context }}}}{{{{ question{} }}}}", "|d".repeat(490));
    check_answer_template(&template(&filters)).unwrap();
    let disguised = format!("{{{{ '}}}}' ~ question{} }}}}", ".a".repeat(100_000));
    assert!(error(disguised).contains("does not close within 1000 bytes"));
    let branches = |n| format!("{{% if date %}}{}{{% endif %}}", "{% elif date %}".repeat(n));
    assert!(error(branches(298)).contains("never uses"));
    assert!(error(branches(100_000)).contains("more than 300 tags"));
}

#[test]
fn a_judge_template_is_checked_against_its_own_benchmark() {
    let check = |name, source| check_judge_template(benchmark(name), &template(source));
    assert!(check("atlas", "{{ question }} {{ gold }} {{ answer }}").is_ok());
    assert!(check("memora", "{{ gold }} {{ answer }}").unwrap_err().cause.contains("`gold`"));
    assert!(check("atlas", "{{ gold }}").unwrap_err().cause.contains("never uses `answer`"));
}

#[test]
fn a_template_that_fails_on_one_question_is_a_failure() {
    let query = Query { text: "Why?".into(), date: None };
    let source = template("{{ context }} {{ question }} {{ date[0] }}");
    check_answer_template(&source).unwrap();
    assert_eq!(answer_prompt(&source, &query, "a").unwrap_err().reason, Reason::Template);
}

#[test]
fn no_template_can_make_a_value_that_it_has_not_paid_for() {
    const TOO_MUCH: &str = "too many steps or makes too much text";
    let forty = |step: &str| format!("{{% set a = {step} %}}").repeat(40) + "{{ a ~ '' }}";
    let in_a_loop = |step: &str| {
        let each = format!("{{% set ns.a = {step} %}}");
        format!("{{% set ns = namespace(a=a) %}}{{% for _ in range(50000) %}}{each}{{% endfor %}}")
    };
    let mut cases = Vec::new();
    for step in ["a + a", "a * 2", "2 * a", "[a, a]", "a, a", "{1: a, 2: a}", "a|chain(a)"] {
        cases.push((forty(step), TOO_MUCH));
    }
    cases.extend([
        (forty("dict(x=a, y=a)"), TOO_MUCH),
        (forty("a ~ a"), TOO_MUCH),
        ("{% for _ in a %}{{ loop.cycle() }}{% endfor %}".into(), "invalid operation"),
        ("{{ [[0] * 99999999] * 99999999 ~ '' }}".into(), TOO_MUCH),
        ("{{ [0] | batch(9999, 'x' * 999999) | string }}".into(), TOO_MUCH),
        ("{% macro m(a) %}{{ m(a + a) }}{% endmacro %}{{ m(a) }}".into(), TOO_MUCH),
        (in_a_loop("ns.a + ns.a"), TOO_MUCH),
        (in_a_loop("ns.a[0:]"), TOO_MUCH),
        (in_a_loop("[ns.a]"), "nest more than 32 deep"),
        (in_a_loop("ns"), "only by its attributes"),
        (in_a_loop("loop"), "only by its attributes"),
        ("{% call dict(a=a) %}{% endcall %}".into(), "cannot use `call`"),
    ]);
    for (tail, expected) in cases {
        let source = format!("{{{{ context }}}}{{{{ question }}}}{{% set a = [1] %}}{tail}");
        let error = check_answer_template(&template(&source)).unwrap_err().cause;
        assert!(error.contains(expected), "{tail}: {error}");
    }
}

#[test]
fn paying_for_values_does_not_change_what_a_template_gives() {
    let query = Query { text: "é?".into(), date: None };
    for source in [
        "{{ 1 + 2 * 3 ** 2 // 4 * -(context|length) }} {{ ('-' * 3)[1:] ~ question * 2 }}",
        "{% set a, b = context.0, context [-1] %}{{ (a, b) }}{{ {'k': [a] + [b] * 2}.k }}",
        "{{ no is defined }} {{ no|default('é') }} {{ 1 is in [1] }} {{ not date and 0 < 1 < 2 }}",
        "{% for w in context|split|reverse if w != 'b' %}{{ loop.index * 2 }}{{ w -}} {% endfor %}",
        "{% set n = namespace(c=0) %}{% for _ in range(3) %}{% set n.c = n.c + 1 %}{% endfor %}{{ n.c }}",
        "{% macro m(x, y=question) %}{{ x if x else y }}{% endmacro %}{{ m('') }}{{ m(x=context) }}",
        "{% filter upper|trim %} {{ context }}{% endfilter %}{% set s|title %}a{% endset %}{{ s }}",
        "{% with d = dict(a=1) %}{% for k, v in d|items %}{{ k }}{{ v }}{% endfor %}{% endwith %}",
        "{% for x in [[1], 2] recursive %}{{ loop(x) if x is sequence else x }}{% endfor %}",
        "{% raw %}{{ a * b }}{% endraw %}{# c * d #}{{ '}} e * f' }}{{ context|split|list }}",
    ] {
        let variables = minijinja::context! { context => "a b c", question => "é?", date => "" };
        let expected = minijinja::Environment::new().render_str(source, variables).unwrap();
        assert_eq!(answer_prompt(&template(source), &query, "a b c").unwrap().user, expected);
    }
}

#[test]
fn a_template_can_work_on_a_context_of_any_real_size() {
    let query = Query { text: "Why?".into(), date: None };
    for (body, megabytes) in [("context", 44), ("context|lines|reverse|join('\\n')|trim", 4)] {
        let context = format!("{}\n", "a".repeat(99)).repeat(megabytes * 10_000);
        let source = template(&format!("{{% block user %}}{{{{ {body} }}}}{{% endblock %}}"));
        assert!(answer_prompt(&source, &query, &context).unwrap().user == context.trim());
    }
}

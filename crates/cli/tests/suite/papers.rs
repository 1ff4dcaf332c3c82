//! Presets, and the paper protocol that they follow.

use memsweep_testkit::{MemoryService, Reply, Server, Simulator, needs, shared};
use serde_json::{Value, json};

use crate::project::{Project, Ran, column, number};
use crate::stand_in::{self, asked, prompt};

/// Flags that narrow a preset to a little of the real data.
fn slice(preset: &str) -> String {
    let (folder, part) = match preset.split('-').next().unwrap() {
        "subtlememory" => ("subtlememory-excerpt", ""),
        "memora" => ("memora", "--horizon weekly --persona software_engineer --limit 3"),
        _ => ("atlas", "--persona benchmark_complex_001"),
    };
    format!("--preset {preset} --path {} {part}", shared().join("datasets").join(folder).display())
}

fn mem0() -> MemoryService {
    MemoryService::start_all()
        .into_iter()
        .find(|it| it.system == "mem0" && !it.self_hosted)
        .unwrap()
}

fn run(project: &Project, model: &str, service: &MemoryService, args: &str) -> Ran {
    let env = [
        ("OPENAI_BASE_URL", model),
        ("OPENAI_API_KEY", "key"),
        ("MEM0_BASE_URL", &service.server.url),
        ("MEM0_API_KEY", "key"),
    ];
    project.run_with(&env, &format!("run {args} --yes --format json"))
}

#[test]
fn with_no_terminal_a_preset_spends_nothing_unless_told_to_or_capped() {
    let (project, model) = (Project::new(), stand_in::start());
    let env = [("OPENAI_BASE_URL", model.url.as_str()), ("OPENAI_API_KEY", "key")];
    let args = "run --preset atlas --path sample --system bm25 --model openai/gpt-4o-mini \
                --judge builtin/rules --limit 1";
    assert!(project.run_with(&env, args).exits(2).stderr.contains("add --yes"));
    assert!(model.requests().is_empty());
    project.run_with(&env, &format!("{args} --budget-usd 1")).exits(0);
    assert_eq!(model.requests().len(), 1);
}

#[needs("python3", "shared")]
#[test]
fn each_preset_plans_with_no_key_and_runs_a_slice() {
    let simulator = Simulator::start("");
    for preset in memsweep_data::PRESETS {
        let (project, slice) = (Project::new(), slice(preset.name));
        let plan = project.run(&format!("plan {slice} --json")).exits(0).json();
        assert!(number(&plan["calls"]) > 0.0 && number(&plan["usd_priced"]) > 0.0, "{plan}");

        // Its cost comes before what it lacks.
        let refused = project.run(&format!("run {slice}")).exits(2).stderr;
        assert!(refused.find("Estimate: ").unwrap() < refused.find("error: ").unwrap());

        let at_hand = ["oracle", "full-context", "mem0"];
        let systems: Vec<_> = at_hand.into_iter().filter(|it| preset.text.contains(it)).collect();
        let (before, systems) = (simulator.count("calls"), systems.join(","));
        let args =
            format!("{slice} --system {systems} --model openai/reader --judge openai/judge-yes");
        let report = run(&project, &simulator.url, &mem0(), &args).exits(0).json();
        assert_eq!(
            (&report["sweep"], &report["provenance"]["protocol"]),
            (&preset.name.into(), &"paper".into())
        );
        assert!(simulator.count("calls") > before);
        assert!(report["notes"].to_string().contains("in memsweep's own words"));
        project.run(&format!("bundle {} --out verified.gz", preset.name)).exits(0);
    }
}

#[needs("shared")]
#[test]
fn subtlememory_is_written_and_asked_as_its_reference_does() {
    let (project, model, service) = (Project::new(), stand_in::start(), mem0());
    let slice = slice("subtlememory-waterfall");
    let args = format!("{slice} --system oracle,mem0 --model openai/gpt-5.4 --judge openai/judge");
    let report = run(&project, &model.url, &service, &args).exits(0).json();

    let writes: Vec<_> =
        service.searched().concat().iter().map(|write| write.texts.len()).collect();
    assert_eq!((writes.iter().max(), writes.iter().sum::<usize>()), (Some(&5), 106));
    let answers = asked(&model, "gpt-5.4");
    assert!(answers.iter().all(|it| it.json["max_completion_tokens"] == 16_384));
    let is_timed =
        |text: String| text.contains("<memories>\n1. ") && text.contains("m on 1 April, 2025: ");
    assert!(answers.iter().map(prompt).any(is_timed));

    let published = &report["published"][0];
    let overall = published["figures"].as_array().unwrap().iter().filter(|it| it["slice"] == "all");
    let accuracy: Vec<_> = overall.filter(|it| it["metric"] == "accuracy").collect();
    assert_eq!(column(accuracy.iter().copied().take(2), "published"), json!([85.41, 68.99]));
    assert!(accuracy.len() == 3 && accuracy.iter().all(|it| it["ci95"].is_array()));
    let reasons = published["reasons"].to_string();
    for reason in [
        "of 5 questions of full, and theirs of 1522",
        "judged by openai/judge",
        "oracle prints ids",
    ] {
        assert!(reasons.contains(reason), "{reasons}");
    }
    assert!(!reasons.contains("A-Mem"));
}

#[needs("shared")]
#[test]
fn memora_samples_without_a_date_and_judges_an_answer_that_the_cap_cut() {
    let model = Server::start(|request| {
        if request.json["model"] == "judge" {
            return stand_in::reply(request);
        }
        let choice = json!({"message": {"content": "It was"}, "finish_reason": "length"});
        Reply::new(200, json!({"choices": [choice]}).to_string())
    });
    let slice = slice("memora-systems");
    let (project, service) = (Project::new(), mem0());
    let args =
        |system| format!("{slice} --system {system} --model openai/reader --judge openai/judge");
    run(&project, &model.url, &service, &args("bm25")).exits(0);
    for request in asked(&model, "reader") {
        assert_eq!(
            (&request.json["temperature"], &request.json["max_tokens"]),
            (&0.7.into(), &500.into())
        );
        assert!(
            prompt(&request).contains(" (relevance: ") && !prompt(&request).contains("2025-06-07")
        );
    }

    // With no hits nobody is asked, and only the track of memory systems has the cap.
    run(&project, &model.url, &service, &args("no-context")).exits(0);
    assert_eq!(asked(&model, "reader").len(), 3);
    let report = run(&project, &model.url, &service, &args("full-context")).exits(3).json();
    assert_eq!(report["unscored"][0]["reason"], "cut_off");
}

#[needs("shared")]
#[test]
fn a_retired_model_is_named_and_its_substitute_is_set_beside_its_figures() {
    let (project, model) = (Project::new(), stand_in::start());
    let slice = slice("memora-models");
    let old =
        "--system full-context --model openrouter/anthropic/claude-sonnet-4.5 --judge openai/judge";
    let warning = project.run(&format!("plan {slice} {old}")).exits(0).stderr;
    assert!(warning.contains("retired on 2026-11-30"), "{warning}");
    assert!(
        warning.contains("--substitute claude-sonnet-4.5=openrouter/anthropic/claude-sonnet-5.5")
    );

    // A smoke run draws a question of each task.
    let args = format!("{slice} {old} --smoke --substitute claude-sonnet-4.5=openai/reader");
    let ran = run(&project, &model.url, &mem0(), &args).exits(0);
    let published = &ran.json()["published"][0];
    assert!(!ran.stderr.contains("retired"));
    assert_eq!(published["figures"][0]["published_for"], "anthropic/claude-sonnet-4.5");
    assert_eq!(published["figures"].as_array().unwrap().len(), 6);
    assert!(published["reasons"].to_string().contains("leaves the user's turns out"));
    let text = project.run("report memora-models").exits(0).stdout;
    assert!(text.contains("openai/reader stands in for openrouter/anthropic/claude-sonnet-4.5"));
    assert!(text.contains("beside Table 3"));
}

#[needs("shared")]
#[test]
fn the_references_yaml_is_formatted_as_python_would() {
    let yaml = r#"
llm_judge:
  system_prompt: |
    Say {{"label": 1}}
  user_prompt: |
    {{"q": "{question}"}} {generated_answer}
    {accepted_correct_answers_block}
    {relation_guidance_block}
    {source_guidance_block}
    {persona_context_block}
online_api:
  default:
    answer_prompt_subtlememory_v1_short_backup: "old {context} {question}"
    answer_prompt_subtlememory_v1_short: "{{% new #}} {context}\n  {question}"
    answer_prompt_subtlememory_v5_facts: "{facts} {question}"
"#;
    let (model, data) = (stand_in::start(), shared());
    let tables = format!(
        "[[benchmarks]]\nname = 'subtlememory'\npath = '{}'\njudges = 'p/judge'\nprompts = 'p.yaml#v1'\n\
         judge_prompt = 'p.yaml'\n[[systems]]\nname = 'no-context'",
        data.join("datasets/subtlememory-excerpt").display()
    );
    let project = Project::with_sweep(&model.url, &tables);
    project.write("p.yaml", yaml);
    project.run("run s.toml").exits(0);
    assert!(
        prompt(&asked(&model, "reader")[0])
            .starts_with("{% new #} Nothing was found in memory.\n  ")
    );
    let judged: Vec<Value> =
        asked(&model, "judge").into_iter().map(|it| it.json["messages"].clone()).collect();
    assert_eq!(judged[0][0]["content"], r#"Say {{"label": 1}}"#);
    let users: Vec<_> = judged.iter().map(|it| it[1]["content"].as_str().unwrap()).collect();
    assert!(users.iter().all(|it| it.starts_with("{\"q\": \"") && it.matches("\n- ").count() >= 3));
    assert!(users.iter().all(|it| it.contains("\nRelation: ") && it.contains("\nSource: user-")));
    assert_eq!(users.iter().filter(|it| it.contains("The user's profile")).count(), 1);

    project.edit("s.toml", "#v1", "#v5");
    assert!(project.run("run s.toml").exits(2).stderr.contains("nothing for `{facts}`"));
}

//! A key goes only to its own address, and text only to a provider that the user chose.

use std::collections::BTreeSet;

use memsweep_testkit::{Server, needs};

use crate::cluster::harness::Cluster;
use crate::project::{BM25, Project, SAMPLE, finish};
use crate::stand_in;

const ONE_QUESTION: &str = "run --benchmark atlas --path sample --limit 1";

fn keys(server: &Server) -> Vec<String> {
    let requests = server.requests().into_iter();
    let keys = requests.map(|it| it.headers["authorization"].to_str().unwrap().to_owned());
    keys.collect::<BTreeSet<_>>().into_iter().collect()
}

/// A sweep in the folder `exp`, which may have a `.env` of its own.
fn project(top: &str) -> Project {
    let project = Project::new();
    let sweep = format!("limit = 1\nanswer.models = 'openai/m'\n{top}\n{SAMPLE}\n{BM25}");
    project.write("exp/s.toml", sweep.replace("'sample'", "'../sample'\njudges = 'builtin/rules'"));
    project
}

#[test]
fn an_address_gets_the_key_that_is_beside_it_or_none() {
    let places = ["shell", ".env", "exp/.env"];
    for (of_key, of_address) in itertools::iproduct!(places, places).filter(|(a, b)| a != b) {
        for has_own_key in [true, false] {
            let (project, reseller) = (project(""), stand_in::start());
            let mut command = project.command("run exp/s.toml");
            command.env_remove("OPENAI_BASE_URL");
            let mut beside = vec![("OPENAI_BASE_URL", reseller.url.as_str())];
            beside.extend(has_own_key.then_some(("OPENAI_API_KEY", "resellers")));
            for (place, set) in
                [(of_key, vec![("OPENAI_API_KEY", "openais")]), (of_address, beside)]
            {
                let lines: Vec<_> = set.iter().map(|(name, it)| format!("{name}={it}")).collect();
                match place {
                    "shell" => _ = command.envs(set),
                    file => project.write(file, lines.join("\n")),
                }
            }
            if has_own_key {
                finish(&mut command).exits(0);
                assert_eq!(keys(&reseller), ["Bearer resellers"], "{of_key}, {of_address}");
            } else {
                assert!(finish(&mut command).exits(2).stderr.contains("set both in one place"));
                assert!(reseller.requests().is_empty());
            }
        }
    }
}

#[test]
fn a_resellers_key_does_not_follow_a_sweep_to_another_address() {
    let (reseller, other) = (stand_in::start(), stand_in::start());
    let project = project(&format!("providers.openai.base_url = '{}'", other.url));
    project.write(".env", format!("OPENAI_BASE_URL={}\nOPENAI_API_KEY=resellers", reseller.url));
    project.write("exp/.env", "OPENAI_API_KEY=others");
    finish(project.command("run exp/s.toml").env_remove("OPENAI_BASE_URL")).exits(0);
    assert_eq!(keys(&other), ["Bearer others"]);
}

#[test]
fn a_system_is_not_handed_one_sources_address_and_anothers_key() {
    let project = Project::new();
    let system = "[[systems]]\nname = 'mine'\ncommand = 'false'\ndescribe = false\ncan = 'search'\n\
                  sources = 's.toml'\npass_env = ['ZEP_API_KEY', 'ZEP_BASE_URL']";
    project.write("s.toml", format!("{SAMPLE}\n{system}"));
    project.write(".env", "ZEP_API_KEY=anothers");
    assert!(project.run("run s.toml").exits(2).stderr.contains("set both in one place"));
}

#[needs("redis-server")]
#[test]
fn a_worker_pairs_them_too() {
    let (project, reseller) = (project(""), stand_in::start());
    project.write(".env", format!("OPENAI_BASE_URL={}\nOPENAI_API_KEY=resellers", reseller.url));
    let mut cluster = Cluster::with_workers(project, 0);
    let mut worker = cluster.command("worker");
    worker.env_remove("OPENAI_BASE_URL").env("OPENAI_API_KEY", "openais");
    cluster.workers.push(cluster.start(&mut worker));
    finish(cluster.command("run exp/s.toml").env_remove("OPENAI_BASE_URL")).exits(0);
    assert_eq!(keys(&reseller), ["Bearer resellers"]);
}

#[test]
fn a_collector_gets_no_headers_that_were_set_for_another() {
    let (project, collector) = (Project::new(), stand_in::start());
    project.write(".env", format!("OTEL_EXPORTER_OTLP_ENDPOINT={}", collector.url));
    let env = [("OTEL_EXPORTER_OTLP_HEADERS", "authorization=anothers")];
    let ran = project.run_with(&env, &format!("{ONE_QUESTION} --system bm25")).exits(0);
    assert!(ran.stderr.contains("set both in one place") && collector.requests().is_empty());
}

#[test]
fn beside_a_local_reader_nothing_goes_to_openai_until_that_is_chosen() {
    let (project, local, openai) = (Project::new(), stand_in::start(), stand_in::start());
    let run = |more: &[(&str, &str)], args: &str| {
        let env = [
            ("ANSWER_LLM_MODEL", "reader"),
            ("ANSWER_LLM_BASE_URL", &local.url),
            ("ANSWER_LLM_API_KEY", "routers"),
            ("OPENAI_BASE_URL", &openai.url),
            ("OPENAI_API_KEY", "openais"),
        ];
        project.run_with(&[&env, more].concat(), &format!("{ONE_QUESTION} {args}"))
    };
    for judge in [
        &[("JUDGE_LLM_MODEL", "judge")][..],
        &[("JUDGE_LLM_MODEL", "gpt-4o")],
        &[("JUDGE_LLM_MODEL", "openai/judge"), ("JUDGE_LLM_API_KEY", "routers")],
    ] {
        assert!(run(judge, "--system bm25").exits(2).stderr.contains("set JUDGE_LLM_BASE_URL"));
    }
    for system in ["naive-rag", "mem0-oss"] {
        let refused = run(&[], &format!("--system {system}")).exits(2).stderr;
        assert!(refused.contains("would send the conversations to `openai/"), "{refused}");
    }
    let own = "--substitute text-embedding-3-small=answer/embedder --judge builtin/rules";
    run(&[], &format!("--system naive-rag {own}")).exits(0);
    assert!(openai.requests().is_empty());

    run(&[("JUDGE_LLM_MODEL", "openai/judge")], "--system naive-rag").exits(0);
    assert_eq!(keys(&openai), ["Bearer openais"]);
}

#[test]
fn an_address_that_cannot_be_read_is_not_passed_over() {
    let project = project("");
    project
        .write(".env", "OPENAI_API_KEY=resellers\nOPENAI_BASE_URL=http://127.0.0.1:9 (reseller)");
    assert!(
        project.run("run exp/s.toml").exits(2).stderr.contains(".env:2: this is not NAME=value")
    );
}

#[test]
fn no_proxy_gets_what_is_meant_for_this_machine() {
    let (local, proxy) = (stand_in::start(), stand_in::start());
    let env = [
        ("OPENAI_BASE_URL", local.url.as_str()),
        ("OPENAI_API_KEY", "key"),
        ("HTTP_PROXY", &proxy.url),
        ("ALL_PROXY", &proxy.url),
    ];
    project("").run_with(&env, "run exp/s.toml").exits(0);
    assert_eq!((local.requests().len(), proxy.requests().len()), (1, 0));
}

#[test]
fn no_key_is_sent_where_either_of_two_could_be_meant() {
    let reseller = stand_in::start();
    let twice = project("");
    let lines = "OPENAI_API_KEY=openais\nOPENAI_API_KEY=resellers\nOPENAI_BASE_URL=";
    twice.write(".env", format!("{lines}{}", reseller.url));
    assert!(twice.run("run exp/s.toml").exits(2).stderr.contains("is set twice"));

    let table = "providers.openai = { api_key_env = 'OPENAI_API_KEY', base_url = 'URL' }";
    let apart = project(&table.replace("URL", &reseller.url));
    apart.write("exp/.env", "OPENAI_API_KEY=resellers");
    let mut command = apart.command("run exp/s.toml");
    let ran = finish(command.env("OPENAI_API_KEY", "openais").env_remove("OPENAI_BASE_URL"));
    assert!(ran.exits(2).stderr.contains("either may be for"));
    assert!(reseller.requests().is_empty());
}

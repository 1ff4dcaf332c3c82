//! Hosted systems. Each test runs every adapter at once, against a stand-in for its service.

mod cleaning;
mod contract;
mod leaderboard;
mod losses;
mod real_servers;
mod upkeep;

use memsweep_benchmarks::Selection;
use memsweep_testkit::{MemoryService, Stored};

use crate::project::Project;

const ONE_WORLD: &str = "personas = 'benchmark_bakery'";

fn label(service: &MemoryService) -> String {
    format!("{}{}", service.system, if service.self_hosted { "-own" } else { "" })
}

fn only(labels: &[&str]) -> Vec<MemoryService> {
    let mut services = MemoryService::start_all();
    services.retain(|service| labels.contains(&label(service).as_str()));
    services
}

/// Writes a sweep of the sample's data that stops after search. The last three go on from within
/// the tables of its benchmark, each provider and each system.
fn write_sweep(
    project: &Project,
    services: &[MemoryService],
    [benchmark, provider, system]: [&str; 3],
) {
    let tables = services.iter().map(|service| {
        let (label, MemoryService { system: name, self_hosted, server, .. }) =
            (label(service), service);
        let provider = if provider.contains("index_timeout") {
            provider.to_owned()
        } else {
            format!("index_timeout = '20s'\n{provider}")
        };
        format!(
            "[providers.{label}]\nbase_url = '{}'\napi_key_env = ''\n{provider}\n\
             [[systems]]\nname = '{name}'\nlabel = '{label}'\n\
             options.provider = '{label}'\noptions.self_hosted = {self_hosted}\n{system}\n",
            server.url
        )
    });
    let tables = tables.collect::<Vec<_>>().concat();
    project.write(
        "s.toml",
        format!("[[benchmarks]]\nname = 'atlas'\npath = 'sample'\n{benchmark}\n{tables}"),
    );
}

fn sweep_of(services: &[MemoryService], more: [&str; 3]) -> Project {
    let project = Project::new();
    write_sweep(&project, services, more);
    project
}

/// Each message of a history, with its session.
type Transcript = Vec<(String, String)>;

/// The sample's histories: the bakery, the choir and the survey.
fn histories(project: &Project) -> Vec<Transcript> {
    let (mut all, atlas) = (Vec::new(), memsweep_benchmarks::find("atlas").unwrap());
    let mut keep = |history: memsweep_domain::history::History| {
        let messages = history.sessions.iter().flat_map(|session| {
            session
                .turns
                .iter()
                .map(|turn| (format!("session-{:04}", session.id.0), turn.text.clone()))
        });
        all.push(messages.collect());
    };
    atlas.load(&project.path("sample"), &Selection::default(), &mut keep).unwrap();
    all
}

/// That the memories which were searched are just these histories, each message once and in order.
#[track_caller]
fn assert_searched(service: &MemoryService, expected: &[Transcript]) {
    let transcript = |writes: Vec<Stored>| -> Transcript {
        writes
            .iter()
            .flat_map(|w| w.texts.iter().map(|text| (w.session.clone(), text.clone())))
            .collect()
    };
    let mut searched: Vec<_> = service.searched().into_iter().map(transcript).collect();
    let mut expected = expected.to_vec();
    searched.sort();
    expected.sort();
    assert_eq!(searched, expected, "{}", label(service));
}

/// The labels of the systems that a report warns of in these words.
fn warned(report: &serde_json::Value, words: &str) -> String {
    let notes = report["notes"].as_array().unwrap().iter().filter_map(|note| note.as_str());
    let systems =
        notes.filter(|note| note.contains(words)).filter_map(|note| note.split(' ').nth(1));
    systems.collect::<Vec<_>>().join(" ")
}

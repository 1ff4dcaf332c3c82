//! Mistakes that would otherwise pass for a low score, or keep an old one.

use memsweep_testkit::{Server, eventually, needs};

use super::{noted, on_the_bakery, project, python, serve, system};
use crate::stand_in;

#[needs("python3")]
#[test]
fn work_that_outlasts_flush_fails_the_build() {
    let project = project();
    let (seen, log) = (project.path("seen"), project.path("calls.jsonl"));
    let server = Server::start(move |request| {
        std::fs::write(&seen, "").unwrap();
        eventually("flush", || {
            std::fs::read_to_string(&log).ok().filter(|it| it.contains("flushed"))
        });
        // Its reply to `flush` follows that note at once.
        std::thread::sleep(std::time::Duration::from_secs(2));
        stand_in::reply(request)
    });
    on_the_bakery(&project, &server.url, &system(&project, "Hasty", "model = 'p/writer'"));
    assert!(
        project.run("run s.toml").exits(3).stdout.contains("still calling its model after `flush`")
    );
}

#[needs("python3")]
#[test]
fn a_memory_that_its_service_lost_is_unscored_and_then_built_again() {
    let (project, server) = (project(), stand_in::start());
    on_the_bakery(&project, &server.url, &system(&project, "Remote", ""));
    project.run("run s.toml").exits(0);
    let files = std::fs::read_dir(project.path("")).unwrap().map(Result::unwrap);
    let kept = files.filter(|it| it.file_name().to_string_lossy().starts_with("memsweep-"));
    kept.for_each(|it| std::fs::remove_file(it.path()).unwrap());
    assert!(project.run("run s.toml --top-k 3").exits(3).stdout.contains("8 memory_vanished"));
    project.run("run s.toml --top-k 3").exits(0);
    assert_eq!(noted(&project, "add").len(), 12);
}

#[needs("python3")]
#[test]
fn a_child_that_cannot_be_reused_costs_no_question() {
    let (project, server) = (project(), stand_in::start());
    project.write("ranking.txt", "");
    let table =
        system(&project, "Shortlived", "") + "processes = 1\nsearch_sources = 'ranking.txt'";
    on_the_bakery(&project, &server.url, &table);
    project.run("run s.toml").exits(0);
}

#[needs("python3")]
#[test]
fn a_server_that_runs_old_code_is_refused() {
    let project = project();
    let (_server, url) = serve(&project, "systems:Keeper");
    let table = format!("[[systems]]\nname = 'served'\nurl = '{url}'");
    on_the_bakery(&project, crate::project::NOWHERE, &table);
    project.run("plan s.toml").exits(0);
    project.write("systems.py", project.read("systems.py") + "# edited");
    assert!(project.run("plan s.toml").exits(2).stderr.contains("restart the server"));
}

#[cfg(unix)]
#[needs("python3")]
#[test]
fn a_program_is_hashed_by_whatever_path_it_is_named() {
    let (project, python) = (project(), python());
    // It answers `describe` alone, and names no file.
    let program = r#"import json, os, socket
link = socket.create_connection(os.environ["MEMSWEEP_BRIDGE"].split(":")).makefile("rw")
print(json.dumps({"token": os.environ["MEMSWEEP_BRIDGE_TOKEN"]}), file=link, flush=True)
result = {"id": json.loads(link.readline())["id"], "result": {"protocol": 1, "can": ["search"]}}
print(json.dumps(result), file=link, flush=True)
"#;
    project.write("program", format!("#!{python}\n{program}"));
    let (file, executable) =
        (project.path("program"), std::os::unix::fs::PermissionsExt::from_mode(0o755));
    std::fs::set_permissions(&file, executable).unwrap();
    std::os::unix::fs::symlink(&file, project.path("link")).unwrap();
    for command in [format!("['{}']", file.display()), format!("['{python}', 'link']")] {
        on_the_bakery(
            &project,
            crate::project::NOWHERE,
            &format!("[[systems]]\nname = 'x'\ncommand = {command}"),
        );
        let [before, after] = [0, 1].map(|_| {
            project.write("program", project.read("program") + "#\n");
            project.run("run s.toml --format json").exits(3).json()["provenance"]["systems"][0]
                    ["code_hash"]
                    .take()
        });
        assert_ne!(before, after, "{command}");
    }
}

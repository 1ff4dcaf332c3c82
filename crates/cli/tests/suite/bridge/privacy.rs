//! What a failure quotes, and what other users of the machine can reach.

use memsweep_testkit::needs;

use super::{project, python, searching, serve, started_by};

#[needs("python3")]
#[test]
fn a_failure_quotes_no_secret_from_env_options_or_the_command() {
    let (project, python) = (project(), python());
    project.write("main.py", "import memsweep, systems\nmemsweep.serve(systems.Talkative)");
    let (_server, url) = serve(&project, "systems:Talkative");
    let command = |file: &str| {
        format!(
            "command = ['{python}', '{file}', '--token', 'hush-1']\npass_env = 'PIN_PASSWORD'\nenv = {{ DATABASE = 'postgres://me:hush-2@db' }}"
        )
    };
    project.write("broken.py", "import os, sys\nsys.exit(f'{sys.argv} {os.getenv(\"DATABASE\")}')");
    for (how, code) in
        [(command("main.py"), 3), (format!("url = '{url}'"), 3), (command("broken.py"), 2)]
    {
        searching(&project, &started_by(&project, &how, "password = 'hush-3'"));
        let ran = project.run_with(&[("PIN_PASSWORD", "hush-4")], "run s.toml").exits(code);
        let said = ran.stdout + &ran.stderr;
        assert!(said.contains("[withheld-") && !said.contains("hush-"), "{said}");
    }
    assert!(!project.store_as_text().contains("hush-4"));
}

#[cfg(target_os = "linux")]
#[needs("python3", "root")]
#[test]
fn a_server_talks_only_to_its_own_user_and_is_trusted_only_by_them() {
    use std::process::Command;

    use memsweep_testkit::{Process, eventually, free_port};

    use crate::project::finish;

    let (project, python) = (project(), python());
    let as_nobody = |code: String| {
        let mut command = Command::new(&python);
        let imports = "import encodings.idna, http.client, os, socket, time";
        command.args(["-c", &format!("{imports}\nos.setuid(65534)\n{code}")]);
        command
    };
    let (_server, url) = serve(&project, "systems:Keeper");
    let ask = format!(
        "it = http.client.HTTPConnection('{}')\nit.request('POST', '/', '{{\"id\": 1, \"op\": \"describe\"}}')\nprint(it.getresponse().status)",
        url.trim_start_matches("http://")
    );
    assert_eq!(finish(&mut as_nobody(ask)).exits(0).stdout.trim(), "403");

    let port = free_port();
    let mut listen =
        as_nobody(format!("it = socket.create_server(('127.0.0.1', {port}))\ntime.sleep(600)"));
    let _stranger = Process::start(&mut listen, &project.path("log")).unwrap();
    eventually("its port", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());
    searching(
        &project,
        &started_by(&project, &format!("url = 'http://127.0.0.1:{port}'\ntimeout = '5s'"), ""),
    );
    assert!(project.run("run s.toml").exits(2).stderr.contains("is run by user 65534"));
}

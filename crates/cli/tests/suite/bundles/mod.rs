//! Bundles: what they hold, what verifying finds, and seeding and judging again elsewhere.

#[cfg(target_os = "linux")]
mod limits;
mod rejudging;
mod rules;
mod seeding;
mod verifying;

use std::fs::File;
use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use memsweep_domain::Key;
use memsweep_testkit::{Request, Server};
use serde_json::{Value, json};

use crate::project::{BM25, Project, SAMPLE};
use crate::stand_in;

const PRICES: &str = "[prices.p]\ninput = 1\noutput = 2";

/// Has run `s`, with a model and the rules as judges, and bundled it as `s.gz`.
fn author() -> (Project, Server) {
    let server = stand_in::start();
    let rest =
        format!("{PRICES}\n{SAMPLE}\njudges = ['p/judge', 'p/judge-2', 'builtin/rules']\n{BM25}");
    let project = Project::with_sweep(&server.url, &rest);
    project.run("run s.toml").exits(0);
    project.run("bundle s --out s.gz").exits(0);
    (project, server)
}

/// Has imported the export of that sweep as `imported`, cleaned up, and bundled it as `s.gz`.
fn importer() -> (Project, Server) {
    let (project, server) = author();
    project.write("all.jsonl", project.run("export s").exits(0).stdout);
    project.run("import all.jsonl --sweep s.toml --name imported").exits(0);
    project.run("clean --sweep imported --yes").exits(0);
    std::fs::remove_file(project.path("s.gz")).unwrap();
    project.run("bundle imported --out s.gz").exits(0);
    (project, server)
}

/// True of about half of all requests, and always of the same ones.
fn by_chance(request: &Request) -> bool {
    Key::of_bytes(&request.body).0[0].is_multiple_of(2)
}

/// Someone who has that file, and neither the data nor a sweep file.
fn reader_of(author: &Project) -> Project {
    let reader = Project::new();
    std::fs::remove_dir_all(reader.path("sample")).unwrap();
    std::fs::copy(author.path("s.gz"), reader.path("s.gz")).unwrap();
    reader
}

fn unpacked(project: &Project, file: &str) -> String {
    let mut text = String::new();
    GzDecoder::new(File::open(project.path(file)).unwrap()).read_to_string(&mut text).unwrap();
    text
}

fn packed(text: &[u8]) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    packer.write_all(text).unwrap();
    packer.finish().unwrap()
}

/// Writes `s.gz` again as `forged.gz`, with some lines changed and the digest made to fit.
fn forge(project: &Project, change: impl FnOnce(&mut Vec<Value>)) {
    let text = unpacked(project, "s.gz");
    let mut lines: Vec<Value> = text.lines().map(|line| line.parse().unwrap()).collect();
    lines.pop();
    change(&mut lines);
    let text = lines.iter().map(|line| line.to_string() + "\n").collect::<String>();
    let digest = json!({"digest": Key::of_bytes(text.as_bytes())});
    project.write("forged.gz", packed(format!("{text}{digest}\n").as_bytes()));
}

/// The output of one of the first cell's jobs: 2 is its answer, and its judges follow.
fn output(lines: &mut [Value], place: usize) -> &mut Value {
    let key = first(lines, "cell")["jobs"][place].clone();
    let job = lines.iter_mut().find(|line| line["job"]["key"] == key).unwrap();
    &mut job["job"]["state"]["done"]["output"]
}

fn first<'a>(lines: &'a mut [Value], kind: &str) -> &'a mut Value {
    lines.iter_mut().find_map(|line| line.get_mut(kind)).unwrap()
}

fn flip(lines: &mut [Value], judge: usize) {
    let passed = &mut output(lines, 3 + judge)["votes"][0]["Ok"]["passed"];
    *passed = (*passed == false).into();
}

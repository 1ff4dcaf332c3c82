//! A system named by its file, its options and grids, and the history of its revisions.

use std::process::Command;

use memsweep_testkit::needs;
use serde_json::{Value, json};

use super::{noted, path_to_python, project};
use crate::project::{Project, Ran, column, finish, overall};

const MINE: &str = "
import ranking
from systems import Keeper

class Mine(Keeper):
    search_options = ['last']
    search_sources = ['ranking.py']

    def search(self, query, top_k):
        self.note('options', {k: v for k, v in self.options.items() if k != 'log'})
        return ranking.rank(super().search(query, top_k), self.options.get('last', 1))
";

fn mine() -> Project {
    let project = project();
    project.write("mine.py", MINE);
    project.write("ranking.py", "def rank(hits, last):\n    return hits[-last:]\n");
    project
}

fn run(project: &Project, flags: &str) -> Ran {
    let data = "--benchmark atlas --path sample --persona benchmark_bakery";
    let log = project.path("calls.jsonl");
    let args = format!("run {data} --format json --option log={} {flags}", log.display());
    project.run_with(&[("PATH", &path_to_python())], &args)
}

fn labels(report: &Value) -> Value {
    column(overall(report, "gold_in_context"), "system")
}

#[needs("python3")]
#[test]
fn variants_that_differ_in_search_alone_share_a_memory() {
    let project = mine();
    let report = run(&project, "--system mine.py --grid last=1,6").exits(0).json();
    assert_eq!(labels(&report), json!(["mine@last=1", "mine@last=6"]));
    assert_eq!(overall(&report, "gold_in_context")[1]["value"], 100.0);
    assert_eq!(noted(&project, "add").len(), 6);

    project.edit("ranking.py", "hits[-last:]", "hits[:last]");
    assert_eq!(run(&project, "--system mine.py --grid last=1,6").exits(0).json()["revision"], 2);
    assert_eq!((noted(&project, "add").len(), noted(&project, "search").len()), (6, 32));

    let report = run(&project, "--system mine.py --grid last=1,6 --grid drops=[[1],[2]]");
    assert_eq!(labels(&report.exits(0).json()).as_array().unwrap().len(), 4);
    assert_eq!(noted(&project, "add").len(), 18, "one memory for each value of `drops`");
}

#[needs("python3")]
#[test]
fn an_option_is_json_or_text_and_goes_to_the_systems_that_have_it() {
    let project = mine();
    let options = "--option last=2 --option strict=False --option word=rye --option mine.n=0.5";
    let report = run(&project, &format!("--system mine,bm25 {options}")).exits(0).json();
    assert_eq!(labels(&report), json!(["mine", "bm25"]));
    let expected = json!({"last": 2, "strict": false, "word": "rye", "n": 0.5});
    assert_eq!(noted(&project, "options")[0][2], expected);
}

#[needs("python3")]
#[test]
fn a_mistake_in_a_system_an_option_or_a_grid_is_named() {
    let project = mine();
    for (flags, cause) in [
        ("--system mien.py", "there is no file"),
        ("--system mine.py:Yours", "Yours"),
        ("--system mine.py --option last", "KEY=VALUE"),
        ("--system mine.py --grid last=", "the grid has no value for `last`"),
        ("--system mine.py --grid last=1,1", "twice"),
        ("--system mine.py --grid top_k=0", "a whole number above 0"),
        ("--system mine.py --grid last=1 --grid last=2", "given twice"),
        ("--system mine.py,bm25 --option bm52.k1=2", "no system `bm52`"),
        ("--system mine.py --option mine.py.top_k=2", "--top-k"),
        ("--system mine.py --grid top_k=1,2 --top-k 7", "not both"),
        ("--system bm25", "log"),
    ] {
        let stderr = run(&project, flags).exits(2).stderr;
        assert!(stderr.contains(cause), "{flags}: {stderr}");
    }
    assert_eq!(noted(&project, "add").len(), 0);
}

#[needs("python3", "git")]
#[test]
fn list_gives_each_revision_with_its_note_its_commit_and_its_scores() {
    let project = mine();
    let git = |args: &str| {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.org"]);
        finish(git.args(args.split(' ')).current_dir(project.path(""))).exits(0).stdout
    };
    ["init", "add *.py", "commit --no-gpg-sign -m first"].map(git).concat();
    let commit = git("rev-parse HEAD").trim().to_owned();
    let first = run(&project, "--system mine.py --note newest").exits(0).json();
    project.edit("ranking.py", "hits[-last:]", "hits");
    run(&project, "--system mine.py --note all").exits(0);
    run(&project, "--system mine.py").exits(0);

    let listed = project.run("list --json").exits(0).json();
    let revisions = listed.as_array().unwrap();
    assert_eq!(column(revisions, "note"), json!(["newest", "all"]));
    assert_eq!(column(revisions, "git_commit"), json!([commit, format!("{commit}-dirty")]));
    let values = [&overall(&first, "gold_in_context")[0]["value"], &json!(100.0)];
    assert_eq!(column(revisions.iter().map(|it| &it["scores"][0]), "value"), json!(values));
    let text = project.run("list atlas --last 1").exits(0).stdout;
    assert!(text.contains("atlas@2") && text.contains("100.0") && !text.contains("atlas@1"));
}

#[needs("python3")]
#[test]
fn a_build_that_uses_what_is_declared_for_search_alone_fails() {
    for (used, cause) in [
        ("ranking.rank([], 1)", "search_sources"),
        ("self.options.get('last', 1)", "search_options"),
    ] {
        let project = mine();
        project.write("mine.py", format!("{MINE}\n    def add(self, session):\n        {used}\n"));
        let report = run(&project, "--system mine.py").exits(3).json();
        assert!(
            report["unscored"][0]["example"].to_string().contains(cause),
            "{}",
            report["unscored"]
        );
    }
}

#[needs("python3")]
#[test]
fn systems_and_values_that_look_alike_get_labels_of_their_own() {
    let project = mine();
    project.write("v2/mine.py", "from systems import Keeper\nclass Other(Keeper): pass");
    let report = run(&project, "--system mine.py,v2/mine.py --grid mine.py.word=Rye,rye");
    assert_eq!(
        labels(&report.exits(0).json()),
        json!(["mine.py@word=#1", "mine.py@word=#2", "v2/mine.py"])
    );
}

//! The manual's commands run and print what it says, and its links lead somewhere.
//!
//! Downloads are the shared folder's copies, and OpenAI is a stand-in.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use itertools::Itertools;
use memsweep_testkit::{Server, needs, shared};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use walkdir::WalkDir;

use crate::bridge::{path_to_python, repository};
use crate::project::{Project, finish};
use crate::stand_in;

#[derive(Default)]
struct Page {
    /// Each block's info string and text.
    blocks: Vec<(String, String)>,
    links: Vec<String>,
    anchors: Vec<String>,
}

fn read(file: &Path) -> Page {
    let (markdown, mut page) = (fs::read_to_string(file).unwrap(), Page::default());
    let (mut info, mut text) = (String::new(), String::new());
    for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(given))) => {
                (info, text) = (given.to_string(), String::new());
            }
            Event::Start(Tag::Heading { .. }) => text.clear(),
            Event::Text(part) | Event::Code(part) => text += &part,
            Event::End(TagEnd::CodeBlock) => page.blocks.push((info.clone(), text.clone())),
            Event::End(TagEnd::Heading(_)) => {
                let words = text.to_lowercase().replace(' ', "-");
                page.anchors.push(
                    words.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), ""),
                );
            }
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                page.links.push(dest_url.to_string());
            }
            _ => {}
        }
    }
    page
}

fn pages_in(folder: &str) -> impl Iterator<Item = PathBuf> {
    let files = WalkDir::new(repository().join(folder)).sort_by_file_name().into_iter();
    files.map(|it| it.unwrap().into_path()).filter(|it| it.extension().is_some_and(|it| it == "md"))
}

#[test]
fn every_link_leads_somewhere_and_every_page_is_linked_to() {
    let pages =
        ["README.md", "CONTRIBUTING.md", "CHANGELOG.md", "docs"].into_iter().flat_map(pages_in);
    let (mut linked, mut broken) = (Vec::new(), Vec::new());
    for page in pages {
        for link in read(&page).links.iter().filter(|link| !link.starts_with("https://")) {
            let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if path.is_empty() { page.clone() } else { page.with_file_name(path) };
            if target.exists()
                && (anchor.is_empty() || read(&target).anchors.iter().contains(&anchor.to_owned()))
            {
                linked.push(target.canonicalize().unwrap());
            } else {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
    for page in pages_in("docs") {
        assert!(linked.contains(&page.canonicalize().unwrap()), "{}", page.display());
    }
}

/// A shell in the project's folder, where `memsweep` is this binary and its package can be imported.
fn shell(project: &Project, openai: &str) -> Command {
    let (binary, mut shell) = (project.command(""), Command::new("sh"));
    let folder = Path::new(binary.get_program()).parent().unwrap();
    shell.env_clear().envs(binary.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.env("PATH", format!("{}:{}", folder.display(), path_to_python()));
    shell.env("PYTHONPATH", repository().join("python")).env("PYTHONDONTWRITEBYTECODE", "1");
    shell.env("OPENAI_BASE_URL", openai).env("OPENAI_API_KEY", "test");
    shell.env("MEMSWEEP_DATA_DIR", project.path("downloads")).current_dir(project.path(""));
    shell
}

fn download(project: &Project) {
    for dataset in
        memsweep_data::datasets().iter().filter(|it| ["memora", "atlas"].contains(&&*it.name))
    {
        let folder = project.path(&format!("downloads/{}-{:.12}", dataset.name, dataset.commit));
        // The shared folder has these two only packed, and no page runs them.
        for horizon in ["monthly", "quarterly"].iter().filter(|_| dataset.name == "memora") {
            fs::create_dir_all(folder.join(horizon)).unwrap();
        }
        fs::create_dir_all(&folder).unwrap();
        for part in
            fs::read_dir(shared().join("datasets").join(&dataset.name)).unwrap().map(Result::unwrap)
        {
            symlink(part.path(), folder.join(part.file_name())).unwrap();
        }
    }
}

/// Does what a page says, in a new folder. Gives the number of its blocks that were run.
fn follow(page: &Path) -> usize {
    let project = Project::new();
    download(&project);
    // Every judge takes this for a verdict, and it does for an answer too.
    let openai = Server::start(|request| {
        let verdict =
            if stand_in::prompt(request).contains("JSON") { r#"{"answer": "yes"}"# } else { "YES" };
        stand_in::chat_from(request.json["model"].as_str().unwrap(), verdict)
    });
    let (mut printed, mut count) = (String::new(), 0);
    for (info, text) in read(page).blocks {
        let script = match (info.as_str(), info.split('"').nth(1)) {
            ("sh", _) => text.as_str(),
            ("python", _) => {
                project.write("script.py", &text);
                "python3 script.py"
            }
            (_, Some(title)) => {
                project.write(title, text);
                continue;
            }
            ("text output", _) => {
                assert!(
                    text.lines().all(|line| printed.contains(line)),
                    "{}: {text}\n{printed}",
                    page.display()
                );
                continue;
            }
            _ => continue,
        };
        let ran = finish(shell(&project, &openai.url).args(["-ec", script]));
        assert_eq!(ran.code, 0, "{}: {text}\n{}\n{}", page.display(), ran.stdout, ran.stderr);
        (printed, count) = (ran.stderr + &ran.stdout, count + 1);
    }
    count
}

#[needs("python3", "shared")]
#[test]
fn the_readme_and_the_tutorial_work() {
    assert!(follow(&repository().join("README.md")) > 0);
    assert!(follow(&repository().join("docs/tutorial.md")) > 0);
}

#[needs("python3", "shared")]
#[test]
fn the_guides_work() {
    assert!(pages_in("docs/guides").filter(|page| follow(page) > 0).count() >= 10);
}

#[needs("uv")]
#[test]
fn the_schema_takes_the_sweeps_that_memsweep_ships_and_no_misspelt_key() {
    let project = Project::new();
    project.write("schema.json", project.run("schema").exits(0).stdout);
    let is_valid = |text: &str| {
        project.write("s.toml", text);
        let mut check = Command::new("uv");
        check.args([
            "tool",
            "run",
            "--quiet",
            "check-jsonschema",
            "--schemafile",
            "schema.json",
            "s.toml",
        ]);
        finish(check.current_dir(project.path(""))).code == 0
    };
    project.run("init").exits(0);
    let uncommented =
        project.read("sweep.toml").split_once("\nname").unwrap().1.replace("\n# ", "\n");
    assert!(is_valid(&format!("name{}", uncommented.replace("Any server", "# Any server"))));
    assert!(memsweep_data::PRESETS.iter().all(|preset| is_valid(preset.text)));
    for wrong in ["repeat = 2", "protocol = 'papers'", "[[systems]]\nname = 'bm25'\ntop_k = [0]"] {
        assert!(!is_valid(wrong), "{wrong}");
    }
}

#[needs("bash")]
#[test]
fn bash_completes_commands_and_flags() {
    let project = Project::new();
    project.write("script", project.run("completions bash").exits(0).stdout);
    let ask = "source ./script; COMP_WORDS=(memsweep run --bud); COMP_CWORD=2; _memsweep memsweep --bud run; echo $COMPREPLY";
    let completed = finish(Command::new("bash").args(["-c", ask]).current_dir(project.path("")));
    assert_eq!(completed.stdout, "--budget-usd\n");
}

//! Fetches from a server on loopback.

#![expect(clippy::unwrap_used, reason = "the helpers of tests may panic too")]

mod tarball;

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use memsweep_data::{Cache, Dataset, datasets};
use memsweep_testkit::{Reply, Server, needs, shared};
use serde_json::json;
use tar::EntryType;
use tarball::{Tarball, files};
use tempfile::TempDir;

const PINNED: &str = "be80b281d034f7d25ca4bbc8e5b9f943b2bd9dd9";
const OTHER: &str = "0123456789012345678901234567890123456789";
const PLACE: &str = "subtlememory-be80b281d034";

/// An empty cache, and a mirror that gives its replies in turn and then repeats the last.
struct Rig {
    dataset: &'static Dataset,
    cache: Cache,
    server: Server,
    home: TempDir,
}

impl Rig {
    fn new(name: &str, replies: Vec<Reply>) -> Self {
        let turn = AtomicUsize::new(0);
        let server = Server::start(move |_| {
            replies[turn.fetch_add(1, Relaxed).min(replies.len() - 1)].clone()
        });
        let home = tempfile::tempdir().unwrap();
        let cache = Cache { folder: home.path().join("cache"), mirror: Some(server.url.clone()) };
        let dataset = datasets().iter().find(|dataset| dataset.name == name).unwrap();
        Self { dataset, cache, server, home }
    }

    fn serving(name: &str, tarball: Tarball) -> Self {
        Self::new(name, vec![Reply::new(200, tarball.finish())])
    }

    async fn fetch(&self) -> PathBuf {
        self.cache.fetch(self.dataset, drop).await.unwrap()
    }

    /// The error of a fetch that must fail, and leave nothing but its lock.
    async fn refusal(&self) -> String {
        let error = self.cache.fetch(self.dataset, drop).await.unwrap_err().to_string();
        assert_eq!(fs::read_dir(&self.cache.folder).unwrap().count(), 1);
        error
    }

    fn verify(&self) -> bool {
        self.cache.set_aside_if_altered(self.dataset).unwrap();
        self.cache.find(self.dataset).is_some()
    }

    fn downloads(&self) -> usize {
        self.server.requests().len()
    }
}

/// Made-up data with SubtleMemory's layout and counts.
fn made_up(by_folder: &str, by_header: Option<&str>) -> Tarball {
    let mut tarball = Tarball::new(by_folder, by_header);
    tarball.file("LICENSE", "Apache");
    tarball.file("data/README.md", "Not data");
    tarball.file("configs/settings.json", "{}");
    for persona in 0..10 {
        // 432 of the 1,090 cases have a second question.
        let case = |case| json!({ "qas": vec!["?"; 1 + usize::from(persona * 109 + case < 432)] });
        let cases: Vec<_> = (0..109).map(case).collect();
        let folder = format!("data/subtlememory/persona_{persona}");
        tarball.file(&format!("{folder}/bench_instances.json"), json!(cases).to_string());
        tarball.file(&format!("{folder}/history_sessions.json"), "[]");
    }
    tarball
}

fn sound() -> Tarball {
    made_up(PINNED, Some(PINNED))
}

fn real_atlas() -> Tarball {
    let mut tarball = Tarball::new("main", None);
    tarball.folder("", &shared().join("datasets/atlas"));
    tarball
}

#[needs("shared")]
#[tokio::test]
async fn real_atlas_has_the_pinned_hash_and_an_altered_copy_is_mended() {
    let tarball = real_atlas();
    let rig = Rig::serving("atlas", tarball);
    let folder = rig.fetch().await;
    assert_eq!(files(&folder).len(), 100 + 1);
    fs::write(folder.join("simple_test_set/.DS_Store"), "stray").unwrap();
    assert!(rig.verify());

    let world = folder.join("complex_test_set/benchmark_complex_001.json");
    fs::rename(&world, world.with_file_name("benchmark_complex_000.json")).unwrap();
    assert!(!rig.verify());
    assert!(!folder.exists());
    rig.fetch().await;
    assert!(world.exists());
}

#[needs("shared", "xz")]
#[tokio::test]
async fn real_memora_has_the_pinned_hash() {
    let memora = shared().join("datasets/memora");
    let xz = Command::new("xz").arg("-dc").arg(memora.join("monthly-quarterly.tar.xz")).output();
    let xz = xz.unwrap();

    let mut tarball = Tarball::new("main", None);
    tarball.folder("data/weekly/", &memora.join("weekly"));
    for entry in tar::Archive::new(&*xz.stdout).entries().unwrap() {
        let entry = entry.unwrap();
        if entry.header().entry_type().is_file() {
            let path = format!("data/{}", entry.path().unwrap().display());
            tarball.file(&path, std::io::read_to_string(entry).unwrap());
        }
    }
    let rig = Rig::serving("memora", tarball);
    assert_eq!(files(&rig.fetch().await).len(), 27_614 + 30);
}

#[needs("shared")]
#[tokio::test]
async fn real_locomo_has_the_pinned_hash_and_is_kept_alone_with_its_licence() {
    let shared = shared();
    let mut tarball = Tarball::new("main", None);
    tarball.folder("data/", &shared.join("datasets/locomo"));
    tarball.file("data/personas.json", "{}");
    tarball.file("LICENSE.txt", "CC BY-NC");
    let rig = Rig::serving("locomo", tarball);
    assert_eq!(files(&rig.fetch().await), ["LICENSE.txt", "locomo10.json"]);
}

#[needs("shared")]
#[tokio::test]
async fn one_altered_byte_is_refused() {
    let mut tarball = real_atlas();
    let path = "complex_test_set/benchmark_complex_050.json";
    let mut world = fs::read(shared().join("datasets/atlas").join(path)).unwrap();
    world[1000] ^= 1;
    tarball.file(path, world);
    let rig = Rig::serving("atlas", tarball);
    assert!(rig.refusal().await.contains("its data hashes to"));
    assert_eq!(rig.downloads(), 1);
}

#[tokio::test]
async fn only_the_data_and_its_licence_are_kept_and_progress_is_told() {
    let bytes = sound().finish();
    let size = bytes.len() as u64;
    let rig = Rig::new("subtlememory", vec![Reply::new(200, bytes)]);
    assert_eq!((rig.cache.find(rig.dataset), rig.verify()), (None, false));

    let total = AtomicU64::new(0);
    let folder = rig.cache.fetch(rig.dataset, |bytes| total.store(bytes, Relaxed)).await.unwrap();
    assert_eq!(total.into_inner(), size);
    assert_eq!(rig.server.requests()[0].path, format!("/Yummytanmo/SubtleMemory/tar.gz/{PINNED}"));
    assert_eq!(files(&folder)[..2], ["LICENSE", "persona_0/bench_instances.json"]);
    assert_eq!(files(&folder).len(), 20 + 1);
    assert_eq!((rig.cache.find(rig.dataset), rig.verify()), (Some(folder), true));
}

#[tokio::test]
async fn fetches_at_once_and_later_share_one_download() {
    let rig = Arc::new(Rig::serving("subtlememory", sound()));
    let fetches = [(); 3].map(|()| {
        let rig = Arc::clone(&rig);
        tokio::spawn(async move { rig.fetch().await })
    });
    for fetch in fetches {
        assert_eq!(fetch.await.unwrap(), rig.fetch().await);
    }
    assert_eq!(rig.downloads(), 1);
}

#[tokio::test]
async fn a_download_that_is_cut_off_or_turned_away_is_tried_again() {
    let whole = sound().finish();
    let halved = Reply::new(200, &whole[..whole.len() / 2]);
    let no_checksum = Reply::new(200, &whole[..whole.len() - 4]);
    let replies = vec![halved, Reply::new(503, ""), no_checksum, Reply::new(200, whole)];
    let rig = Rig::new("subtlememory", replies);
    rig.fetch().await;
    assert_eq!((rig.downloads(), rig.verify()), (4, true));
}

#[tokio::test]
async fn a_server_that_never_sends_an_archive_is_given_up_on() {
    let rig = Rig::new("atlas", vec![Reply::new(200, "<html>Sign in to the Wi-Fi</html>")]);
    assert!(rig.refusal().await.contains("it is not a whole .tar.gz archive"));
    assert_eq!(rig.downloads(), 4);
}

#[tokio::test]
async fn a_missing_archive_is_asked_for_once_and_named_without_the_password() {
    let mut rig = Rig::new("subtlememory", vec![Reply::new(404, "")]);
    rig.cache.mirror = Some(rig.server.url.replace("//", "//me:secret@") + "/");
    let mirror = rig.server.url.replace("//", "//me@");
    let url = format!("{mirror}/Yummytanmo/SubtleMemory/tar.gz/{PINNED}");
    assert_eq!(rig.refusal().await, format!("cannot use {url}: the server answered 404 Not Found"));
    assert_eq!(rig.downloads(), 1);
}

#[tokio::test]
async fn wrong_counts_are_refused() {
    let one_question_each = json!(vec![json!({ "qas": ["?"] }); 109]).to_string();
    for (file, json, cause) in [
        ("persona_9/old/history_sessions.json", "[]", "it has 11 histories, not 10"),
        ("persona_9/bench_instances.json", "[]", "it has 981 cases, not 1090"),
        ("persona_0/bench_instances.json", &one_question_each, "it has 1413 questions, not 1522"),
        ("persona_3/history_sessions.json", "[{", "persona_3/history_sessions.json is not JSON"),
    ] {
        let mut tarball = sound();
        tarball.file(&format!("data/subtlememory/{file}"), json);
        let error = Rig::serving("subtlememory", tarball).refusal().await;
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn the_commit_is_the_headers_or_else_the_top_folders() {
    for tarball in [made_up("main", Some(PINNED)), made_up(PINNED, None)] {
        Rig::serving("subtlememory", tarball).fetch().await;
    }
    for tarball in [made_up(PINNED, Some(OTHER)), made_up(OTHER, None)] {
        let error = Rig::serving("subtlememory", tarball).refusal().await;
        assert!(error.ends_with(&format!("it is of commit {OTHER}, not {PINNED}")), "{error}");
    }
}

#[tokio::test]
async fn links_and_paths_that_climb_are_never_written() {
    let mut tarball = sound();
    let inside = |path| format!("top/data/subtlememory/persona_0/{path}");
    tarball.raw(EntryType::Symlink, &inside("soft.json"), "../LICENSE", b"");
    tarball.raw(EntryType::Link, &inside("hard.json"), "top/LICENSE", b"");
    tarball.raw(EntryType::Regular, &inside("../../../escaped.json"), "", b"{}");
    let rig = Rig::serving("subtlememory", tarball);
    rig.fetch().await;
    // The data, the licence and the lock.
    assert_eq!(files(rig.home.path()).len(), 20 + 1 + 1);
}

#[tokio::test]
async fn what_a_killed_fetch_left_is_neither_found_nor_kept() {
    let rig = Rig::serving("subtlememory", sound());
    let partial = rig.cache.folder.join(format!("{PLACE}.partial"));
    fs::rename(rig.fetch().await, &partial).unwrap();
    fs::write(partial.join("persona_0/half.json"), "[{").unwrap();

    assert_eq!(rig.cache.find(rig.dataset), None);
    assert_eq!(files(&rig.fetch().await).len(), 20 + 1);
    assert!(!partial.exists());
}

#[tokio::test]
async fn a_copy_that_lost_a_folder_is_fetched_again() {
    let rig = Rig::serving("subtlememory", sound());
    let persona = rig.fetch().await.join("persona_4");
    fs::remove_dir_all(&persona).unwrap();
    rig.fetch().await;
    assert!(persona.exists());
}

#[tokio::test]
async fn a_cache_that_cannot_be_made_is_named_before_any_download() {
    let rig = Rig::serving("subtlememory", sound());
    fs::write(&rig.cache.folder, "a file").unwrap();
    let error = rig.cache.fetch(rig.dataset, drop).await.unwrap_err().to_string();
    assert!(error.starts_with(&format!("cannot use {}: ", rig.cache.folder.display())), "{error}");
    assert_eq!(rig.downloads(), 0);
}

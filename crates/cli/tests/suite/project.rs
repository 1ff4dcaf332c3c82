//! A user's folder, and the binary run in it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use memsweep_testkit::Process;
use serde_json::Value;
use tempfile::TempDir;
use walkdir::WalkDir;

/// Nothing listens on this port, so a test that calls out by mistake fails, and stays on loopback.
pub(crate) const NOWHERE: &str = "http://127.0.0.1:9";

/// Atlas's layout, with three worlds and 24 questions. It is in every project.
pub(crate) const SAMPLE: &str = "[[benchmarks]]\nname = 'atlas'\npath = 'sample'";
pub(crate) const BM25: &str = "[[systems]]\nname = 'bm25'";

pub(crate) struct Project(TempDir);

/// How a command ended.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}\n{}", self.stdout, self.stderr);
        self
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

impl Project {
    pub(crate) fn new() -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        memsweep_data::sample::write(&project.path("sample")).unwrap();
        project
    }

    /// A project whose sweep, `s`, is answered by `p/reader` at `url`. `rest` goes on from within
    /// that provider's table.
    pub(crate) fn with_sweep(url: &str, rest: &str) -> Self {
        let project = Self::new();
        project.sweep("", url, rest);
        project
    }

    /// Writes that sweep, with `top` before its first table.
    pub(crate) fn sweep(&self, top: &str, url: &str, rest: &str) {
        let head = "[answer]\nmodels = ['p/reader']\n[providers.p]";
        self.write("s.toml", format!("{top}\n{head}\nbase_url = '{url}'\n{rest}\n"));
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap()).into_owned()
    }

    pub(crate) fn edit(&self, name: &str, from: &str, to: &str) {
        assert!(self.read(name).contains(from), "{name} has no `{from}`");
        self.write(name, self.read(name).replacen(from, to, 1));
    }

    pub(crate) fn command(&self, args: &str) -> Command {
        let binary = std::env::var("MEMSWEEP_BINARY");
        let mut command = Command::new(binary.as_deref().unwrap_or(env!("CARGO_BIN_EXE_memsweep")));
        command.args(args.split_whitespace()).current_dir(self.0.path()).env_clear();
        command.env("HOME", self.0.path());
        let addresses = memsweep_data::providers().values().flat_map(|known| &known.base_url_env);
        command.envs(addresses.map(|variable| (variable, NOWHERE)));
        command.env("MEMSWEEP_DATA_MIRROR", NOWHERE).env("MEMSWEEP_MODELS_URL", NOWHERE);
        command
    }

    pub(crate) fn run(&self, args: &str) -> Ran {
        finish(&mut self.command(args))
    }

    pub(crate) fn run_with(&self, env: &[(&str, &str)], args: &str) -> Ran {
        finish(self.command(args).envs(env.iter().copied()))
    }

    /// Starts a command in the background. What it prints goes to the file `log`.
    pub(crate) fn start(&self, args: &str) -> Process {
        Process::start(&mut self.command(args), &self.path("log")).unwrap()
    }

    pub(crate) fn report(&self, sweep: &str) -> Value {
        self.run(&format!("report {sweep} --format json")).exits(0).json()
    }

    /// The export's rows, sorted.
    pub(crate) fn export(&self, sweep: &str) -> Vec<Value> {
        let stdout = self.run(&format!("export {sweep} --format jsonl")).exits(0).stdout;
        let mut lines: Vec<_> = stdout.lines().collect();
        lines.sort_unstable();
        lines.into_iter().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Puts all three horizons of Memora in the folder `memora`.
    pub(crate) fn unpack_memora(&self) {
        let unpack = "mkdir memora && cd memora && ln -s \"$0/weekly\" && tar xf \"$0\"/*.tar.xz";
        let mut tar = Command::new("sh");
        tar.args(["-c", unpack]).arg(memsweep_testkit::shared().join("datasets/memora"));
        assert!(tar.current_dir(self.0.path()).status().unwrap().success());
    }

    /// All that the store's files hold, for looking for what must not be there.
    pub(crate) fn store_as_text(&self) -> String {
        let entries = WalkDir::new(self.path(".memsweep")).into_iter().map(Result::unwrap);
        let files = entries.filter(|entry| entry.file_type().is_file());
        files.map(|file| self.read(file.path().to_str().unwrap())).collect()
    }
}

/// A command as the last arguments of another, such as `nohup`, which is looked for on our own `PATH`.
pub(crate) fn wrapped(wrapper: &[&str], command: &Command) -> Command {
    let mut outer = Command::new(wrapper[0]);
    outer.args(&wrapper[1..]).arg(command.get_program()).args(command.get_args());
    outer.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    outer.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    outer.current_dir(command.get_current_dir().unwrap());
    outer
}

pub(crate) fn finish(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran {
        code: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

/// The scores of the slice `all` on one metric, in the report's order.
pub(crate) fn overall<'a>(report: &'a Value, metric: &str) -> Vec<&'a Value> {
    let scores = report["scores"].as_array().unwrap().iter();
    scores.filter(|score| score["slice"] == "all" && score["metric"] == metric).collect()
}

/// One field of each row, as a JSON list.
pub(crate) fn column<'a>(
    rows: impl IntoIterator<Item = &'a Value>,
    field: impl serde_json::value::Index,
) -> Value {
    rows.into_iter().map(|row| row[&field].clone()).collect()
}

/// Two histories each of Memora and Atlas, and the SubtleMemory excerpt.
pub(crate) fn real_slice(judges: &str) -> String {
    let data = memsweep_testkit::shared().join("datasets");
    let tables = [
        (
            "memora",
            "memora",
            "horizons = ['weekly']\npersonas = ['software_engineer', 'sales_manager']",
        ),
        ("atlas", "atlas", "personas = ['benchmark_complex_001', 'benchmark_complex_002']"),
        ("subtlememory", "subtlememory-excerpt", ""),
    ];
    let table = |(name, folder, part)| {
        let path = data.join(folder);
        format!(
            "[[benchmarks]]\nname = '{name}'\npath = '{}'\njudges = {judges}\n{part}\n",
            path.display()
        )
    };
    tables.map(table).concat()
}

/// Memora weekly, or some of its personas.
pub(crate) fn memora_weekly(more: &str) -> String {
    let data = memsweep_testkit::shared().join("datasets/memora");
    format!(
        "[[benchmarks]]\nname = 'memora'\npath = '{}'\nhorizons = 'weekly'\n{more}\n",
        data.display()
    )
}

pub(crate) fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

/// The breakdown's rows that are pooled by just these fields.
pub(crate) fn pooled_by<'a>(report: &'a Value, fields: &[&str]) -> Vec<&'a Value> {
    report["breakdown"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| row["by"] == Value::from(fields))
        .collect()
}

/// A report for people, less the figures that differ from run to run.
pub(crate) fn untimed(report: &str) -> String {
    let (before, rest) = report.split_once("Latency (p50 p95 p99)\n").unwrap();
    let (_, after) = rest.trim_start_matches('\n').split_once("\n\n").unwrap();
    format!("{before}Latency (p50 p95 p99)\n[times]\n\n{after}")
}

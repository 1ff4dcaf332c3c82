//! Starting and steering a cluster.

use std::process::Command;

use memsweep_testkit::{Process, Redis, eventually, free_port};
use serde_json::Value;

use crate::project::{Project, Ran, finish};

/// Where the token is that a cluster makes when it is given none.
pub(crate) const OWN_TOKEN: &str = ".local/share/memsweep/token";

pub(crate) struct Cluster {
    // Fields are dropped in order, and the processes must go before their folder.
    pub(crate) workers: Vec<Process>,
    pub(crate) coordinator: Option<Process>,
    pub(crate) redis: Redis,
    pub(crate) project: Project,
    pub(crate) address: String,
    /// Given to every process.
    pub(crate) env: Vec<(&'static str, String)>,
}

impl Cluster {
    /// Only Redis is running yet.
    pub(crate) fn new(project: Project) -> Self {
        let (redis, address) = (Redis::managed(), format!("127.0.0.1:{}", free_port()));
        let env = vec![
            ("MEMSWEEP_LISTEN", address.clone()),
            ("MEMSWEEP_COORDINATOR", format!("http://{address}")),
            ("MEMSWEEP_REDIS", redis.url()),
        ];
        Self { workers: Vec::new(), coordinator: None, redis, project, address, env }
    }

    /// A coordinator and some workers, all with default settings.
    pub(crate) fn with_workers(project: Project, workers: usize) -> Self {
        let mut cluster = Self::new(project);
        cluster.start_coordinator("");
        (0..workers).for_each(|_| cluster.add_worker(""));
        cluster
            .until("the workers", |status| status["workers"].as_array().unwrap().len() == workers);
        cluster
    }

    pub(crate) fn command(&self, args: &str) -> Command {
        let mut command = self.project.command(args);
        command.envs(self.env.clone());
        command
    }

    pub(crate) fn run(&self, args: &str) -> Ran {
        finish(&mut self.command(args))
    }

    /// What it prints goes to the project's file `log`.
    pub(crate) fn start(&self, command: &mut Command) -> Process {
        Process::start(command, &self.project.path("log")).unwrap()
    }

    /// Any coordinator that was running is killed first.
    pub(crate) fn start_coordinator(&mut self, flags: &str) {
        self.coordinator = None;
        self.coordinator = Some(self.start(&mut self.command(&format!("coordinator {flags}"))));
    }

    pub(crate) fn add_worker(&mut self, flags: &str) {
        self.workers.push(self.start(&mut self.command(&format!("worker {flags}"))));
    }

    pub(crate) fn status(&self) -> Value {
        self.run("status --json").exits(0).json()
    }

    /// Waits for a status of which something is true.
    pub(crate) fn until(&self, what: &str, is_so: impl Fn(&Value) -> bool) -> Value {
        eventually(what, || Some(self.status()).filter(&is_so))
    }
}

/// The status of the sweep of this name.
pub(crate) fn sweep<'a>(status: &'a Value, name: &str) -> &'a Value {
    let mut sweeps = status["sweeps"].as_array().unwrap().iter();
    sweeps.find(|sweep| sweep["progress"]["sweep"] == name).unwrap()
}

/// The lane whose name begins so, or null.
pub(crate) fn lane<'a>(status: &'a Value, name: &str) -> &'a Value {
    let lanes = status["lanes"].as_array().unwrap().iter();
    let mut named = lanes.filter(|lane| lane["name"].as_str().unwrap().starts_with(name));
    named.next().unwrap_or(&Value::Null)
}

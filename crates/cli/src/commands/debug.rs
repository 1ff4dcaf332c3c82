//! `memsweep debug`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use itertools::{Itertools, chain};
use memsweep_benchmarks::agent_rules;
use memsweep_client::{Error, Target};
use memsweep_domain::bridge::Runtime;
use memsweep_domain::history::Hit;
use memsweep_domain::input::printable;
use memsweep_domain::job::{Answer, Task};
use memsweep_domain::{BadInput, Key};
use memsweep_gateway::{DirectClient, Relayed};
use memsweep_planner::debugging::{KeptQuestion, find_question};
use memsweep_store::Ledger;
use memsweep_systems::bridge::{BridgeDirs, Child, Console, Opening};
use memsweep_worker::Keys;

use super::report::FilterArgs;
use crate::direct_meter::DirectMeter;
use crate::dotenv::environment;
use crate::output::{print, say};
use crate::signals::Signals;
use crate::target::TargetArgs;
use crate::{libraries, sweep};

/// A person may sit at a breakpoint for as long as they like.
const TIME_LIMIT: Duration = Duration::from_hours(24);

#[derive(Args)]
pub(crate) struct DebugArgs {
    /// The sweep's file, or its NAME[@REVISION] if its systems are in the current folder
    #[arg(value_name = "SWEEP")]
    sweep: String,
    /// The question's id, as `export` gives it
    question: String,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    target: TargetArgs,
}

impl DebugArgs {
    pub(super) fn file(&self) -> Option<&Path> {
        Some(Path::new(&self.sweep)).filter(|path| path.is_file())
    }
}

pub(crate) async fn command(args: DebugArgs) -> Result<(), Error> {
    let (name, folder) = match args.file() {
        Some(file) => (sweep::name_in(file)?, sweep::source(file)?.folder),
        None => (args.sweep.clone(), PathBuf::new()),
    };
    // Anyone with a cluster's token could have chosen the program that this would run.
    let Target::Store(store) = args.target.connect(Some(&name)).await?.target().clone() else {
        let error = BadInput::new("`debug` needs a store on this machine").at("--coordinator");
        return Err(error
            .hint(format!(
                "copy your sweep with `memsweep backup DIR --sweep {name}`, and give --store DIR"
            ))
            .into());
    };
    let question = find_question(&Ledger::read(&store)?, &name, &args.filter.of(args.question))?;
    let dirs = BridgeDirs { console: Console::Attached, ..libraries::bridge_dirs(&folder)? };
    print(&printable(
        &Signals::interruptible(Box::pin(ask(question, &dirs)), "it was interrupted").await?,
    ))
}

async fn ask(
    KeptQuestion { plan, cell, task, snapshot }: KeptQuestion,
    dirs: &BridgeDirs,
) -> Result<String, Error> {
    let system = &plan.systems[cell.system];
    let Some((bridge, runtime)) = system.setup.bridge.as_ref().zip(system.runtime.clone()) else {
        return Err(Error::other("the system is not bridged"));
    };
    let connect = |name: &str| {
        let Some(provider) = plan.providers.get(name) else { return Ok(None) };
        let key = provider
            .api_key_env
            .as_ref()
            .map(|it| Keys::unbound(environment()).read(it, &provider.origin));
        Ok(Some(DirectClient::new(provider.clone(), key.transpose()?, TIME_LIMIT)))
    };
    let reader = if let Task::Answer(answer) = &task { answer.reader.as_ref() } else { None };
    let direct = DirectMeter::new(&system.setup, reader.map(|it| &it.model), connect)?;
    let meter = direct.meter(reader.map(|it| Relayed {
        model: &it.model,
        decoding: it.decoding,
        temperature: Some(it.decoding.temperature),
    }));

    let history = &plan.benchmarks[cell.benchmark].histories[cell.history];
    say(format!("Opening what {} kept of {}, {}.", system.label, history.horizon, history.name));
    let opening = Opening {
        name: &system.label,
        // With no hashes, its code may have been edited since.
        runtime: &Runtime { sources: [].into(), built_in: None, timeout: TIME_LIMIT, ..runtime },
        can: &bridge.can,
        options: chain(system.setup.write_options.clone(), system.read_options.clone()).collect(),
        snapshot: Some(snapshot),
        identity: Key::random(),
        sessions: None,
        environment: 0,
        previous: None,
    };
    let asked = async {
        let mut child = Child::open(dirs, opening, &meter).await?;
        match (&task, reader) {
            (Task::Answer(Answer { query, .. }), Some(reader)) => {
                Ok(child.answer(query, &agent_rules(&reader.template, query)?, &meter).await?
                    + "\n")
            }
            (Task::Search(search), _) => Ok(list(&child.recall(&search.recall, &meter).await?)),
            _ => Err(memsweep_domain::Failure::internal("the system has nothing to be asked")),
        }
    };
    asked.await.map_err(|failure| Error::Other(failure.detail))
}

fn list(hits: &[Hit]) -> String {
    let line = |(index, hit): (usize, &Hit)| {
        format!(
            "{}. [sessions {}] {}\n",
            index + 1,
            hit.sessions.iter().map(|it| it.0).join(", "),
            hit.text
        )
    };
    if hits.is_empty() { "No hits.\n".into() } else { hits.iter().enumerate().map(line).collect() }
}

//! Reading a sweep's data, and sending it.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use memsweep_benchmarks::Selection;
use memsweep_data::Dataset;
use memsweep_domain::history::History;
use memsweep_domain::job::Stage;
use memsweep_domain::model::{Decoding, Model, ModelName, Provider, WireFormat};
use memsweep_domain::money::Price;
use memsweep_domain::plan::{BenchmarkVariant, HistoryRef, Plan, SystemVariant};
use memsweep_domain::{BadInput, Key, input};
use memsweep_proto::{Client, put_blob, retry_while_unreachable, v1};
use memsweep_store::Ledger;
use memsweep_systems::bridge::{Site, check_dependencies};
use tonic::Status;

use super::benchmarks::{Data, Wanted};
use super::place::variant_label;
use crate::environments::{choose, known_systems};
use crate::estimate::{Blobs, Estimator};
use crate::tasks::decoding;
use crate::{Ceilings, RunOptions};

const UPLOADS_AT_ONCE: usize = 8;

/// A sweep that has been checked, short of its data.
pub struct Draft {
    pub(super) plan: Plan,
    pub(super) wanted: Vec<Wanted>,
    /// What looks like a slip, but does not stop a run.
    pub warnings: Vec<String>,
}

/// A plan with its blobs.
pub struct Submission {
    pub(super) plan: Plan,
    pub(super) blobs: Blobs,
}

impl Draft {
    /// The providers that will be called, by name.
    pub fn providers(&self) -> &BTreeMap<String, Provider> {
        &self.plan.providers
    }

    /// Each model that will be called, with how it will be asked, or `None` if for embeddings.
    pub fn models(&self) -> Vec<(Model, Option<Decoding>)> {
        let readers = self.plan.readers.iter().filter(|_| self.plan.runs(Stage::Answer));
        let roles = self.wanted.iter().flat_map(|wanted| {
            let about = wanted.benchmark.about();
            let judges = wanted.judges.iter().map(|judge| (judge, about.judge_decoding));
            readers.clone().map(|reader| (reader, about.answer_decoding)).chain(judges)
        });
        let chat = roles.filter_map(|(role, standard)| {
            role.remote
                .as_ref()
                .map(|remote| (remote.model.clone(), Some(decoding(remote, standard))))
        });
        let of_systems = self.plan.systems.iter().flat_map(|SystemVariant { setup, .. }| {
            let decoding = setup.bridge.as_ref().and_then(|bridge| bridge.decoding);
            let own = setup.model.clone().map(|model| (model, decoding));
            own.into_iter().chain(setup.embedder().map(|model| (model.clone(), None)))
        });
        let of_systems = of_systems.filter(|(model, _)| model.kind != WireFormat::Memory);
        of_systems.chain(chat).unique_by(|(model, _)| model.name.clone()).collect()
    }

    /// The first answer model, if there is a remote one.
    pub fn reader(&self) -> Option<&Model> {
        self.plan.readers.iter().find_map(|reader| Some(&reader.remote.as_ref()?.model))
    }

    /// The systems, in every variant.
    pub fn systems(&self) -> &[SystemVariant] {
        &self.plan.systems
    }

    /// What a model costs, if that is known.
    pub fn price(&self, model: &ModelName) -> Option<&Price> {
        self.plan.price(model)
    }

    /// The pinned datasets that it needs.
    pub fn downloads(&self) -> impl Iterator<Item = &'static Dataset> {
        self.wanted.iter().filter_map(|wanted| match wanted.data {
            Data::Pinned(dataset) => Some(dataset),
            Data::Local(_) => None,
        })
    }

    /// The labels of the tables that a user means by a system's label or name.
    pub fn systems_called(&self, given: &str) -> Result<Vec<String>, BadInput> {
        let systems = &self.plan.systems;
        let labels = systems.iter().flat_map(|system| [&system.table, &system.label]);
        let names: Vec<_> =
            labels.chain(systems.iter().map(|system| &system.setup.name)).unique().collect();
        let name = *input::pick("system", given, &names, |name| name.as_str())?;
        let by_label = systems.iter().any(|s| s.table == *name || s.label == *name);
        let meant = systems.iter().filter(|s| {
            if by_label { s.table == *name || s.label == *name } else { s.setup.name == *name }
        });
        Ok(meant.map(|system| system.table.clone()).collect())
    }

    /// Reads the data. `downloaded` gives the folder of each of [`Self::downloads`].
    pub fn load(self, downloaded: impl Fn(&Dataset) -> PathBuf) -> Result<Submission, BadInput> {
        let mut submission = Submission { plan: self.plan, blobs: Blobs::default() };
        let mut tables = HashSet::new();
        for wanted in self.wanted {
            let histories = match &wanted.data {
                Data::Local(path) => submission.read(&wanted, path)?,
                Data::Pinned(dataset) => submission.read(&wanted, &downloaded(dataset))?,
            };
            let horizons: HashSet<_> = histories.iter().map(|history| &history.horizon).collect();
            for prompt in &wanted.answer_prompts {
                let label = variant_label(&wanted.label, wanted.answer_prompts.len(), &prompt.name);
                if !horizons.iter().all(|&h| tables.insert((label.to_lowercase(), h.clone()))) {
                    let error = BadInput::new(format!("two benchmarks are called `{label}`"));
                    return Err(error.at(&wanted.place).hint("give one of them a `label`"));
                }
                submission.plan.benchmarks.push(BenchmarkVariant {
                    name: wanted.benchmark.about().name.to_owned(),
                    label,
                    answer_prompt: prompt.clone(),
                    judge_prompt: wanted.judge_prompt.clone(),
                    judges: wanted.judges.clone(),
                    histories: histories.clone(),
                });
            }
        }
        Ok(submission)
    }
}

impl Submission {
    /// What will be run.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Uploads what the coordinator lacks, and starts the sweep.
    pub async fn send(
        self,
        client: Client,
        run_options: &RunOptions,
    ) -> Result<v1::Progress, Status> {
        let send = || async {
            self.upload(client.clone()).await?;
            client.clone().submit(run_options.request(&self.plan)).await
        };
        Ok(retry_while_unreachable(send).await?.into_inner())
    }

    /// Uploads what the coordinator lacks, and asks what the sweep would take there.
    pub async fn estimate_at(
        &self,
        client: Client,
        run_options: &RunOptions,
    ) -> Result<v1::Estimate, Status> {
        let ask = || async {
            self.upload(client.clone()).await?;
            client.clone().plan(run_options.request(&self.plan)).await
        };
        Ok(retry_while_unreachable(ask).await?.into_inner())
    }

    /// What the sweep would take in one process, with this store. Nothing is written.
    pub async fn estimate(
        &self,
        ledger: &Ledger,
        site: &Site,
        run_options: &RunOptions,
    ) -> Result<v1::Estimate, memsweep_store::Error> {
        let (mut plan, known) = (self.plan.clone(), known_systems(ledger, &self.plan)?);
        let run_check =
            async |check| check_dependencies(&check, site).await.map_err(|it| it.detail);
        let findings = choose(&mut plan, known, run_check).await?;
        let estimator = Estimator { ledger, blobs: &self.blobs, workers: 1 };
        let mut estimate = estimator.preview(plan, run_options, &Ceilings::default())?;
        estimate.assumptions.extend(findings.notes);
        Ok(estimate)
    }

    async fn upload(&self, mut client: Client) -> Result<(), Status> {
        let hashes = self.blobs.hashes().map(|hash| hash.0.to_vec()).collect();
        let missing = client.missing_blobs(v1::Hashes { hashes }).await?.into_inner().hashes;
        let missing = missing.iter().filter_map(|hash| Key::try_from(&hash[..]).ok());
        let uploads: Vec<_> = missing.map(|hash| self.upload_one(client.clone(), hash)).collect();
        stream::iter(uploads).buffer_unordered(UPLOADS_AT_ONCE).try_collect().await
    }

    /// A blob is read only once its turn has come.
    async fn upload_one(&self, client: Client, hash: Key) -> Result<(), Status> {
        match self.blobs.get(hash).map_err(|error| Status::data_loss(error.inline()))? {
            Some(json) => put_blob(client, json.into()).await.map(drop),
            None => Ok(()),
        }
    }

    fn read(&mut self, wanted: &Wanted, root: &Path) -> Result<Vec<HistoryRef>, BadInput> {
        let (sampling, mut histories) = (self.plan.sampling, Vec::new());
        let load = |selection: &Selection, each: &mut dyn FnMut(History)| {
            wanted.benchmark.load(root, selection, each)
        };
        let keep = &mut |history| histories.push(self.keep(history));
        match sampling {
            Some(sampling) => memsweep_benchmarks::sample(load, &wanted.selection, sampling, keep)?,
            None => load(&wanted.selection, keep)?,
        }
        histories.into_iter().collect()
    }

    fn keep(&mut self, history: History) -> Result<HistoryRef, BadInput> {
        let History { horizon, name, sessions, questions } = history;
        Ok(HistoryRef {
            horizon,
            name,
            session_count: sessions.len(),
            bytes: sessions.iter().flat_map(|s| &s.turns).map(|turn| turn.text.len()).sum(),
            sessions: self.blobs.put(&sessions)?,
            questions: self.blobs.put(&questions)?,
            opening: None,
        })
    }
}

//! Tests a bridged system: stores a fact, copies the state, and looks for the fact in the copy.

use std::fs::File;

use itertools::Itertools;
use memsweep_client::Error;
use memsweep_domain::bridge::Ability;
use memsweep_domain::history::{Hit, Query, SessionId};
use memsweep_domain::job::Recall;
use memsweep_domain::model::Decoding;
use memsweep_domain::plan::SystemVariant;
use memsweep_domain::{BadInput, Failure, Key};
use memsweep_gateway::{DirectClient, Relayed};
use memsweep_planner::prepare::Draft;
use memsweep_systems::bridge::{BridgeDirs, Child, Meter, Opening};

use super::checks::{CheckResult, Checks};
use super::systems::{CALL_TIMEOUT, FACT, OTHER_FACT, QUESTION, WORD, has_word, session};
use crate::direct_meter::DirectMeter;
use crate::libraries::install_for;
use crate::sweep::LoadedSweep;

const ANSWER_DECODING: Decoding = Decoding::new(0.0, 4096);

pub(super) async fn try_systems(
    checks: &mut Checks,
    draft: &Draft,
    loaded: &LoadedSweep,
    test_systems: bool,
) -> Result<(), Error> {
    for system in draft.systems().iter().filter(|it| it.runtime.is_some()).unique_by(|it| &it.table)
    {
        if !test_systems {
            checks.not_tried(&system.table)?;
            continue;
        }
        let findings =
            try_system(system, draft, loaded).await.unwrap_or_else(|fault| vec![Err(fault)]);
        memsweep_systems::bridge::finish_closing().await;
        findings.into_iter().try_for_each(|finding| checks.record(&system.table, finding))?;
    }
    Ok(())
}

async fn try_system(
    system: &SystemVariant,
    draft: &Draft,
    loaded: &LoadedSweep,
) -> Result<Vec<CheckResult>, BadInput> {
    install_for(std::slice::from_ref(system), &loaded.dirs).await.map_err(Error::into_bad_input)?;
    let connect = |name: &str| {
        let Some(provider) = draft.providers().get(name) else { return Ok(None) };
        loaded
            .key(name, provider)
            .map(|key| Some(DirectClient::new(provider.clone(), key, CALL_TIMEOUT)))
    };
    let reader = draft.reader().filter(|_| system.declares(Ability::Answer));
    let direct = DirectMeter::new(&system.setup, reader, connect)?;
    let reader =
        reader.map(|model| Relayed { model, decoding: ANSWER_DECODING, temperature: None });
    let (meter, answering) = (direct.meter(None), reader.map(|_| direct.meter(reader)));
    let identity = Key::of("doctor", &fastrand::u64(..));
    let test = SystemTest { system, dirs: &loaded.dirs, meter, answering, identity };
    test.findings().await.map_err(|failure| BadInput::new(failure.detail))
}

struct SystemTest<'a> {
    system: &'a SystemVariant,
    dirs: &'a BridgeDirs,
    meter: Meter<'a>,
    /// For an agent, if the sweep has an answer model.
    answering: Option<Meter<'a>>,
    /// Shared by both memories, as by two builds of one history. Only `external` names them apart.
    identity: Key,
}

impl SystemTest<'_> {
    async fn findings(&self) -> Result<Vec<CheckResult>, Failure> {
        let expect = |passed: bool, success: &str, failure: &str, hint: &str| {
            passed.then(|| success.to_owned()).ok_or_else(|| BadInput::new(failure).hint(hint))
        };
        let in_state = "it must keep everything in `state`, write it by `close`, and load it in `open`; or else declare `external`";
        let (planted, calls) = self.build(FACT).await?;
        let (other, _) = self.build(OTHER_FACT).await?;
        let mut findings = vec![Ok(format!("took in a session, with {calls} model calls"))];

        let query = Query { text: QUESTION.into(), date: None };
        let abilities = [
            (Ability::Search, Recall::Search { query: query.clone(), top_k: 10 }),
            (Ability::Readback, Recall::Readback(vec![SessionId(1)])),
        ];
        for (ability, recall) in
            abilities.iter().filter(|(ability, _)| self.system.declares(*ability))
        {
            let hits = self.recall(&planted, recall).await?;
            let (success, failure) = (
                format!("{ability} found a planted fact in a copy of its state"),
                format!("{ability} did not find a planted fact in a copy of its state"),
            );
            let hint = match hits.first() {
                Some(hit) => format!(
                    "it found {:?} instead: its model may have left the fact out, as one with canned replies does",
                    hit.text.chars().take(80).collect::<String>()
                ),
                None => in_state.to_owned(),
            };
            findings.push(expect(has_word(&hits), &success, &failure, &hint));
            if !hits.is_empty() && (*ability == Ability::Readback || self.system.can.provenance) {
                let names_it = hits.iter().any(|hit| !hit.sessions.is_empty());
                findings.push(expect(
                    names_it,
                    "its hits name their session",
                    "its hits name no session",
                    "give each hit its `sessions`",
                ));
            }
            let is_apart = !has_word(&self.recall(&other, recall).await?);
            findings.push(expect(
                is_apart,
                "a second memory cannot see it",
                "a second memory can see it",
                in_state,
            ));
        }
        if let Some(meter) = &self.answering {
            let answer = self
                .open(Some(planted), meter)
                .await?
                .answer(&query, "Answer briefly.", meter)
                .await?;
            let failure = format!("it answered {answer:?} about a planted fact");
            findings.push(expect(
                answer.to_lowercase().contains(WORD),
                "it answered with the planted fact",
                &failure,
                in_state,
            ));
        }
        Ok(findings)
    }

    async fn open(&self, snapshot: Option<File>, meter: &Meter<'_>) -> Result<Child, Failure> {
        let SystemVariant { setup, runtime, read_options, .. } = self.system;
        let (bridge, runtime) = setup.bridge.as_ref().zip(runtime.as_ref()).expect("it is bridged");
        let mut options = setup.write_options.clone();
        options.extend(snapshot.iter().flat_map(|_| read_options.clone()));
        let identity = self.identity;
        Child::open(
            self.dirs,
            Opening {
                name: &setup.name,
                runtime,
                can: &bridge.can,
                options,
                snapshot,
                identity,
                sessions: None,
                environment: 0,
                previous: None,
            },
            meter,
        )
        .await
    }

    async fn build(&self, fact: &str) -> Result<(File, u32), Failure> {
        let mut child = self.open(None, &self.meter).await?;
        child.add(&session(fact), &self.meter).await?;
        child.flush(&self.meter).await?;
        Ok((child.close(None, &self.meter).await?, child.spent.calls))
    }

    async fn recall(&self, snapshot: &File, recall: &Recall) -> Result<Vec<Hit>, Failure> {
        let snapshot = snapshot.try_clone().map_err(Failure::internal)?;
        self.open(Some(snapshot), &self.meter).await?.recall(recall, &self.meter).await
    }
}

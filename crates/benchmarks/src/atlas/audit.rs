//! The faults that only an Atlas world can have.

use memsweep_domain::BadInput;
use serde_json::Value;

use crate::fault::{Fault, items, text};
use crate::load::{HistoryPath, json};
use crate::text::mentions;

pub(super) fn audit(found: &HistoryPath) -> Result<Vec<Fault>, BadInput> {
    let world: Value = json::read(&found.path)?;
    let (sessions, probes) = (items(&world["sessions"]), items(&world["probes"]));
    let mut faults = Vec::new();
    faults.extend(Fault::miscount("the world", &world, "num_sessions", sessions.len()));
    faults.extend(Fault::miscount("the world", &world, "num_probes", probes.len()));

    let entities = items(&world["world_summary"]["entities"]).iter().map(text);
    let ids: Vec<_> = entities.filter(|entity| entity.contains(':')).collect();
    for probe in probes {
        let (name, gold) = (text(&probe["id"]), &probe["gold_answer"]);
        if let Some(id) = ids.iter().find(|id| text(&probe["question"]).contains(**id)) {
            let how = format!("it asks about `{id}`, which is an id and not a name");
            faults.push(Fault::new("internal_id", name, how));
        }
        let named = items(&gold["supporting_sessions"]);
        let evidence = sessions.iter().filter(|session| named.contains(&session["id"]));
        let mut turns = evidence.flat_map(|session| items(&session["turns"]));
        if ["short_answer", "verbatim"].contains(&text(&probe["answer_type"]))
            && !named.is_empty()
            && !turns.any(|turn| mentions(text(&turn["text"]), text(&gold["text"])))
        {
            let how = format!("its evidence never says {}", gold["text"]);
            faults.push(Fault::new("unsupported", name, how));
        }
    }
    Ok(faults)
}

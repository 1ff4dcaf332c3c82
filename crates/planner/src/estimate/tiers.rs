//! What each model's answers and verdicts cost as ordinary calls, in flex and in batches.

use itertools::Itertools;
use memsweep_domain::money::{Tier, Usd};
use memsweep_domain::plan::Plan;
use memsweep_proto::v1::TierEstimate;

use super::work::Work;
use crate::graph::Lane;
use crate::tiers::{has_batches, has_flex};

/// How a lane's answers and verdicts are sent, if not as ordinary calls.
pub(super) fn tier_of(lane: &Lane) -> Option<Tier> {
    let is_flex = lane.provider.as_ref()?.options(lane.model.as_ref()?).flex;
    lane.is_batched.then_some(Tier::Batch).or(is_flex.then_some(Tier::Flex))
}

/// For each model that has a price, and a choice.
pub(super) fn side_by_side<'a>(
    plan: &Plan,
    work: impl Iterator<Item = (&'a Lane, Work)>,
) -> Vec<TierEstimate> {
    let by_model = work
        .filter(|(_, work)| work.usd_by_tier[0] > Usd(0))
        .into_group_map_by(|(lane, _)| &lane.model);
    let estimate = |parts: Vec<(&Lane, Work)>| {
        let (lane, all) =
            (parts[0].0, parts.iter().fold(Work::default(), |all, (_, work)| all + *work));
        let (model, [ordinary, flex, batch]) =
            (plan.model(lane.model.as_ref()?)?, all.usd_by_tier.map(Usd::dollars));
        let known_as = memsweep_data::provider_at(&model.base_url, Some(model.kind));
        let flex = has_flex(model.kind, plan.price(&model.name)).then_some(flex);
        let batch = (lane.is_batched || has_batches(model.kind, known_as)).then_some(batch);
        let chosen = tier_of(lane).map_or("ordinary", Tier::as_str).into();
        flex.or(batch).map(|_| TierEstimate {
            model: model.name.to_string(),
            ordinary,
            flex,
            batch,
            chosen,
        })
    };
    by_model.into_values().filter_map(estimate).sorted_by(|a, b| a.model.cmp(&b.model)).collect()
}

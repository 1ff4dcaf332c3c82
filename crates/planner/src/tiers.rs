//! Which models can be called at half price: in batches, or in the flex tier.

use memsweep_domain::model::WireFormat;
use memsweep_domain::money::{Price, Tier};

/// `known_as` is the well-known provider that it is. Any other server is taken at its format's word.
pub(crate) fn has_batches(kind: WireFormat, known_as: Option<&str>) -> bool {
    matches!(
        kind,
        WireFormat::OpenAi | WireFormat::Responses | WireFormat::Anthropic | WireFormat::Gemini
    ) && matches!(known_as, None | Some("openai" | "anthropic" | "gemini"))
}

/// The catalogue has a flex price for each model that has the tier.
pub(crate) fn has_flex(kind: WireFormat, price: Option<&Price>) -> bool {
    !matches!(kind, WireFormat::Anthropic | WireFormat::Memory)
        && price.is_none_or(|it| !it.is_listed || it.tiers[Tier::Flex as usize].is_some())
}

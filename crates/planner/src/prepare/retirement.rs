//! Warns of a model that is retired, or soon will be.

use memsweep_data::{Listing, catalogue};
use memsweep_domain::Day;
use memsweep_domain::model::ModelName;

const NOTICE_DAYS: i32 = 90;
/// Bounds the search for a successor, in case a table names them in a circle.
const MAX_SUCCESSORS: usize = 8;

/// `provider` is the well-known one that serves the model.
pub(super) fn warning(provider: &str, model: &ModelName, today: Day) -> Option<String> {
    let ends = |it: &Listing| it.retires_on.filter(|day| today.days_until(*day) <= NOTICE_DAYS);
    let listing = catalogue().find(provider, &model.id)?;
    let day = ends(listing)?;
    let state = match &listing.served_by {
        _ if day > today => format!("will be retired on {day}"),
        Some(other) => format!("was retired on {day}, and `{other}` now answers under its name"),
        None => format!("was retired on {day}, and its calls may be refused"),
    };
    let next =
        |name: &&String| catalogue().get(name).filter(|it| ends(it).is_some())?.successor.as_ref();
    let successor =
        std::iter::successors(listing.successor.as_ref(), next).take(MAX_SUCCESSORS).last();
    let id = model.id.rsplit('/').next()?;
    let substitute = successor.and_then(|name| name.split_once('/')).map(|(maker, new)| {
        // A reseller keeps the maker's name before the id, and writes versions with a dot.
        let vendor = if maker == provider { "" } else { &model.id[..model.id.len() - id.len()] };
        let new = if maker == provider { new.to_owned() } else { with_dot(new) };
        format!("{}/{vendor}{new}", model.provider)
    });
    let substitute = substitute.unwrap_or_else(|| "PROVIDER/MODEL".into());
    Some(format!("`{model}` {state}. To use another, add --substitute {id}={substitute}"))
}

/// Writes `claude-sonnet-5-5` as `claude-sonnet-5.5`.
fn with_dot(id: &str) -> String {
    match id.rsplit_once('-') {
        Some((major, minor))
            if major.ends_with(char::is_numeric) && minor.parse::<u8>().is_ok() =>
        {
            format!("{major}.{minor}")
        }
        _ => id.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on(day: &str, model: &str) -> String {
        let model: ModelName = model.parse().unwrap();
        warning(&model.provider, &model, day.parse().unwrap()).unwrap_or_default()
    }

    #[test]
    fn a_warning_begins_90_days_ahead_at_each_provider() {
        assert_eq!(on("2026-10-15", "openai/gpt-4o-mini"), "");
        assert_eq!(
            on("2026-10-16", "openai/gpt-4o-mini"),
            "`openai/gpt-4o-mini` will be retired on 2027-01-14. To use another, add --substitute gpt-4o-mini=openai/gpt-6-luna"
        );
        assert_eq!(on("2026-10-16", "azure/gpt-4o-mini"), "");
    }

    #[test]
    fn the_substitute_is_one_that_lasts_as_its_provider_spells_it() {
        for (model, words) in [
            ("deepseek/deepseek-chat", "=deepseek/deepseek-flash"),
            ("openrouter/anthropic/claude-sonnet-4.5", "=openrouter/anthropic/claude-sonnet-5.5"),
            (
                "gemini/gemini-2.5-flash",
                "`gemini/gemini-3.5-flash-lite` now answers under its name",
            ),
        ] {
            assert!(on("2026-12-29", model).contains(words), "{}", on("2026-12-29", model));
        }
    }
}

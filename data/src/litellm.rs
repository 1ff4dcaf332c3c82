//! Reads LiteLLM's public table of models into rows of the catalogue. No I/O.

use std::collections::BTreeMap;

use memsweep_domain::Day;
use memsweep_domain::model::{Effort, Options};
use memsweep_domain::money::Tier;
use memsweep_domain::sweep::PriceTable;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::known::providers;

pub const TABLE_URL: &str =
    "https://raw.githubusercontent.com/BerriAI/litellm/main/model_prices_and_context_window.json";

/// Our name for each price, and the table's.
const RATES: [(&str, &str); 5] = [
    ("input", "input_cost_per_token"),
    ("cached_input", "cache_read_input_token_cost"),
    ("cache_write", "cache_creation_input_token_cost"),
    ("output", "output_cost_per_token"),
    ("reasoning", "output_cost_per_reasoning_token"),
];

/// The chat and embedding models of the well-known providers, by `provider/model`.
pub(crate) fn rows(table: &Options) -> BTreeMap<String, Options> {
    let row = |(key, row): (&String, &Value)| {
        let theirs = row["litellm_provider"].as_str()?;
        let (provider, _) =
            providers().iter().find(|(_, it)| it.listed_as.iter().any(|it| it == theirs))?;
        let name =
            |key: &str| format!("{provider}/{}", key.trim_start_matches(&format!("{theirs}/")));
        // A successor at another provider is no substitute.
        let is_here =
            |key: &&str| table.get(*key).is_some_and(|it| it["litellm_provider"] == theirs);
        let listing = json!({
            "model": without_nulls(facts(provider, key, row)),
            "price": price(row),
            "retires_on": Day::deserialize(&row["deprecation_date"]).ok(),
            "successor": row["successor_model"].as_str().filter(is_here).map(name),
        });
        ["chat", "responses", "embedding"]
            .contains(&row["mode"].as_str()?)
            .then(|| (name(key), without_nulls(listing)))
    };
    table.iter().filter_map(row).collect()
}

fn facts(provider: &str, key: &str, row: &Value) -> Value {
    if row["mode"] == "embedding" {
        return json!({});
    }
    let is = |flag: &str| row[flag] == true;
    let tokens = |field: &str| row[field].as_u64().filter(|it| (1..=u32::MAX.into()).contains(it));
    let (can_reason, is_claude) = (is("supports_reasoning"), key.contains("claude"));
    // The table is sure of a missing flag only for OpenAI's models.
    let reasons = match provider {
        _ if is_claude => {
            (is("thinking_on_by_default") || is("thinking_always_on")).then_some(true)
        }
        "openai" | "azure" => Some(can_reason && !key.contains("-chat")),
        _ => can_reason.then_some(true),
    };
    let pays_for_writes =
        key.contains("gpt-") && row[RATES[2].1].as_f64() > row[RATES[0].1].as_f64();
    json!({
        "context_window": tokens("max_input_tokens"),
        "output_limit": tokens("max_output_tokens"),
        "reasons": reasons,
        "reasoning_effort": (row["default_reasoning_effort"] == "none").then_some(Effort::None),
        "efforts": efforts(provider, row),
        "effort_as_budget": (provider == "anthropic" && can_reason && !is("supports_adaptive_thinking")).then_some(true),
        "refuses_temperature": (row["supports_sampling_params"] == false).then_some(true),
        "cache_breakpoints": pays_for_writes.then(|| is("supports_prompt_cache_breakpoint")),
        "responses": (row["mode"] == "responses").then_some(true),
    })
}

/// `None` if the row says nothing of them.
fn efforts(provider: &str, row: &Value) -> Option<Vec<Effort>> {
    let all = Effort::ALL.iter().copied();
    if let Some(levels) = row["reasoning_effort_levels"].as_array() {
        return Some(all.filter(|effort| levels.contains(&json!(effort))).collect());
    }
    let flag = |effort: Effort| row[format!("supports_{effort}_reasoning_effort")].as_bool();
    let is_taken = |effort: &Effort| {
        flag(*effort).unwrap_or(match effort {
            Effort::None => provider != "gemini" && row["thinking_always_on"] != true,
            Effort::XHigh | Effort::Max => false,
            _ => true,
        })
    };
    all.clone().find_map(flag).map(|_| all.filter(is_taken).collect())
}

/// `None` unless it is sound. The table writes 0 for a price that it does not know.
fn price(row: &Value) -> Option<Options> {
    let round = |number: f64| (number * 1e6).round() / 1e6;
    let rate = |field: &str, suffix: &str| {
        row[format!("{field}{suffix}")].as_f64().filter(|it| *it > 0.0).map(|it| round(it * 1e6))
    };
    let ratio = |suffix: &str| Some(round(rate(RATES[0].1, suffix)? / rate(RATES[0].1, "")?));
    let rates = |suffix: &str| -> Value {
        let scaled = |field| Some(round(rate(field, "")? * ratio(suffix)?));
        RATES
            .iter()
            .map(|(ours, theirs)| (*ours, rate(theirs, suffix).or_else(|| scaled(theirs))))
            .collect()
    };
    let mut price = rates("");
    let thousands = |field: &String| {
        field
            .strip_prefix("input_cost_per_token_above_")?
            .strip_suffix("k_tokens")?
            .parse::<u16>()
            .ok()
    };
    if let Some(thousands) = row.as_object()?.keys().filter_map(thousands).min() {
        let mut long = rates(&format!("_above_{thousands}k_tokens"));
        long["above"] = (u32::from(thousands) * 1000).into();
        price["long_context"] = without_nulls(long).into();
    }
    let fast = row["provider_specific_entry"]["fast"].as_f64();
    for tier in Tier::ALL {
        if let Some(times) = ratio(&format!("_{tier}")).or(fast.filter(|_| *tier == Tier::Priority))
        {
            price["tiers"][tier.as_str()] = times.into();
        }
    }
    let cache_read = |suffix| rate(RATES[1].1, suffix);
    if cache_read("_flex").is_some() && cache_read("_flex") == cache_read("") {
        price["full_price_cache"] = true.into();
    }
    let price = without_nulls(price);
    let table = PriceTable::deserialize(&price).ok()?;
    (table.price().is_ok() && (row["mode"] == "embedding" || !table.lacks_output()))
        .then_some(price)
}

fn without_nulls(object: Value) -> Options {
    let Value::Object(mut fields) = object else { return Options::new() };
    fields.retain(|_, value| !value.is_null());
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(key: &str, row: &Value) -> Value {
        json!(rows(json!({key: row, "junk": 7}).as_object().unwrap()))
    }

    #[test]
    fn a_row_gives_its_prices_tiers_efforts_and_end() {
        let row = json!({
            "litellm_provider": "openai", "mode": "responses", "max_input_tokens": 900, "max_output_tokens": 90,
            "input_cost_per_token": 1e-7, "cache_read_input_token_cost": 1e-8, "cache_creation_input_token_cost": 1.25e-7,
            "output_cost_per_token": 5e-7, "input_cost_per_token_priority": 1.8e-7,
            "input_cost_per_token_above_272k_tokens": 2e-7, "output_cost_per_token_above_272k_tokens": 7.5e-7,
            "supports_reasoning": true, "supports_minimal_reasoning_effort": false, "supports_xhigh_reasoning_effort": true,
            "supports_prompt_cache_breakpoint": true, "deprecation_date": "2030-01-02", "successor_model": "elsewhere/m",
        });
        let expected = json!({"openai/gpt-x": {
            "model": {"context_window": 900, "output_limit": 90, "reasons": true, "responses": true,
                      "cache_breakpoints": true, "efforts": ["none", "low", "medium", "high", "xhigh"]},
            "price": {"input": 0.1, "cached_input": 0.01, "cache_write": 0.125, "output": 0.5, "tiers": {"priority": 1.8},
                      "long_context": {"above": 272_000, "input": 0.2, "cached_input": 0.02, "cache_write": 0.25, "output": 0.75}},
            "retires_on": "2030-01-02",
        }});
        assert_eq!(read("gpt-x", &row), expected);
    }

    #[test]
    fn what_cannot_be_true_is_unknown() {
        for input in [json!(0), json!(-1), json!("1"), json!(1e300)] {
            let row = json!({"litellm_provider": "together_ai", "mode": "chat", "input_cost_per_token": input,
                "output_cost_per_token": 1e-6, "max_input_tokens": 0, "deprecation_date": "soon"});
            assert_eq!(read("together_ai/a/b", &row), json!({"together/a/b": {"model": {}}}));
        }
    }
}

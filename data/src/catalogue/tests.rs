use memsweep_domain::model::Effort;

use super::*;

fn facts(provider: Option<&str>, id: &str) -> ModelTable {
    catalogue().facts(provider, id).unwrap()
}

#[test]
fn a_model_is_found_however_a_provider_spells_it() {
    let window = |id| facts(None, id).context_window.unwrap().get();
    for id in ["gpt-4.1", "openai/gpt-4.1", "gpt-4.1-2025-04-14", "openai/GPT-4.1-2025-04-14"] {
        assert_eq!(window(id), 1_047_576, "{id}");
    }
    assert_eq!(
        ["anthropic/claude-haiku-4.5", "claude-haiku-4-5-20251001"].map(window),
        [200_000; 2]
    );
    assert_eq!(["gpt-5.9-mini", "gpt-5-chat-latest"].map(window), [272_000, 128_000], "by family");
    for id in ["gpt-4", "gpt-4-turbo", "gpt-4.1/", "", "ééééééé"] {
        assert!(catalogue().facts(None, id).is_none(), "{id}");
    }
}

#[test]
fn models_that_think_are_known_to() {
    for id in [
        "gpt-5.4",
        "gemini-4-hydrogen",
        "gpt-oss:20b",
        "qwen3:8b",
        "claude-haiku-5-5",
        "claude-opus-5-6",
    ] {
        assert_eq!(facts(None, id).reasons, Some(true), "{id}");
    }
    assert_eq!(
        ["gpt-4o-mini", "claude-opus-4-7"].map(|id| facts(None, id).reasons),
        [Some(false), None]
    );
    assert!(catalogue().facts(None, "Qwen/Qwen3-4B-Instruct-2507").is_none());
    let refuses = |id| facts(None, id).refuses_temperature;
    assert_eq!(["claude-opus-4-5", "claude-opus-4-7"].map(refuses), [None, Some(true)]);
}

#[test]
fn the_efforts_that_a_model_refuses_are_left_out() {
    for (provider, id, refused, taken) in [
        ("openai", "gpt-5.6-terra", Effort::Minimal, Effort::None),
        ("azure", "gpt-6.1-sol", Effort::None, Effort::XHigh),
        ("anthropic", "claude-opus-5-5", Effort::None, Effort::Max),
        ("gemini", "gemini-3.8-flash", Effort::Minimal, Effort::Low),
        ("gemini", "gemini-2.5-flash", Effort::Max, Effort::None),
        ("groq", "openai/gpt-oss-120b", Effort::None, Effort::Low),
    ] {
        let efforts = facts(Some(provider), id).efforts.unwrap().0;
        assert!(efforts.contains(&taken) && !efforts.contains(&refused), "{id}: {efforts:?}");
    }
}

#[test]
fn a_price_is_the_models_own_at_that_provider() {
    let input = |provider, id| catalogue().price(provider, id).and_then(|price| price.input);
    for (provider, id, expected) in [
        ("openai", "gpt-4o-2024-08-06", Some(2.5)),
        ("openai", "gpt-4o-2024-05-13", Some(5.0)),
        ("openai", "gpt-6.1-terra", Some(1.0)),
        ("anthropic", "claude-haiku-4-5-20251001", Some(1.0)),
        ("gemini", "gemini-2.5-pro", Some(0.75)),
        ("openrouter", "google/gemini-2.5-flash", Some(0.3)),
        ("openrouter", "openai/gpt-oss-120b", Some(0.1)),
        ("openai", "gpt-4o-audio-preview", None),
        ("ollama", "gpt-4o", None),
    ] {
        assert_eq!(input(provider, id), expected, "{id}");
    }
}

#[test]
fn every_listing_is_sound() {
    for Listing { name, price, .. } in catalogue().listings() {
        assert!(providers().contains_key(name.split('/').next().unwrap()));
        let price = price.as_ref().unwrap_or_else(|| panic!("{name} has no price"));
        price.price().unwrap();
        assert_eq!(price.lacks_output(), name.contains("embed"), "{name}");
    }
    for facts in KNOWN.families.values() {
        ModelTable::deserialize(facts).unwrap();
    }
}

#[test]
fn the_newer_table_wins_and_ends_a_change_of_price_that_has_come() {
    let with = |dated: &str| {
        let row = json!({"price": {"input": 9, "output": 9}});
        let file = json!({"source": "", "dated": dated, "models": {"gemini/gemini-3.8-flash": row, "xai/new": row}});
        let catalogue = Catalogue::new(serde_json::from_value(file).unwrap()).unwrap();
        assert!(catalogue.get("xai/new").and(catalogue.get("openai/gpt-4o")).is_some());
        let price = catalogue.price("gemini", "gemini-3.8-flash").unwrap();
        (price.input, price.later.is_some())
    };
    assert_eq!(["2020-01-01", "2090-01-01"].map(with), [(Some(0.75), true), (Some(9.0), false)]);
}

#[test]
fn a_price_of_our_own_gives_way_only_to_a_table_that_has_another() {
    let input = |name: &str, listed: f64| {
        let row = json!({"price": {"input": listed, "output": 9.0}});
        let file = json!({"source": "", "dated": "2999-01-01", "models": {name: row}});
        let catalogue = Catalogue::new(Some(serde_json::from_value(file).unwrap())).unwrap();
        catalogue.get(name).unwrap().price.as_ref().unwrap().on(catalogue.dated).input.unwrap()
    };
    let flash = "gemini/gemini-3.8-flash";
    let inputs = [input(flash, 0.75), input(flash, 2.0), input("anthropic/claude-opus-5-6", 7.0)];
    assert_eq!(json!(inputs), json!([1.5, 2.0, 7.0]));
}

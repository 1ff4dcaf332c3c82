//! The catalogue of models: their prices, sizes, efforts and last days.
//!
//! Its rows come from a public table: a few are built in, as `models.json`, and an update brings
//! the rest. `providers.toml` adds what that table cannot say, and families for models that it lacks.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::OnceLock;

use memsweep_domain::model::{Options, merge};
use memsweep_domain::sweep::{ModelTable, PriceTable};
use memsweep_domain::{BadInput, Day, Key, input};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::known::{KNOWN, providers};
use crate::litellm;
use crate::names::{bare_name, find_model, spelling, without_date};

/// The makers whose models are the same on any server. Open models have their host's window.
const MAKERS: [&str; 3] = ["openai", "anthropic", "gemini"];

static CATALOGUE: OnceLock<Catalogue> = OnceLock::new();

/// The catalogue as a file.
#[derive(Debug, Serialize, Deserialize)]
pub struct CatalogueFile {
    /// Names the table that it was made from, by its hash.
    pub source: String,
    pub dated: Day,
    /// By `provider/model`: the fields of a [`Listing`].
    pub models: BTreeMap<String, Options>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Listing {
    #[serde(skip)]
    pub name: String,
    /// The other fields, as they were written.
    #[serde(skip)]
    pub fields: Options,
    pub model: ModelTable,
    pub price: Option<PriceTable>,
    pub retires_on: Option<Day>,
    pub successor: Option<String>,
    /// The model that answers under its name since it was retired.
    pub served_by: Option<String>,
}

#[derive(Debug)]
pub struct Catalogue {
    pub source: String,
    pub dated: Day,
    /// By [`spelling`].
    listings: BTreeMap<String, Listing>,
}

/// The built-in one, unless [`Catalogue::load`] has added to it.
pub fn catalogue() -> &'static Catalogue {
    CATALOGUE.get_or_init(|| Catalogue::new(None).expect("a tested file"))
}

impl CatalogueFile {
    pub fn from_public_table(bytes: &[u8]) -> Result<Self, BadInput> {
        let table = serde_json::from_str(&input::decode(bytes)?);
        let models = litellm::rows(
            &table.map_err(|why| BadInput::new(format!("it is no table of models: {why}")))?,
        );
        if models.values().all(|row| !row.contains_key("price")) {
            return Err(BadInput::new("it prices no model of a well-known provider"));
        }
        Ok(Self {
            source: format!("LiteLLM {:.12}", Key::of_bytes(bytes)),
            dated: Day::today(),
            models,
        })
    }

    pub fn read(path: &Path) -> Result<Self, BadInput> {
        let bytes = std::fs::read(path).map_err(|why| BadInput::new(why.to_string()))?;
        serde_json::from_slice(&bytes).map_err(|why| BadInput::new(why.to_string()))
    }

    /// JSON with a line for each model.
    pub fn text(&self) -> String {
        let rows: Vec<_> = self
            .models
            .iter()
            .map(|(name, row)| format!("{}: {}", json!(name), json!(row)))
            .collect();
        let (source, dated) = (json!(self.source), json!(self.dated));
        format!(
            "{{\"source\": {source}, \"dated\": {dated}, \"models\": {{\n{}\n}}}}\n",
            rows.join(",\n")
        )
    }
}

impl Catalogue {
    /// Adds an update's file, if it exists. It must come before any use of [`catalogue`].
    pub fn load(path: &Path) -> Result<(), BadInput> {
        if path.exists() {
            let loaded = CatalogueFile::read(path).and_then(|file| Self::new(Some(file)));
            let hint = "`memsweep models update` replaces it";
            _ = CATALOGUE.set(loaded.map_err(|error| error.at(path.display()).hint(hint))?);
        }
        Ok(())
    }

    /// Where both have a model, the newer file wins.
    fn new(update: Option<CatalogueFile>) -> Result<Self, BadInput> {
        let mut file: CatalogueFile =
            serde_json::from_str(include_str!("../models.json")).expect("a tested file");
        let built_in = file.models.clone();
        if let Some(mut other) = update {
            if other.dated >= file.dated {
                std::mem::swap(&mut file, &mut other);
            }
            other.models.append(&mut file.models);
            file.models = other.models;
        }
        let CatalogueFile { source, dated, mut models } = file;
        for (name, correction) in &KNOWN.corrections {
            let mut row = Value::Object(models.remove(name).unwrap_or_default());
            let listed = row["price"].clone();
            merge(&mut row, correction);
            // A table that has a price of its own, or has seen a price change, knows better.
            let before = built_in.get(name).and_then(|row| row.get("price"));
            if !listed.is_null() && before.is_none_or(|before| before["input"] != listed["input"]) {
                row["price"] = listed;
            }
            models.insert(name.clone(), row.as_object().cloned().unwrap_or_default());
        }
        let listing = |(name, fields): (String, Options)| {
            let listing = Listing::deserialize(&fields)
                .map_err(|why| BadInput::new(format!("{name}: {why}")))?;
            Ok((spelling(&name), Listing { name, fields, ..listing }))
        };
        Ok(Self {
            source,
            dated,
            listings: models.into_iter().map(listing).collect::<Result<_, BadInput>>()?,
        })
    }

    pub fn listings(&self) -> impl Iterator<Item = &Listing> {
        self.listings.values()
    }

    /// By `provider/model`. A dated id falls back on the undated one.
    pub fn get(&self, name: &str) -> Option<&Listing> {
        [name, without_date(name)].iter().find_map(|name| self.listings.get(&spelling(name)))
    }

    /// A model at a well-known provider: its own listing, or that of the maker which it resells.
    pub fn find(&self, provider: &str, id: &str) -> Option<&Listing> {
        self.get(&format!("{provider}/{id}")).or_else(|| {
            let mut makers = providers().get(provider)?.resells.iter();
            makers.find_map(|(prefix, maker)| self.find(maker, id.strip_prefix(prefix)?))
        })
    }

    pub fn price(&self, provider: &str, id: &str) -> Option<&PriceTable> {
        let listing = self.find(provider, id)?;
        listing.served_by.as_ref().and_then(|name| self.get(name)).unwrap_or(listing).price.as_ref()
    }

    /// What is known of a model: from its provider's listing, then its maker's, then its family.
    pub fn facts(&self, provider: Option<&str>, id: &str) -> Option<ModelTable> {
        let makers = MAKERS.iter().find_map(|maker| self.find(maker, &bare_name(id)));
        let own = provider.and_then(|provider| self.find(provider, id));
        let listed =
            [makers, own].into_iter().filter_map(|it| it?.fields.get("model")?.as_object());
        let mut facts: Options =
            listed.flatten().map(|(name, fact)| (name.clone(), fact.clone())).collect();
        let family = find_model(&KNOWN.families, id).into_iter().flatten();
        // A listing that leaves a flag out means "no". It may just not know the efforts.
        let is_listed = !facts.is_empty();
        for (name, fact) in family.filter(|(name, _)| !is_listed || *name == "efforts") {
            facts.entry(name).or_insert(fact.clone());
        }
        ModelTable::deserialize(&facts).ok().filter(|_| !facts.is_empty())
    }

    /// Whether a model is one that OpenAI makes and keeps to itself.
    pub fn is_openais(&self, id: &str) -> bool {
        let name = bare_name(id);
        let version = name.strip_prefix("gpt-").or(name.strip_prefix('o'));
        self.find("openai", &name).is_some()
            || version.is_some_and(|it| it.starts_with(char::is_numeric))
    }
}

#[cfg(test)]
mod tests;

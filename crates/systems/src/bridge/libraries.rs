//! The bridges that come with memsweep, as `python/bridges.toml` describes them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use memsweep_domain::bridge::{Abilities, Ability};
use memsweep_domain::model::Options;
use memsweep_domain::plan::Access;
use memsweep_domain::{BadInput, Failure, Key, input};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::package::file;
use crate::system::{About, Backend, Configured, System};

/// A built-in bridge. The top of `bridges.toml` explains each field.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Library {
    #[serde(skip)]
    pub(super) name: String,
    #[serde(skip_serializing)]
    summary: String,
    pub(super) module: String,
    files: Vec<String>,
    pub can: Abilities,
    models: Vec<String>,
    pub(super) requirements: Option<String>,
    pub(super) python: Option<String>,
    pub(super) uv_args: Vec<String>,
    pub(super) npm: Option<String>,
    /// What the user has to fetch, if the maker has no package.
    #[serde(skip_serializing)]
    pub path: Option<String>,
    pub(super) env: BTreeMap<String, String>,
    pub(super) pass_env: Vec<String>,
    pub(super) warm: Vec<String>,
    #[serde(skip_serializing)]
    pub options: Options,
    #[serde(skip_serializing)]
    pub search_options: Options,
    #[serde(skip_serializing)]
    pub help: BTreeMap<String, String>,
}

pub fn libraries() -> impl Iterator<Item = &'static Library> {
    static LIBRARIES: LazyLock<Vec<Library>> = LazyLock::new(|| {
        let table: BTreeMap<String, Library> =
            toml::from_str(memsweep_python::BRIDGES).expect("a tested file");
        table.into_iter().map(|(name, library)| Library { name, ..library }).collect()
    });
    LIBRARIES.iter()
}

pub fn find_library(name: &str) -> Result<&'static Library, BadInput> {
    input::pick("library", name, &libraries().collect::<Vec<_>>(), |library| &library.name).copied()
}

impl Library {
    /// The models that it calls unless a sweep names others: for chat, and for embeddings.
    pub fn default_models(&self) -> [Option<&'static str>; 2] {
        [("chat", "openai/gpt-6-luna"), ("embedding", "openai/text-embedding-3-small")]
            .map(|(kind, model)| self.models.iter().any(|it| it == kind).then_some(model))
    }

    /// Whether a sweep may name models for it, though it has none by default.
    pub fn has_optional_models(&self) -> bool {
        self.models.iter().any(|it| it == "optional")
    }

    /// The hash of its bridge and its pins.
    pub fn fingerprint(&self) -> Key {
        let code = self.code().map(|name| file(&format!("memsweep/bridges/{name}")));
        Key::of("maker", &(self, code.collect::<Vec<_>>(), self.pins()))
    }

    fn code(&self) -> impl Iterator<Item = String> {
        let module = self.module.split(':').next().unwrap_or_default().replace('.', "/");
        self.files.iter().cloned().chain([module + ".py"])
    }

    /// The files that its environment is made from: each one's name there, and its text.
    pub(super) fn pins(&self) -> Vec<(&'static str, &'static str)> {
        let python = self
            .requirements
            .iter()
            .map(|name| ("requirements.txt", file(&format!("locks/{name}"))));
        let node = self.npm.iter().flat_map(|folder| {
            ["package.json", "package-lock.json"]
                .map(|name| (name, file(&format!("locks/{folder}/{name}"))))
        });
        python.chain(node).collect()
    }
}

impl System for Library {
    fn about(&self) -> About {
        let Self { name, summary, can, .. } = find_library(&self.name).expect("it is one of them");
        let agent = can.contains(&Ability::Answer);
        About {
            bridged: true,
            agent,
            can: can.into(),
            ..About::local(name, summary, Access::Ranked)
        }
    }

    /// Sorts its options into those that affect writing and those that affect only search.
    fn configure(&self, given: &Options) -> Result<Configured, BadInput> {
        let (mut write_options, mut read_options) =
            (self.options.clone(), self.search_options.clone());
        for (key, value) in given {
            let Some(default) = write_options.get_mut(key).or(read_options.get_mut(key)) else {
                let known =
                    self.options.keys().chain(self.search_options.keys()).map(String::as_str);
                return Err(input::unknown(
                    "option",
                    key,
                    &known.chain(["model", "embedding_model"]).collect::<Vec<_>>(),
                ));
            };
            *default = like(default, value).ok_or_else(|| {
                BadInput::new(format!("option `{key}` takes a value like its default, {default}"))
            })?;
        }
        Ok(Configured { write_options, read_options, ..Configured::default() })
    }

    fn backend(&'static self, _: &Options) -> Result<Backend, Failure> {
        Ok(Backend::Bridged)
    }
}

/// The value, if it has the same type as the default.
fn like(default: &Value, value: &Value) -> Option<Value> {
    match default {
        Value::Number(number) if number.is_f64() => value.as_f64().map(Value::from),
        Value::Number(_) => value.as_u64().map(Value::from),
        _ => (std::mem::discriminant(default) == std::mem::discriminant(value))
            .then(|| value.clone()),
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use serde_json::json;

    use super::*;

    #[test]
    fn each_bridge_lists_every_file_that_it_imports() {
        assert!(libraries().map(Library::fingerprint).all_unique());
        for library in libraries() {
            let listed = library.code().collect_vec();
            for name in &listed {
                let lines = file(&format!("memsweep/bridges/{name}")).lines();
                for import in lines.filter_map(|line| line.trim().strip_prefix("from .")) {
                    let (module, names) = import.split_once(" import ").unwrap();
                    let (bare, parts) =
                        (module.trim_start_matches('.'), name.split('/').collect_vec());
                    // Further up is the package itself.
                    let Some(depth) = (parts.len() - 1).checked_sub(module.len() - bare.len())
                    else {
                        continue;
                    };
                    for module in if bare.is_empty() { names } else { bare }.split(", ") {
                        let path =
                            parts[..depth].iter().copied().chain(module.split('.')).join("/");
                        assert!(
                            listed.contains(&format!("{path}.py")),
                            "{} lacks {path}",
                            library.name
                        );
                    }
                }
            }
        }
    }

    #[test]
    fn options_are_checked_against_their_defaults_and_sorted() {
        let configure = |options: Value| {
            find_library("mem0-oss").unwrap().configure(options.as_object().unwrap())
        };
        assert_eq!(
            configure(json!({"threshold": 0})).unwrap().read_options["threshold"],
            json!(0.0)
        );
        assert_eq!(
            configure(json!({"treshold": 0})).unwrap_err().hint.unwrap(),
            "did you mean `threshold`?"
        );
        assert!(
            configure(json!({"threshold": "low"}))
                .unwrap_err()
                .cause
                .ends_with("like its default, 0.1")
        );
    }
}

//! A settings file's text, and where in it each value stands.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::de;
use toml::de::{DeTable, DeValue};

use crate::input::{self, BadInput};

/// Where a sweep was written, so that an error can point there.
#[derive(Debug, Default)]
pub struct Source {
    pub name: String,
    /// Its text. Empty if flags alone made the sweep.
    pub text: String,
    /// The folder that its paths are relative to.
    pub folder: PathBuf,
    pub flags: BTreeMap<&'static str, &'static str>,
}

impl Source {
    /// Reads the text: as a [`super::Sweep`], or as any other file of settings.
    pub fn parse<T: de::DeserializeOwned>(&self) -> Result<T, BadInput> {
        toml::from_str(&self.text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            input::from_serde(error.message().trim()).at(self.place_at(offset))
        })
    }

    /// Where the value at a path of keys and indexes was written, or else the nearest table.
    pub fn place(&self, path: &[&str]) -> String {
        // `models` is also a table of its own, and `path` a system's key too. No flag replaces those.
        let mut keys = path.iter().rev().filter(|key| (path[0], **key) != ("systems", "path"));
        let flag = keys.find_map(|key| self.flags.get(key));
        if let Some(flag) = flag.filter(|_| path.first() != Some(&"models")) {
            return (*flag).to_owned();
        }
        let Ok(root) = DeTable::parse(&self.text) else { return self.name.clone() };
        let root = DeValue::Table(root.into_inner());
        let (mut value, mut offset) = (&root, None);
        for step in path {
            let by_index = || value.get(step.parse::<usize>().ok()?);
            let Some(next) = value.get(*step).or_else(by_index) else { break };
            (value, offset) = (next.get_ref(), Some(next.span().start));
        }
        offset.map_or_else(|| self.name.clone(), |offset| self.place_at(offset))
    }

    fn place_at(&self, offset: usize) -> String {
        let (line, column) = input::position(&self.text, offset);
        format!("{}:{line}:{column}", self.name)
    }
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroUsize;

    use super::*;
    use crate::plan::Setting;
    use crate::sweep::{List, Sweep};

    fn source(text: &str) -> Source {
        Source { name: "s.toml".into(), text: text.into(), ..Source::default() }
    }

    fn error(text: &str) -> String {
        source(text).parse::<Sweep>().unwrap_err().inline()
    }

    #[test]
    fn a_misspelt_key_gets_its_place_and_the_nearest() {
        assert_eq!(
            error("[[systems]]\nname = 'bm25'\ntopk = 3"),
            "s.toml:3:1: unknown key `topk`; did you mean `top_k`?"
        );
    }

    #[test]
    fn a_list_may_be_written_as_its_only_item() {
        let sweep: Sweep =
            source("[[systems]]\nname = 'x'\ntop_k = 3\nsettings = 'Readback'").parse().unwrap();
        assert_eq!(sweep.systems[0].top_k, Some(List(vec![NonZeroUsize::new(3).unwrap()])));
        assert_eq!(sweep.systems[0].settings, Some(List(vec![Setting::Readback])));
    }

    #[test]
    fn a_value_is_placed_in_the_file_or_on_the_flag_that_replaced_it() {
        let mut source = source("[[systems]]\nname = 'a'\n[[systems]]\nname = 'b'");
        assert_eq!(source.place(&["systems", "1", "name"]), "s.toml:4:8");
        assert_eq!(source.place(&["systems", "1", "top_k"]), "s.toml:3:1");
        source.flags.insert("path", "--path");
        assert_eq!(source.place(&["systems", "1", "path"]), "s.toml:3:1");
        source.flags.insert("systems", "--system");
        assert_eq!(source.place(&["systems", "1", "name"]), "--system");
    }

    #[test]
    fn deep_nesting_is_refused() {
        let deep = format!("[[systems]]\nname = 'x'\noptions = {{ a = {} }}", "[".repeat(100_000));
        assert!(error(&deep).starts_with("s.toml:3:"));
    }
}

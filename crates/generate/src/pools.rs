//! What facts and templates are drawn from: the files in `pools/`, with a user's own laid over them.

use std::collections::BTreeMap;

use itertools::Itertools;
use memsweep_domain::sweep::Source;
use memsweep_domain::{BadInput, Result, input};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::entries::{
    Document, Expense, Habit, Interest, Invention, Situation, Thread, Voice, find_duplicate,
};

const BUILT_IN: [&str; 7] = [
    include_str!("../pools/common.toml"),
    include_str!("../pools/small_talk.toml"),
    include_str!("../pools/voices.toml"),
    include_str!("../pools/memora.toml"),
    include_str!("../pools/atlas.toml"),
    include_str!("../pools/subtlememory.toml"),
    include_str!("../pools/inventions.toml"),
];

/// Templates by name. One can draw on others: see [`crate::templates`].
pub(crate) type Lists = BTreeMap<String, Vec<String>>;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Pools {
    pub(crate) lists: Lists,
    pub(crate) personas: Vec<Persona>,
    pub(crate) voices: Vec<Voice>,
    /// Each is a user's turn, the assistant's, and so on.
    pub(crate) small_talk: Vec<Vec<String>>,
    pub(crate) expenses: Vec<Expense>,
    pub(crate) interests: Vec<Interest>,
    pub(crate) documents: Vec<Document>,
    pub(crate) threads: Vec<Thread>,
    pub(crate) habits: Vec<Habit>,
    /// Each is a set of situations that exclude one another.
    pub(crate) situations: Vec<Vec<Situation>>,
    pub(crate) inventions: Vec<Invention>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct Persona {
    /// Fit to be a folder's.
    pub(crate) name: String,
    /// Follows "is", as in "a hospital pharmacist".
    pub(crate) role: String,
    /// They replace the lists of the same names.
    #[serde(default)]
    pub(crate) lists: Lists,
}

impl Pools {
    /// The built-in pools. Each file then replaces the lists that it names, and the other keys that
    /// it has.
    pub fn read(own: &[Source]) -> Result<Self> {
        let built_in = BUILT_IN.map(|text| Source { text: text.to_owned(), ..Source::default() });
        let (mut pools, mut added) = (Self::default(), Vec::new());
        for (index, source) in built_in.iter().chain(own).enumerate() {
            let layer: Self = source.parse()?;
            layer.check(source)?;
            if index >= built_in.len() {
                let names =
                    layer.personas.iter().flat_map(|it| it.lists.keys()).chain(layer.lists.keys());
                let new = names.filter(|name| !pools.lists.contains_key(*name));
                added.extend(new.map(|name| (name.clone(), source)));
            }
            pools.merge(layer);
        }
        // A list that no gap and no other key names is most likely a built-in one, misspelt.
        let all = json!(pools).to_string().to_lowercase();
        let is_used =
            |name| all.contains(&format!("{{{name}}}")) || all.contains(&format!(":\"{name}\""));
        if let Some((name, source)) = added.iter().find(|(name, _)| !is_used(name)) {
            let others = pools.lists.keys().filter(|it| *it != name).map(String::as_str);
            let cause = format!("nothing draws on the list `{name}`");
            let unknown = BadInput { cause, ..input::unknown("list", name, &others.collect_vec()) };
            return Err(unknown.at(source.place(&["lists", name])));
        }
        Ok(pools)
    }

    fn merge(&mut self, layer: Self) {
        fn replace<T>(old: &mut Vec<T>, new: Vec<T>) {
            if !new.is_empty() {
                *old = new;
            }
        }
        self.lists.extend(layer.lists);
        replace(&mut self.personas, layer.personas);
        replace(&mut self.voices, layer.voices);
        replace(&mut self.small_talk, layer.small_talk);
        replace(&mut self.expenses, layer.expenses);
        replace(&mut self.interests, layer.interests);
        replace(&mut self.documents, layer.documents);
        replace(&mut self.threads, layer.threads);
        replace(&mut self.habits, layer.habits);
        replace(&mut self.situations, layer.situations);
        replace(&mut self.inventions, layer.inventions);
    }

    /// What serde cannot see. A template's faults show when it is filled in, before any call.
    fn check(&self, source: &Source) -> Result<()> {
        fn faults<T>(items: &[T], fault: impl Fn(&T) -> Option<String>) -> Option<(usize, String)> {
            items.iter().enumerate().find_map(|(index, item)| Some((index, fault(item)?)))
        }
        let unless = |is_fine: bool, cause: &str| (!is_fine).then(|| cause.to_owned());
        let is_a_name = |Persona { name, .. }: &Persona| {
            let is_plain = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '_' | '-');
            let rule = "a persona's name is 1 to 64 of a-z, 0-9, _ and -, since it names a folder";
            unless((1..=64).contains(&name.len()) && name.chars().all(is_plain), rule)
        };
        let is_paired = |turns: &Vec<String>| {
            let is_fine = !turns.is_empty() && turns.len().is_multiple_of(2);
            unless(is_fine, "small talk is pairs of turns: the user's, then the assistant's")
        };
        let is_a_set = |set: &Vec<Situation>| {
            let again = find_duplicate(set, |it| &it.0).or(find_duplicate(set, |it| &it.1));
            unless(set.len() > 1, "a set needs two situations or more").or(again.map(|it| it.1))
        };
        let found = [
            ("personas", faults(&self.personas, is_a_name)),
            ("personas", find_duplicate(&self.personas, |persona| &persona.name)),
            ("voices", faults(&self.voices, Voice::fault)),
            ("small_talk", faults(&self.small_talk, is_paired)),
            ("expenses", faults(&self.expenses, Expense::fault)),
            ("expenses", find_duplicate(&self.expenses, |expense| &expense.name)),
            ("interests", find_duplicate(&self.interests, |interest| &interest.name)),
            ("interests", faults(&self.interests, Interest::fault)),
            ("documents", faults(&self.documents, Document::fault)),
            ("threads", faults(&self.threads, Thread::fault)),
            ("documents", find_duplicate(&self.documents, |document| &document.name)),
            ("habits", faults(&self.habits, Habit::fault)),
            ("habits", find_duplicate(&self.habits, |habit| &habit.activity)),
            ("situations", faults(&self.situations, is_a_set)),
        ];
        let first = found.into_iter().find_map(|(key, fault)| Some((key, fault?)));
        let Some((key, (index, cause))) = first else { return Ok(()) };
        Err(BadInput::new(cause).at(source.place(&[key, &index.to_string()])))
    }
}

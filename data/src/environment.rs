//! Environment variables, kept apart by where they were set, so that a key goes only to its own address.

use std::collections::BTreeMap;

use memsweep_domain::BadInput;
use memsweep_domain::model::Origin;

use crate::known::{KnownProvider, RoleVariables, providers};

/// The shell's variables, then each `.env` file's. An earlier source wins.
#[derive(Clone, Default)]
pub struct Environment(Vec<Source>);

#[derive(Clone)]
struct Source {
    name: String,
    variables: BTreeMap<String, String>,
}

/// A variable that holds a key, and the one that says where it goes.
#[derive(Clone, Copy)]
struct Pair {
    key: &'static str,
    address: &'static str,
    provider: Option<&'static KnownProvider>,
}

fn pairs() -> impl Iterator<Item = Pair> {
    let of_providers = providers().values().filter_map(|known| {
        Some(Pair {
            key: known.table.api_key_env.as_ref()?,
            address: known.base_url_env.as_ref()?,
            provider: Some(known),
        })
    });
    let of_roles = [RoleVariables::ANSWER, RoleVariables::JUDGE].map(|role| Pair {
        key: role.api_key,
        address: role.base_url,
        provider: None,
    });
    of_providers.chain(of_roles)
}

impl Source {
    /// A variable that is empty is not set.
    fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str).filter(|value| !value.trim().is_empty())
    }

    /// The address that this source pairs with a key: the one that it sets, or the provider's default.
    fn origin_of(&self, key: &str) -> Option<Origin> {
        let pair = pairs().find(|pair| pair.key.eq_ignore_ascii_case(key))?;
        let get = |name: &str| self.get(name).map(str::to_owned);
        Origin::of(&get(pair.address).or_else(|| pair.provider?.base_url(get))?).ok()
    }

    fn names(&self, origin: &Origin) -> bool {
        pairs().filter_map(|pair| self.get(pair.address)).any(|address| origin.has(address))
    }
}

impl Environment {
    /// Adds a source below the others. Errors call it `name`.
    pub fn add(&mut self, name: &str, variables: impl IntoIterator<Item = (String, String)>) {
        self.0.push(Source { name: name.to_owned(), variables: variables.into_iter().collect() });
    }

    /// Gives a provider's key variable, if no source sets it, the value of that key's other name.
    pub fn fill_in_keys(&mut self) {
        let names = providers()
            .values()
            .filter_map(|it| it.table.api_key_env.as_ref().zip(it.other_key_env.as_ref()));
        for (name, other) in names {
            if self.0.iter().all(|source| !source.variables.contains_key(name)) {
                for Source { variables, .. } in &mut self.0 {
                    variables.extend(variables.get(other).cloned().map(|key| (name.clone(), key)));
                }
            }
        }
    }

    /// Whether some text has the name of a variable that holds a provider's address.
    pub fn names_an_address(text: &str) -> bool {
        pairs().any(|pair| text.contains(pair.address))
    }

    /// Whether a variable holds a well-known provider's key or address.
    pub fn is_key_or_address(name: &str) -> bool {
        pairs().any(|pair| [pair.key, pair.address].contains(&name))
    }

    /// A variable's value, and what errors call its source.
    pub fn get(&self, name: &str) -> Option<(&str, &str)> {
        self.sources_of(name).find_map(|source| Some((source.get(name)?, source.name.as_str())))
    }

    /// The sources that set a variable. One that sets it to nothing hides those after it.
    fn sources_of(&self, name: &str) -> impl Iterator<Item = &Source> {
        let naming = self.0.iter().filter(move |source| source.variables.contains_key(name));
        naming.take_while(move |source| source.get(name).is_some())
    }

    /// The key in `key` that goes with the address in `address`: the one from the same source.
    /// Fails if the key is set only in another source.
    pub fn paired(&self, address: &str, key: &str) -> Result<Option<&str>, BadInput> {
        let Some(other) = self.sources_of(key).next() else { return Ok(None) };
        let source = self.sources_of(address).next().unwrap_or(other);
        let mixed = || mixed_sources([address, &source.name], [key, &other.name]);
        source.get(key).map(Some).ok_or_else(mixed)
    }

    /// Refuses variables that would hand a program one source's address and another's key.
    pub fn check_together(&self, names: &[String]) -> Result<(), BadInput> {
        let has = |name: &str| names.iter().any(|it| it == name);
        for Pair { key, address, .. } in pairs().filter(|pair| has(pair.key) && has(pair.address)) {
            if let (Some((_, one)), Some((_, other))) = (self.get(address), self.get(key))
                && one != other
            {
                return Err(mixed_sources([address, one], [key, other]));
            }
        }
        Ok(())
    }

    /// The value of a key variable to send to this origin. If several sources set it, the one that
    /// names this origin wins. Fails if none names it and their keys differ.
    pub fn key(&self, variable: &str, origin: &Origin) -> Result<Option<&str>, BadInput> {
        let rank = |source: &&Source| match source.origin_of(variable) {
            Some(own) if own == *origin => 0,
            _ if source.names(origin) => 1,
            // A key that was set beside another address is the last choice.
            _ if pairs().any(|it| it.key == variable && source.get(it.address).is_some()) => 3,
            _ => 2,
        };
        let Some(best) = self.sources_of(variable).min_by_key(rank) else { return Ok(None) };
        let is_rival =
            |other: &&Source| rank(other) == 2 && other.get(variable) != best.get(variable);
        // Only a provider's own variable can hold a key that is meant for somebody else.
        let is_unsure = rank(&best) == 2 && best.origin_of(variable).is_some();
        match self.sources_of(variable).find(is_rival).filter(|_| is_unsure) {
            Some(other) => {
                let (one, other) = (&best.name, &other.name);
                let cause = format!(
                    "`{variable}` differs between {one} and {other}, and either may be for {origin}"
                );
                Err(BadInput::new(cause).hint("give this key its own variable, with `api_key_env`"))
            }
            None => Ok(best.get(variable)),
        }
    }

    /// The default destination of a key: the address set beside it, or its provider's.
    /// `None` if the variable is not a well-known one.
    pub fn origins_of(&self, variable: &str) -> Option<Vec<Origin>> {
        let is_known = pairs().any(|pair| pair.key.eq_ignore_ascii_case(variable));
        is_known
            .then(|| self.sources_of(variable).filter_map(|it| it.origin_of(variable)).collect())
    }
}

/// Each argument is a variable and its source.
fn mixed_sources([address, one]: [&str; 2], [key, other]: [&str; 2]) -> BadInput {
    let cause = format!(
        "`{address}` is set in {one} and `{key}` in {other}, so the key may be another server's"
    );
    BadInput::new(cause).hint("set both in one place")
}

#[cfg(test)]
mod tests {
    use super::*;

    const OPENAI: &str = "https://api.openai.com";
    const RESELLER: &str = "https://reseller.example";

    /// Each source is `KEY`, `KEY@` for a key beside the reseller's address, or `@` for that alone.
    fn environment(sources: &[&str]) -> Environment {
        let mut environment = Environment::default();
        for source in sources {
            let key = Some(source.trim_end_matches('@')).filter(|key| !key.is_empty());
            let address = source.ends_with('@').then_some(("OPENAI_BASE_URL", RESELLER));
            let variables = key.map(|key| ("OPENAI_API_KEY", key)).into_iter().chain(address);
            environment.add(source, variables.map(|(name, value)| (name.into(), value.into())));
        }
        environment
    }

    #[test]
    fn each_origin_gets_its_own_key_whichever_source_comes_first() {
        for sources in [["ours", "theirs@"], ["theirs@", "ours"]] {
            let environment = environment(&sources);
            let key =
                |origin: &str| environment.key("OPENAI_API_KEY", &origin.parse().unwrap()).unwrap();
            assert_eq!([key(OPENAI), key(RESELLER)], [Some("ours"), Some("theirs")]);
            assert_eq!(environment.paired("OPENAI_BASE_URL", "OPENAI_API_KEY"), Ok(Some("theirs")));
        }
    }

    #[test]
    fn an_address_with_no_key_beside_it_gets_none() {
        for sources in [["ours", "@"], ["@", "ours"]] {
            let environment = environment(&sources);
            assert!(environment.paired("OPENAI_BASE_URL", "OPENAI_API_KEY").is_err());
            let origins = environment.origins_of("OPENAI_API_KEY").unwrap();
            assert!(origins.iter().all(|origin| origin.has(OPENAI)));
        }
    }
}

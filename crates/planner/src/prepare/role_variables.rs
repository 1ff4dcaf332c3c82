//! `ANSWER_LLM_*` and `JUDGE_LLM_*`, which fill in what a sweep leaves out and replace nothing.

use memsweep_data::RoleVariables;
use memsweep_domain::model::{ModelName, Origin};
use memsweep_domain::sweep::{List, Source, Sweep};
use memsweep_domain::{BadInput, Result};

use super::providers::BUILTIN;

type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Gives a sweep the reader and the judge that the environment names, where it names none itself,
/// and gives their providers the address and key that they lack.
pub fn fill_from_env(sweep: &mut Sweep, source: &mut Source, env: Env<'_>) -> Result<()> {
    if sweep.answer.models.is_none() {
        check_provider(RoleVariables::ANSWER, RoleVariables::JUDGE, sweep, env)?;
    }
    let mut readers = sweep.answer.models.take();
    if fill(&mut readers, RoleVariables::ANSWER, sweep, env)? {
        source.flags.insert("answer", RoleVariables::ANSWER.model);
    }
    sweep.answer.models = readers;
    if sweep.benchmarks.iter().any(|benchmark| benchmark.judges.is_none()) {
        check_provider(RoleVariables::JUDGE, RoleVariables::ANSWER, sweep, env)?;
    }
    let mut benchmarks = std::mem::take(&mut sweep.benchmarks);
    let filled =
        benchmarks.iter_mut().map(|b| fill(&mut b.judges, RoleVariables::JUDGE, sweep, env));
    if !filled.collect::<Result<Vec<_>, _>>()?.contains(&false) {
        source.flags.insert("judges", RoleVariables::JUDGE.model);
    }
    sweep.benchmarks = benchmarks;
    Ok(())
}

/// A model that has no address of its own is taken to be OpenAI's, or the named provider's. This
/// refuses one that may as well be at another server of the sweep, since text would go astray.
fn check_provider(
    role: RoleVariables,
    other: RoleVariables,
    sweep: &Sweep,
    env: Env<'_>,
) -> Result<()> {
    let (Some(model), None) = (env(role.model), env(role.base_url)) else { return Ok(()) };
    let (model, other_has_address) = (model.trim(), env(other.base_url).is_some());
    let is_ambiguous = if has_provider(sweep, model) {
        // `openai/gpt-4o` is also a model's id at a router, whose key both roles then have.
        other_has_address && env(role.api_key).is_some_and(|key| Some(key) == env(other.api_key))
    } else {
        let is_openais = memsweep_data::catalogue().find("openai", model).is_some();
        let rules_out = |provider: &str| {
            provider == "openai"
                || (is_openais && memsweep_data::providers().contains_key(provider))
        };
        other_has_address || !named_models(sweep).all(|name| rules_out(&name.provider))
    };
    if !is_ambiguous {
        return Ok(());
    }
    let error = BadInput::new(format!("it is not clear which server has `{model}`")).at(role.model);
    Err(error.hint(format!("set {}, or name it as provider/model with its own key", role.base_url)))
}

fn has_provider(sweep: &Sweep, model: &str) -> bool {
    model.parse().is_ok_and(|ModelName { provider, .. }| {
        memsweep_data::providers().contains_key(&provider) || declared(sweep, &provider).is_some()
    })
}

/// Fills in one role's models, and returns whether they came from the environment.
fn fill(
    names: &mut Option<List<String>>,
    role: RoleVariables,
    sweep: &mut Sweep,
    env: Env<'_>,
) -> Result<bool> {
    let (base_url, known) = (env(role.base_url), memsweep_data::providers());
    let named = env(role.model).map(|model| {
        match (&base_url, has_provider(sweep, &model)) {
            // Behind an address, `openai/gpt-4o` is a model's own id, as on OpenRouter.
            (Some(_), _) => format!("{}/{}", role.provider, model.trim()),
            (None, true) => model,
            (None, false) => format!("openai/{}", model.trim()),
        }
    });
    let keys_owner = named.as_ref().and_then(|name| name.parse::<ModelName>().ok());
    let from_env = names.is_none() && named.is_some();
    *names = names.take().or(named.map(|name| List(vec![name])));

    let models = names.iter().flat_map(|list| &list.0).filter_map(|name| name.parse().ok());
    for ModelName { provider, .. } in models.filter(|name: &ModelName| name.provider != BUILTIN) {
        let name = declared(sweep, &provider).unwrap_or(provider.clone());
        let mut table = sweep.providers.get(&name).cloned().unwrap_or_default();
        let usual_key = known.get(&provider).map(|known| known.table.api_key_env.as_deref());
        // The key goes only where the same variables send the calls.
        let takes_key = match (usual_key, &base_url) {
            _ if table.base_url.is_some() => table.base_url == base_url,
            (None, Some(_)) => true,
            (Some(Some(usual)), None) => {
                keys_owner.as_ref().is_some_and(|owner| owner.provider == provider)
                    && env(usual).is_none()
                    && env(role.api_key).is_some()
            }
            _ => false,
        };
        if takes_key {
            base_url.as_deref().map(Origin::of).transpose().map_err(|bad| bad.at(role.base_url))?;
            if table.base_url.is_none() {
                (table.base_url, table.base_url_from) = (base_url.clone(), Some(role.base_url));
            }
            table.api_key_env =
                table.api_key_env.or(env(role.api_key).map(|_| role.api_key.into()));
            sweep.providers.insert(name, table);
        }
    }
    Ok(from_env)
}

/// A provider's name as the sweep spells it.
fn declared(sweep: &Sweep, provider: &str) -> Option<String> {
    sweep.providers.keys().find(|name| name.eq_ignore_ascii_case(provider)).cloned()
}

/// The remote models that the user has named: readers, judges, substitutes and systems' own.
pub(super) fn named_models(sweep: &Sweep) -> impl Iterator<Item = ModelName> {
    let judges = sweep.benchmarks.iter().flat_map(|benchmark| &benchmark.judges);
    let roles = sweep.answer.models.iter().chain(judges).flat_map(|list| &list.0);
    let options = sweep.systems.iter().flat_map(|system| {
        let values = |key: &str| {
            system.options.get(key).into_iter().chain(system.grid.get(key).into_iter().flatten())
        };
        let others = system.models.iter().flat_map(|list| &list.0).map(String::as_str);
        values("model").chain(values("embedding_model")).filter_map(|it| it.as_str()).chain(others)
    });
    let names = roles.chain(sweep.substitute.values()).map(String::as_str).chain(options);
    names.filter_map(|name| name.parse().ok()).filter(|name: &ModelName| name.provider != BUILTIN)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The readers, then each provider's name, address and key.
    fn filled(file: &str, variables: &str) -> String {
        let mut source = Source { text: file.into(), ..Source::default() };
        let mut sweep: Sweep = source.parse().unwrap();
        let env = |name: &str| {
            let name = format!("{}=", name.trim_start_matches("ANSWER_LLM_"));
            variables.split(' ').find_map(|given| given.strip_prefix(&name)).map(str::to_owned)
        };
        fill_from_env(&mut sweep, &mut source, &env).unwrap();
        let providers = sweep.providers.into_iter().flat_map(|(name, table)| {
            [Some(name), table.base_url, table.api_key_env].into_iter().flatten()
        });
        sweep
            .answer
            .models
            .into_iter()
            .flat_map(|list| list.0)
            .chain(providers)
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn variables_fill_in_what_a_sweep_leaves_out_and_no_key_goes_astray() {
        let all = "MODEL=org/m BASE_URL=http://a API_KEY=k";
        for (file, variables, expected) in [
            ("", all, "answer/org/m answer http://a ANSWER_LLM_API_KEY"),
            ("", "MODEL=m BASE_URL=http://a", "answer/m answer http://a"),
            ("", "MODEL=gpt-4o API_KEY=k", "openai/gpt-4o openai ANSWER_LLM_API_KEY"),
            ("", "MODEL=gemini/m API_KEY=k GEMINI_API_KEY=g", "gemini/m"),
            ("", "MODEL=gpt-4o", "openai/gpt-4o"),
            ("answer.models = 'anthropic/m'", "MODEL=gpt-4o API_KEY=k", "anthropic/m"),
            ("answer.models = 'anthropic/m'", "API_KEY=k", "anthropic/m"),
            (
                "answer.models = 'openai/m'",
                "MODEL=n API_KEY=k",
                "openai/m openai ANSWER_LLM_API_KEY",
            ),
            ("answer.models = []", all, ""),
            ("answer.models = 'mine/m'", all, "mine/m mine http://a ANSWER_LLM_API_KEY"),
            ("answer.models = 'openai/m'", all, "openai/m"),
            (
                "answer.models = 'mine/m'\nproviders.mine.base_url = 'http://b'",
                all,
                "mine/m mine http://b",
            ),
        ] {
            assert_eq!(filled(file, variables), expected, "{file} with {variables}");
        }
    }
}

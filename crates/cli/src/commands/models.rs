//! `memsweep models`.

use std::fs;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use itertools::Itertools;
use memsweep_client::Error;
use memsweep_data::{Cache, Catalogue, CatalogueFile, Listing, TABLE_URL, catalogue};
use memsweep_domain::sweep::PriceTable;
use memsweep_domain::{BadInput, Day, input};
use serde_json::{Value, json};

use crate::dotenv::env;
use crate::output::{print, print_json, say, table};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct ModelsArgs {
    /// A model as provider/model, or a part of some models' names [default: all]
    name: Option<String>,
    /// As JSON
    #[arg(long)]
    json: bool,
    #[command(subcommand)]
    pub(super) command: Option<ModelsCommand>,
}

#[derive(Subcommand)]
pub(super) enum ModelsCommand {
    /// Download today's prices, windows and end dates, for every model of the well-known providers
    Update {
        /// The address or file of LiteLLM's table of models
        #[arg(long, env = "MEMSWEEP_MODELS_URL", value_name = "URL|FILE", default_value = TABLE_URL, hide_env_values = true)]
        from: String,
        /// Refresh the models of this catalogue file instead, and add none
        #[arg(long, value_name = "FILE", hide = true)]
        refresh: Option<PathBuf>,
    },
}

/// Where an update is kept.
fn update_file() -> Option<PathBuf> {
    env("MEMSWEEP_MODELS_FILE")
        .map(PathBuf::from)
        .or_else(|| Some(Cache::root()?.join("models.json")))
}

/// Adds the last update to the catalogue, for the rest of this process.
pub(super) fn load() -> Result<(), BadInput> {
    update_file().map_or(Ok(()), |file| Catalogue::load(&file))
}

pub(super) async fn command(args: ModelsArgs) -> Result<(), Error> {
    match args.command {
        Some(ModelsCommand::Update { from, refresh }) => update(&from, refresh).await,
        None => show(args.name.as_deref().unwrap_or_default().trim(), args.json),
    }
}

async fn update(from: &str, refresh: Option<PathBuf>) -> Result<(), Error> {
    let bytes = if from.contains("://") {
        memsweep_data::download(from).await.map_err(Error::other)?
    } else {
        fs::read(from).map_err(|why| BadInput::new(format!("cannot read {from}: {why}")))?
    };
    let mut file = CatalogueFile::from_public_table(&bytes)
        .map_err(|error| error.at("the table of models"))?;
    if let Some(kept) = refresh.as_deref().map(CatalogueFile::read).transpose()? {
        let refreshed = |(name, row)| file.models.remove_entry(&name).unwrap_or((name, row));
        file.models = kept.models.into_iter().map(refreshed).collect();
    }
    let no_home =
        || BadInput::new("there is no cache folder").hint("name a file in MEMSWEEP_MODELS_FILE");
    let path = refresh.or_else(update_file).ok_or_else(no_home)?;
    replace(&path, &file.text())
        .map_err(|why| Error::other(format!("cannot write {}: {why}", path.display())))?;
    say(format!("Kept {} models from {} in {}.", file.models.len(), file.source, path.display()));
    Ok(())
}

/// Whole or not at all, since other commands may be reading it.
fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    let partial = path.with_extension(format!("{}.partial", std::process::id()));
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(&partial, text).and_then(|()| fs::rename(&partial, path))
}

fn show(name: &str, as_json: bool) -> Result<(), Error> {
    let (all, part) = (catalogue(), name.to_lowercase().replace('.', "-"));
    let has_part = |it: &&Listing| it.name.to_lowercase().replace('.', "-").contains(&part);
    let found = match name.split_once('/').and_then(|(provider, id)| all.find(provider, id)) {
        Some(listing) => vec![listing],
        None => all.listings().filter(has_part).collect(),
    };
    if found.is_empty() {
        let error = BadInput::new(format!("the catalogue of {} has no model `{name}`", all.dated));
        return Err(error.hint("`memsweep models update` adds all that are public").into());
    }
    if as_json {
        let row = |it: &Listing| {
            it.fields
                .clone()
                .into_iter()
                .chain([("name".into(), json!(it.name))])
                .collect::<Value>()
        };
        let models = found.into_iter().map(row).collect_vec();
        return print_json(&json!({"source": all.source, "dated": all.dated, "models": models}));
    }
    let text = match found[..] {
        [listing] => {
            let lines = listing.fields.iter().flat_map(|(name, value)| lines(name, value));
            format!("{}\n{}", listing.name, lines.map(|line| format!("  {line}\n")).join(""))
        }
        _ => table(
            ["model", "input", "cached", "output", "window", "reply", "retires"],
            found.into_iter().map(row),
        )
        .unwrap_or_default(),
    };
    print(&text.lines().map(|line| input::printable(line) + "\n").join(""))?;
    say(format!(
        "Prices are in US dollars a million tokens. From {}, of {}.",
        all.source, all.dated
    ));
    Ok(())
}

/// Each fact, under the key that a sweep file gives it.
fn lines(name: &str, value: &Value) -> Vec<String> {
    let Value::Object(fields) = value else { return vec![format!("{name} = {value}")] };
    let inner = |(field, value): (&String, &Value)| {
        lines(format!("{name}.{field}").trim_start_matches("model."), value)
    };
    fields.iter().flat_map(inner).collect()
}

fn row(Listing { name, model, retires_on, .. }: &Listing) -> [String; 7] {
    fn cell(value: Option<impl ToString>) -> String {
        value.map(|it| it.to_string()).unwrap_or_default()
    }
    let price = name.split_once('/').and_then(|(provider, id)| catalogue().price(provider, id));
    let PriceTable { input, cached_input, output, .. } =
        price.map(|it| it.on(Day::today()).clone()).unwrap_or_default();
    [
        name.clone(),
        cell(input),
        cell(cached_input),
        cell(output),
        cell(model.context_window),
        cell(model.output_limit),
        cell(*retires_on),
    ]
}

//! `memsweep spend` and `settle`.

use std::time::SystemTime;

use clap::Args;
use itertools::Itertools;
use memsweep_client::{Client, Error};
use memsweep_domain::history::When;
use memsweep_domain::money::Usd;
use memsweep_domain::{BadInput, Format, SpendKey};
use memsweep_report::{CALL_COLUMNS, CALL_PREFIX, Data, Query, render};
use memsweep_store::CallFilter;

use crate::args::{parse_name, parse_usd};
use crate::output::{confirm_or_refuse, print, say};
use crate::target::TargetArgs;

#[derive(Args)]
pub(crate) struct SpendArgs {
    /// What to group by: sweep, owner, tag, provider, account, model, day or month
    #[arg(long, value_name = "KEYS", default_value = "sweep", value_delimiter = ',', value_parser = parse_name::<SpendKey>)]
    by: Vec<SpendKey>,
    /// How to print it: text, json, csv or md [default: text]
    #[arg(long, value_parser = parse_name::<Format>)]
    format: Option<Format>,
    /// Print each call as CSV, with its time and the provider's request id
    #[arg(long, conflicts_with = "by")]
    calls: bool,
    /// Only the calls that money is held for, since their cost is not known
    #[arg(long)]
    held: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(Args)]
pub(crate) struct SettleArgs {
    /// What they were billed together, in US dollars. It is shared out by what each has held
    #[arg(long, value_name = "USD", value_parser = parse_usd)]
    usd: Usd,
    /// These calls, as `spend --calls` names them, even if they were settled before [default: all that hold money]
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = parse_call)]
    call: Vec<u64>,
    /// Settle without asking
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(Args)]
struct FilterArgs {
    /// Calls from this time on: a date in UTC, or a time ago, as in 2027-01-01 or 7d
    #[arg(long, value_name = "WHEN", value_parser = parse_time)]
    since: Option<i64>,
    /// Calls before this time
    #[arg(long, value_name = "WHEN", value_parser = parse_time)]
    before: Option<i64>,
    /// Calls of this sweep
    #[arg(long, value_name = "NAME")]
    sweep: Option<String>,
    /// Calls of this owner, or `unknown`
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// Calls of the sweeps with this tag
    #[arg(long)]
    tag: Option<String>,
    /// Calls to the provider that their sweeps give this name
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
    #[command(flatten)]
    target: TargetArgs,
}

impl FilterArgs {
    async fn connect(self) -> Result<(Client, CallFilter), Error> {
        let Self { since, before, sweep, owner, tag, provider, target } = self;
        let (client, tag) =
            (target.connect(sweep.as_deref()).await?, tag.map(|it| it.to_lowercase()));
        Ok((
            client,
            CallFilter { since, before, sweep, owner, tag, provider, ..CallFilter::default() },
        ))
    }
}

pub(crate) async fn spend(
    SpendArgs { by, format, calls, held, filter }: SpendArgs,
) -> Result<(), Error> {
    let (client, filter) = filter.connect().await?;
    let filter = CallFilter { held, ..filter };
    if !calls {
        let spending =
            client.report("", &Query::Spending(filter, by.into_iter().unique().collect())).await?;
        return print(&render(spending, format.unwrap_or(Format::Text), false)?);
    }
    if format.is_some_and(|format| format != Format::Csv) {
        return Err(BadInput::new("--calls is written as CSV alone").at("--format").into());
    }
    let mut pages = client.pages("", &Query::Calls(filter)).await?;
    print(CALL_COLUMNS)?;
    while let Some(page) = pages.next().await? {
        print(&render(page, Format::Csv, false)?)?;
    }
    Ok(())
}

pub(crate) async fn settle(
    SettleArgs { usd, call: named, yes, filter }: SettleArgs,
) -> Result<(), Error> {
    let (client, filter) = filter.connect().await?;
    let query = Query::Calls(CallFilter { held: named.is_empty(), calls: named.clone(), ..filter });
    let (mut pages, mut calls, mut held) = (client.pages("", &query).await?, Vec::new(), Usd(0));
    while let Some(Data::Calls(page)) = pages.next().await? {
        calls.extend(page.iter().map(|call| call.number));
        held = held + page.iter().filter_map(|call| call.held).sum();
    }
    if let Some(missing) = named.iter().find(|call| calls.binary_search(call).is_err()) {
        let error = BadInput::new(format!("there is no {CALL_PREFIX}{missing} among these calls"));
        return Err(error.at("--call").hint("`memsweep spend --calls --held` lists them").into());
    }
    if calls.is_empty() {
        return Err(
            BadInput::new("no money is held for any such call, so nothing was settled").into()
        );
    }
    say(format!("{} calls hold {held}, and will be booked at {usd} together.", calls.len()));
    confirm_or_refuse(yes, "Settle them?", "nothing was settled")?;
    client.settle(calls, usd).await?;
    say("Settled.");
    Ok(())
}

/// In seconds since 1970.
fn parse_time(given: &str) -> Result<i64, String> {
    let ago = || {
        SystemTime::UNIX_EPOCH
            .elapsed()
            .ok()?
            .checked_sub(humantime::parse_duration(given.trim()).ok()?)
    };
    let date = given.parse().ok().map(|date: When| date.unix_seconds());
    let time = date.or_else(|| ago()?.as_secs().try_into().ok());
    time.ok_or_else(|| "write it as 2027-01-31, 2027-01-31T09:00+01:00 or 7d".into())
}

fn parse_call(given: &str) -> Result<u64, String> {
    let number = given.trim().trim_start_matches(CALL_PREFIX).parse();
    number.map_err(|_| "copy it from the `call` column of `memsweep spend --calls`".into())
}

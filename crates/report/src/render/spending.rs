//! Writes spending: in sums, or call by call.

use itertools::{Itertools, chain};
use memsweep_domain::money::{Usage, Usd};
use memsweep_domain::{BadInput, Format, SpendKey};
use memsweep_store::{BilledCall, UNKNOWN_OWNER};
use serde_json::{Map, Value, json};

use super::blocks::{Block, Cell};
use super::{csv, markdown, text};
use crate::analysis::spending::{Spending, Sums, value};

const FIGURES: [&str; 7] = [
    "usd",
    "calls",
    "input_tokens",
    "output_tokens",
    "unpriced_calls",
    "unknown_calls",
    "usd_unknown_max",
];

/// The first line of the CSV of calls.
pub const CALL_COLUMNS: &str = "time,call,request_id,sweep,owner,tag,provider,account,model,served_by,state,\
    input_tokens,cached_tokens,cache_write_tokens,output_tokens,reasoning_tokens,usd,usd_unknown_max\n";

/// Keeps a spreadsheet from rounding a call's number, which has 16 digits.
pub const CALL_PREFIX: &str = "call_";

pub(super) fn sums(spending: &Spending, format: Format) -> Result<String, BadInput> {
    let names = || chain(spending.by.iter().map(|key| key.as_str()), FIGURES).map(str::to_owned);
    let rows = spending
        .rows
        .iter()
        .map(|(keys, sums)| chain(keys.iter().map(|it| json!(it)), figures(sums)));
    Ok(match format {
        Format::Text => text::write(blocks(spending)),
        Format::Markdown => markdown::write(blocks(spending)),
        Format::Json => {
            super::json(&rows.map(|row| names().zip(row).collect::<Map<_, _>>()).collect_vec())
        }
        Format::Csv => {
            csv::write(chain([names().collect_vec()], rows.map(|row| row.map(cell).collect())))
        }
        Format::Html | Format::Latex => {
            let error = BadInput::new(format!("spending cannot be written as {format}"));
            return Err(error.at("--format").hint("choose from `text`, `json`, `csv`, `md`"));
        }
    })
}

/// Without [`CALL_COLUMNS`], since they come in pages. What is unknown is left empty.
pub(super) fn calls(calls: &[BilledCall]) -> String {
    use SpendKey::{Account, Model, Owner, Provider, Sweep, Tag};
    csv::write(calls.iter().map(|call| {
        let tokens = call.usage.map(|it: Usage| {
            [
                it.input_tokens,
                it.cached_tokens,
                it.cache_write_tokens,
                it.output_tokens,
                it.reasoning_tokens,
            ]
        });
        let cells = chain!(
            [
                json!(call.time),
                json!(format!("{CALL_PREFIX}{}", call.number)),
                json!(call.request_id)
            ],
            [Sweep, Owner, Tag, Provider, Account, Model].map(|key| json!(value(call, key))),
            [json!(call.served_by), json!(if call.is_settled { "settled" } else { &call.state })],
            tokens.map_or([None; 5], |it| it.map(Some)).map(|count| json!(count)),
            [call.cost, call.held].map(|usd| json!(usd.map(Usd::dollars))),
        );
        cells.map(cell)
    }))
}

fn figures(sums: &Sums) -> [Value; FIGURES.len()] {
    let Sums { paid, held, calls, unpriced_calls, unknown_calls, input_tokens, output_tokens } =
        *sums;
    [
        paid.dollars().into(),
        calls.into(),
        input_tokens.into(),
        output_tokens.into(),
        unpriced_calls.into(),
        unknown_calls.into(),
        held.dollars().into(),
    ]
}

#[expect(clippy::needless_pass_by_value, reason = "it is made for `map`")]
fn cell(value: Value) -> String {
    value
        .as_f64()
        .map_or_else(|| csv::text(value.as_str().unwrap_or_default()), |it| it.to_string())
}

fn blocks(Spending { by, rows, total }: &Spending) -> Vec<Block> {
    let row = |names: Vec<&str>, sums: &Sums| {
        let usd = match sums.unpriced_calls {
            0 => sums.paid.to_string(),
            _ if sums.paid == Usd(0) => "unknown".into(),
            _ => format!("over {}", sums.paid),
        };
        let held = if sums.held > Usd(0) { sums.held.to_string() } else { "-".into() };
        let counts = [sums.calls, sums.input_tokens, sums.output_tokens].map(|it| it.to_string());
        chain!(names.into_iter().map(str::to_owned), [usd, held], counts).map(Cell::from).collect()
    };
    let lacking = |key: &SpendKey| if *key == SpendKey::Owner { UNKNOWN_OWNER } else { "-" };
    let body = rows.iter().map(|(values, sums)| {
        row(
            by.iter().zip(values).map(|(key, it)| it.as_deref().unwrap_or(lacking(key))).collect(),
            sums,
        )
    });
    let last = row((0..by.len()).map(|at| if at == 0 { "total" } else { "" }).collect(), total);
    let header = chain(
        by.iter().map(|key| key.as_str()),
        ["paid", "held", "calls", "tokens in", "tokens out"],
    );
    let Sums { unpriced_calls, unknown_calls, .. } = total;
    let notes = [
        (unpriced_calls, format!("{unpriced_calls} calls have no price.")),
        (
            unknown_calls,
            format!(
                "Money is held for {unknown_calls} calls that are in flight, were lost or stated no usage. \
             `memsweep settle` books what an invoice shows for them."
            ),
        ),
    ];
    let notes = notes.into_iter().filter(|(calls, _)| **calls > 0).map(|(_, note)| note).collect();
    vec![Block::table(header, chain(body, [last])), Block::List(notes)]
}

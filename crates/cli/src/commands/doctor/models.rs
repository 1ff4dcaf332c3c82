//! Tests a model with one small request, sent the way that the sweep would send it.

use std::time::Duration;

use memsweep_domain::call::Receipt;
use memsweep_domain::certificate::{self, TRUST_BY_VARIABLE};
use memsweep_domain::model::{Decoding, Model, Prompt, Provider, WireFormat};
use memsweep_domain::money::Price;
use memsweep_domain::{BadInput, Failure, Reason};
use memsweep_gateway::{DirectClient, Secret};

use super::checks::CheckResult;

const CALL_TIMEOUT: Duration = Duration::from_mins(1);

/// With no `decoding`, it is asked for an embedding.
pub(super) async fn try_model(
    provider: &Provider,
    key: Option<Secret>,
    model: &Model,
    decoding: Option<Decoding>,
    price: Option<&Price>,
) -> CheckResult {
    let client = DirectClient::new(provider.clone(), key, CALL_TIMEOUT);
    let (gateway, caller) = (&client.gateway, client.caller());
    let prompt = Prompt { user: "Reply with the word OK.".into(), ..Prompt::default() };
    let outcome = match decoding {
        Some(decoding) => gateway.chat(caller, model, &prompt, decoding, |_| Ok(())).await,
        None => gateway.embed(caller, model, &[prompt.user]).await.map(drop),
    };
    outcome.map_err(|failure| fault(&failure, provider, model))?;

    let Some(Receipt { duration, advertised, outcome, .. }) = client.last_receipt() else {
        return Ok("it replied".into());
    };
    let cost = match outcome.usage().map(|usage| usage.cost(price)) {
        Some(Some(cost)) => format!("for {cost}"),
        Some(None) => "and has no price, so its cost will be unknown".into(),
        None => "and gives no token counts, so its cost will be unknown".into(),
    };
    let limits = advertised.rates(0.0, 0.0, 0.0).into_iter();
    let limits: Vec<_> = limits
        .filter_map(|(unit, limit, _)| Some(format!("; {} {unit} a minute", limit?)))
        .collect();
    Ok(format!("it replied in {:.2} s, {cost}{}", duration.as_secs_f64(), limits.concat()))
}

pub(super) fn fault(
    Failure { reason, detail }: &Failure,
    provider: &Provider,
    model: &Model,
) -> BadInput {
    let (name, address) = (&model.name, &model.base_url);
    let detail = detail.strip_prefix(&format!("{name}: ")).unwrap_or(detail);
    if let Some(hint) = certificate::hint(detail, TRUST_BY_VARIABLE) {
        return BadInput::new(detail.trim_end_matches(&format!("; {hint}"))).hint(hint);
    }
    let says = |words: &[&str]| words.iter().any(|word| detail.to_lowercase().contains(word));
    let hint = match (reason, &provider.api_key_env) {
        (Reason::Rejected, variable) if says(&["http 401", "http 403", "api key"]) => {
            match variable {
                Some(variable) => {
                    format!("check that {variable} holds a key for {}", provider.origin)
                }
                None => format!(
                    "name the key's variable in `api_key_env` of [providers.{}]",
                    name.provider
                ),
            }
        }
        (Reason::NotIndexed, _) => format!(
            "see the service's own logs, or raise `index_timeout` in [providers.{}]",
            name.provider
        ),
        (Reason::Rejected | Reason::BadReply | Reason::InDoubt | Reason::Vanished, _)
            if model.kind == WireFormat::Memory =>
        {
            format!("check that {address} is this system's API, and the system's `options`")
        }
        (Reason::Rejected, _) if says(&["http 404", "http 405", "http 30"]) => {
            format!(
                "check the model's name, and that {address} is the whole `base_url`, often with /v1"
            )
        }
        (Reason::Rejected, _) => {
            format!(
                "in [models.\"{name}\"], check `reasons`, `refuses_temperature` and `extra_body`"
            )
        }
        (Reason::Quota | Reason::RequestTooLarge, _) => {
            "add credit or raise the account's limits".into()
        }
        (Reason::Unavailable | Reason::Timeout, _) => {
            format!("check that a server is up at {address}")
        }
        (Reason::CutOff | Reason::EmptyReply, _) => {
            format!("in [models.\"{name}\"], raise `max_output_tokens`, or set `reasons = true`")
        }
        _ => format!("check `kind` and `base_url` in [providers.{}]", name.provider),
    };
    BadInput::new(detail).hint(hint)
}

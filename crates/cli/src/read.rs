//! The commands that only read.

use std::path::Path;

use memsweep_domain::{BadInput, input};
use memsweep_proto::{Client, retry_while_unreachable, v1};
use memsweep_report::{Against, Labels, Rendered, View, Wanted};
use memsweep_store::Ledger;
use tonic::Status;

use crate::args::{self, Target};
use crate::outcome::{Error, Exit};
use crate::output::print;
use crate::place::Found;

pub(crate) async fn report(args: args::Report) -> Result<(), Error> {
    let args::Report { target, format, full, labels } = args;
    let labels = labels.map(|file| read_labels(&file).map_err(|error| error.at(file.display())));
    let labels = labels.transpose()?.unwrap_or_default();
    print_view(target, View::Scores { format, full, labels }).await
}

/// Ids and labels are ASCII, so it does not matter which code page a spreadsheet chose for the rest.
fn read_labels(file: &Path) -> Result<Labels, BadInput> {
    let bytes =
        std::fs::read(file).map_err(|error| BadInput::new(format!("cannot be read: {error}")))?;
    memsweep_report::read_labels(
        &input::decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes)),
    )
}

pub(crate) async fn compare(args: args::Compare) -> Result<Exit, Error> {
    let args::Compare { baseline, other, place, format, margin, fail_on_regression } = args;
    let view = View::Comparison(Against { other, margin, format });
    let comparison = render(&place.find(Some(&baseline)).await?, &baseline, view).await?;
    print(&comparison.text)?;
    Ok(match comparison {
        _ if !fail_on_regression => Exit::Done,
        Rendered { regressed: true, .. } => Exit::Regressed,
        Rendered { has_unscored: true, .. } => Exit::Unscored,
        _ => Exit::Done,
    })
}

pub(crate) async fn show(args: args::Show) -> Result<(), Error> {
    let args::Show { target, question, benchmark, horizon, history, system } = args;
    print_view(target, View::Question(Wanted { question, benchmark, horizon, history, system }))
        .await
}

/// The same code writes it either way: here, or in the coordinator.
pub(crate) async fn render(found: &Found, sweep: &str, view: View) -> Result<Rendered, Error> {
    let client = match found {
        Found::Store(store) => {
            return Ok(memsweep_report::render(&Ledger::read(store)?, sweep, &view)?);
        }
        Found::Coordinator(client) => client,
    };
    let request = memsweep_coordinator::report_request(sweep, view);
    Ok(retry_while_unreachable(|| fetch(client.clone(), request.clone())).await?)
}

async fn fetch(mut client: Client, request: v1::ReportRequest) -> Result<Rendered, Status> {
    let mut pages = client.report(request).await?.into_inner();
    let (mut text, mut rendered) = (Vec::new(), Rendered::default());
    while let Some(page) = pages.message().await? {
        text.extend(page.data);
        (rendered.has_unscored, rendered.regressed) = (page.has_unscored, page.regressed);
    }
    Ok(Rendered { text: String::from_utf8_lossy(&text).into_owned(), ..rendered })
}

async fn print_view(target: Target, view: View) -> Result<(), Error> {
    print(&render(&target.find().await?, &target.sweep, view).await?.text)
}

//! A view of a revision, as gRPC carries it.

use std::num::NonZeroUsize;

use memsweep_domain::{BadInput, Format, input};
use memsweep_proto::v1;
use memsweep_proto::v1::report_request::View as Wire;
use memsweep_report::{Against, View, Wanted};

/// The request for a view of a sweep.
pub fn report_request(sweep: &str, view: View) -> v1::ReportRequest {
    let mut request = v1::ReportRequest { sweep: sweep.to_owned(), ..Default::default() };
    request.view = Some(match view {
        View::Scores { format, full, labels } => {
            (request.full, request.labels) = (full, labels.into_iter().collect());
            Wire::Scores(format.to_string())
        }
        View::Export => Wire::Export("jsonl".into()),
        View::Question(Wanted { question, benchmark, horizon, history, system }) => {
            Wire::Question(v1::Question { id: question, benchmark, horizon, history, system })
        }
        View::Verdicts { size, seed } => {
            Wire::Verdicts(v1::Verdicts { size: size.get() as u64, seed })
        }
        View::Comparison(Against { other, margin, format }) => {
            Wire::Comparison(v1::Comparison { other, margin, format: format.to_string() })
        }
    });
    request
}

/// Undoes [`report_request`].
pub(crate) fn read(request: v1::ReportRequest) -> Result<(String, View), BadInput> {
    let v1::ReportRequest { sweep, view, full, labels } = request;
    let view = match view.unwrap_or(Wire::Scores(Format::Text.to_string())) {
        Wire::Scores(format) => {
            View::Scores { format: format.parse()?, full, labels: labels.into_iter().collect() }
        }
        Wire::Export(format) => {
            input::pick("format", &format, &["jsonl"], |f| f).map(|_| View::Export)?
        }
        Wire::Question(v1::Question { id, benchmark, horizon, history, system }) => {
            View::Question(Wanted { question: id, benchmark, horizon, history, system })
        }
        Wire::Verdicts(v1::Verdicts { size, seed }) => {
            let size = NonZeroUsize::new(size.try_into().unwrap_or(usize::MAX));
            View::Verdicts {
                size: size.ok_or_else(|| BadInput::new("a sheet needs a size"))?,
                seed,
            }
        }
        Wire::Comparison(v1::Comparison { other, margin, format }) => {
            View::Comparison(Against { other, margin, format: format.parse()? })
        }
    };
    Ok((sweep, view))
}

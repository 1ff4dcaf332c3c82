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
        View::Reference => Wire::Export("reference".into()),
        View::Questions { size, seed } => {
            Wire::Questions(v1::Sheet { size: size.map_or(0, usize::from) as u64, seed })
        }
        View::Question(Wanted { question, benchmark, horizon, history, system }) => {
            Wire::Question(v1::Question { id: question, benchmark, horizon, history, system })
        }
        View::Verdicts { size, seed } => {
            Wire::Verdicts(v1::Sheet { size: size.get() as u64, seed })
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
    let rows = |size: u64| NonZeroUsize::new(size.try_into().unwrap_or(usize::MAX));
    let view = match view.unwrap_or(Wire::Scores(Format::Text.to_string())) {
        Wire::Scores(format) => {
            View::Scores { format: format.parse()?, full, labels: labels.into_iter().collect() }
        }
        Wire::Export(format) => {
            let views = [("jsonl", View::Export), ("reference", View::Reference)];
            input::pick("format", &format, &views, |it| it.0)?.1.clone()
        }
        Wire::Questions(v1::Sheet { size, seed }) => View::Questions { size: rows(size), seed },
        Wire::Question(v1::Question { id, benchmark, horizon, history, system }) => {
            View::Question(Wanted { question: id, benchmark, horizon, history, system })
        }
        Wire::Verdicts(v1::Sheet { size, seed }) => {
            let size = rows(size).ok_or_else(|| BadInput::new("a sheet needs a size"))?;
            View::Verdicts { size, seed }
        }
        Wire::Comparison(v1::Comparison { other, margin, format }) => {
            View::Comparison(Against { other, margin, format: format.parse()? })
        }
    };
    Ok((sweep, view))
}

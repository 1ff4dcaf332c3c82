//! A report in any format, from the queries that this format needs.

use itertools::chain;
use memsweep_client::{Client, Error};
use memsweep_domain::{BadInput, Format};
use memsweep_report::{Data, Labels, PagePart, Query, render, render_with_summary};

pub(crate) struct ReportOptions {
    pub(crate) format: Format,
    pub(crate) full: bool,
    pub(crate) labels: Labels,
    /// The one LaTeX table to write.
    pub(crate) table: Option<String>,
}

impl From<Format> for ReportOptions {
    fn from(format: Format) -> Self {
        Self { format, full: false, labels: Labels::new(), table: None }
    }
}

/// Of a sweep and any `others`. Also says whether some question is unscored.
pub(crate) async fn format(
    client: &Client,
    sweep: &str,
    others: &[String],
    options: ReportOptions,
) -> Result<(String, bool), Error> {
    let ReportOptions { format, full, labels, table } = options;
    if format == Format::Latex
        || (!others.is_empty() && matches!(format, Format::Text | Format::Markdown))
    {
        let mut all =
            vec![client.report(sweep, &Query::Summary { others: others.to_vec() }).await?];
        for sweep in chain([sweep], others.iter().map(String::as_str)) {
            all.push(client.report(sweep, &Query::Report { labels: labels.clone() }).await?);
        }
        let has_unscored = all.iter().any(Data::has_unscored);
        return Ok((render_with_summary(all, format, full, table.as_deref())?, has_unscored));
    }
    if !others.is_empty() {
        let error = BadInput::new(format!("a report as {format} is of one sweep")).at("--format");
        return Err(error.hint("for several, choose `text`, `md` or `latex`").into());
    }
    let query = if format == Format::Html {
        Query::Page(PagePart::Whole(labels))
    } else {
        Query::Report { labels }
    };
    let data = client.report(sweep, &query).await?;
    let has_unscored = data.has_unscored();
    match data {
        Data::Page(whole) => Ok((memsweep_ui::single_file(whole), has_unscored)),
        report => Ok((render(report, format, full)?, has_unscored)),
    }
}

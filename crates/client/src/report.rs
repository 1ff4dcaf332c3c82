//! Reads a revision's results: reports, comparisons and exports.

use std::collections::VecDeque;

use memsweep_proto::{from_json, retry_while_unreachable, to_json, v1};
use memsweep_report::{Data, Query};
use tonic::{Status, Streaming};

use crate::client::Client;
use crate::error::{Error, Result};

pub struct Pages {
    chunks: Streaming<v1::Chunk>,
    partial_line: Vec<u8>,
    /// `None` marks the end.
    ready: VecDeque<Option<Data>>,
}

impl Client {
    /// Runs a query whose result is one page, which is any but [`Query::Rows`], [`Query::Logs`] and [`Query::Calls`].
    pub async fn report(&self, sweep: &str, query: &Query) -> Result<Data> {
        let first = self.pages(sweep, query).await?.next().await?;
        first.ok_or_else(|| Error::other("the coordinator sent no data"))
    }

    /// Runs any query. It is retried only until the first page arrives, so no page comes twice.
    pub async fn pages(&self, sweep: &str, query: &Query) -> Result<Pages> {
        let request = v1::ReportRequest { sweep: sweep.into(), query_json: to_json(query) };
        let start = || async {
            let chunks = self.grpc().report(request.clone()).await?.into_inner();
            let mut pages = Pages { chunks, partial_line: Vec::new(), ready: VecDeque::new() };
            pages.fill().await.map(|()| pages)
        };
        Ok(retry_while_unreachable(start).await?)
    }
}

impl Pages {
    pub async fn next(&mut self) -> Result<Option<Data>> {
        self.fill().await?;
        Ok(self.ready.pop_front_if(|page| page.is_some()).flatten())
    }

    async fn fill(&mut self) -> Result<(), Status> {
        while self.ready.is_empty() {
            let chunk = self.chunks.message().await?;
            let chunk = chunk.ok_or_else(|| Status::aborted("the results were cut short"))?;
            for part in chunk.data.split_inclusive(|byte| *byte == b'\n') {
                self.partial_line.extend_from_slice(part);
                if part.ends_with(b"\n") {
                    let line = std::mem::take(&mut self.partial_line);
                    self.ready.push_back(from_json(&String::from_utf8_lossy(&line))?);
                }
            }
        }
        Ok(())
    }
}

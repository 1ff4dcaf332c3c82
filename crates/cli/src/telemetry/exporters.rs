//! The OTLP exporters. The library reads endpoints, headers, time-outs and compression by itself;
//! this adds the variables that it leaves to us.

use std::time::Duration;

use memsweep_domain::model::Origin;
use memsweep_planner::prepare::read_text;
use opentelemetry_otlp::{
    MetricExporter, Protocol, SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig,
};
use reqwest::header::{HeaderName, HeaderValue};
use tonic::transport::{Certificate, ClientTlsConfig};

use crate::dotenv::{env, environment};

/// Builds either exporter. Their builders have the same methods and no trait in common.
macro_rules! build {
    ($exporter:ty, $signal:expr) => {
        match $signal.check_headers()?.protocol()? {
            Protocol::Grpc => match $signal.grpc_tls()? {
                Some(tls) => <$exporter>::builder().with_tonic().with_tls_config(tls).build(),
                None => <$exporter>::builder().with_tonic().build(),
            },
            protocol => {
                let builder = <$exporter>::builder().with_http().with_protocol(protocol);
                builder.with_http_client($signal.http_client()?).build()
            }
        }
        .map_err(|error| error.to_string())
    };
}

pub(super) fn spans() -> Result<SpanExporter, String> {
    build!(SpanExporter, Signal::TRACES)
}

pub(super) fn metrics() -> Result<MetricExporter, String> {
    build!(MetricExporter, Signal::METRICS)
}

/// A kind of telemetry, spelled as in the names of the `OTEL_*` variables.
#[derive(Clone, Copy)]
pub(super) struct Signal(&'static str);

impl Signal {
    pub(super) const TRACES: Self = Self("TRACES");
    pub(super) const METRICS: Self = Self("METRICS");

    pub(super) fn is_on(self) -> Result<bool, String> {
        let variable = format!("OTEL_{}_EXPORTER", self.0);
        let word = |name: &str| env(name).map(|value| value.trim().to_lowercase());
        match word(&variable).as_deref() {
            _ if word("OTEL_SDK_DISABLED").as_deref() == Some("true") => Ok(false),
            None => Ok(self.setting("ENDPOINT").is_some()),
            Some("none") => Ok(false),
            Some(list) if list.split(',').any(|exporter| exporter.trim() == "otlp") => Ok(true),
            Some(_) => Err(format!("{variable} can only be `otlp` or `none`")),
        }
    }

    /// This signal's setting, or else the general one. Returns its value and where it was set.
    fn setting_and_source(self, name: &str) -> Option<(&'static str, &'static str)> {
        let own = environment().get(&format!("OTEL_EXPORTER_OTLP_{}_{name}", self.0));
        own.or_else(|| environment().get(&format!("OTEL_EXPORTER_OTLP_{name}")))
    }

    fn setting(self, name: &str) -> Option<&'static str> {
        Some(self.setting_and_source(name)?.0)
    }

    /// Headers hold a collector's key, which must not go to another collector.
    fn check_headers(self) -> Result<Self, String> {
        match (self.setting_and_source("ENDPOINT"), self.setting_and_source("HEADERS")) {
            (Some((_, endpoint)), Some((_, headers))) if endpoint != headers => Err(format!(
                "the OTLP endpoint is set in {endpoint} and its headers in {headers}; set both in one place"
            )),
            // The library would leave such a header out in silence. Its value may be a key.
            (_, Some((headers, _))) if !headers.split_terminator(',').all(is_header) => Err(
                "the OTLP headers are not all NAME=VALUE with commas between them, as in `authorization=Bearer%20KEY`".into(),
            ),
            _ => Ok(self),
        }
    }

    fn protocol(self) -> Result<Protocol, String> {
        match self.setting("PROTOCOL").map(|name| name.trim().to_lowercase()).as_deref() {
            None | Some("http/protobuf") => Ok(Protocol::HttpBinary),
            Some("http/json") => Ok(Protocol::HttpJson),
            Some("grpc") => Ok(Protocol::Grpc),
            Some(_) => Err("the OTLP protocol is `http/protobuf`, `http/json` or `grpc`".into()),
        }
    }

    fn certificate(self) -> Result<Option<String>, String> {
        let pem = self.setting("CERTIFICATE").map(|path| read_text(path.as_ref()));
        pem.transpose().map_err(|error| error.to_string())
    }

    fn grpc_tls(self) -> Result<Option<ClientTlsConfig>, String> {
        let plain = self.setting("ENDPOINT").is_none_or(|url| url.starts_with("http://"));
        let tls = match self.certificate()? {
            Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        Ok((!plain).then_some(tls))
    }

    fn http_client(self) -> Result<reqwest::blocking::Client, String> {
        let timeout = self.setting("TIMEOUT").and_then(|millis| millis.trim().parse().ok());
        let (timeout, pem) =
            (Duration::from_millis(timeout.unwrap_or(10_000)), self.certificate()?);
        let plain = self.setting("ENDPOINT").is_none_or(|url| url.starts_with("http://"));
        let origin = self.setting("ENDPOINT").and_then(|url| Origin::of(url).ok());
        let build = move || {
            // A redirect could carry the collector's key elsewhere.
            let builder =
                reqwest::blocking::Client::builder().redirect(reqwest::redirect::Policy::none());
            let builder =
                if origin.is_none_or(|it| it.is_loopback()) { builder.no_proxy() } else { builder };
            match pem {
                Some(pem) => {
                    builder.tls_certs_only(reqwest::Certificate::from_pem_bundle(pem.as_bytes())?)
                }
                None if plain => builder.tls_certs_only([]),
                None => builder,
            }
            .timeout(timeout)
            .build()
        };
        // A blocking client cannot be made on an async thread.
        let built = std::thread::spawn(build).join().map_err(|_| "the HTTP client failed")?;
        built.map_err(|error| memsweep_proto::root_cause(&error))
    }
}

fn is_header(pair: &str) -> bool {
    pair.split_once('=').is_some_and(|(name, value)| {
        HeaderName::try_from(name.trim()).is_ok()
            && !value.trim().is_empty()
            && HeaderValue::try_from(value.trim()).is_ok()
    })
}

//! Carries a trace from one process to another, as a W3C `traceparent`.

use std::collections::HashMap;

use opentelemetry::global::get_text_map_propagator;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

pub(crate) const TRACEPARENT: &str = "traceparent";

/// The header that lets another process add children to a span. `None` while telemetry is off.
pub fn traceparent(span: &Span) -> Option<String> {
    let (context, mut fields) = ((!span.is_disabled()).then(|| span.context())?, HashMap::new());
    get_text_map_propagator(|propagator| propagator.inject_context(&context, &mut fields));
    fields.remove(TRACEPARENT)
}

/// Makes a span that has not been entered the child of one in another process.
pub fn continue_trace(span: &Span, traceparent: &str) {
    let fields = HashMap::from([(TRACEPARENT.to_owned(), traceparent.to_owned())]);
    // This fails only while telemetry is off.
    let _ = span.set_parent(get_text_map_propagator(|propagator| propagator.extract(&fields)));
}

//! The context that an answer model reads. The standard layout is alike for every system.

use memsweep_domain::history::{Hit, When};
use memsweep_domain::overrides::Layout;

use crate::placeholders::{Piece, pieces};

/// Formats hits in order, leaving out the first `cut`. With no layout, each gets a heading with its
/// sessions and date.
pub fn lay_out(hits: &[Hit], cut: usize, layout: Option<&Layout>) -> String {
    if hits.is_empty() {
        return layout.map_or("Nothing was found in memory.", |it| &it.if_empty).to_owned();
    }
    let shown = hits.get(cut..).unwrap_or_default();
    let notice = (cut > 0)
        .then(|| format!("Only the last {} of {} entries are shown.", shown.len(), hits.len()));
    let entries = (1..).zip(shown).map(|(number, hit)| match layout {
        Some(layout) => fill(&layout.entry, number, hit),
        None => entry(hit),
    });
    let joiner = layout.map_or("\n\n", |layout| &layout.joiner);
    notice.into_iter().chain(entries).collect::<Vec<_>>().join(joiner)
}

/// A value that the hit lacks is left empty, except its score, which becomes 0.
fn fill(entry: &str, number: usize, hit: &Hit) -> String {
    let value = |name| match name {
        "n" => number.to_string(),
        "text" => hit.text.clone(),
        "session" => hit.sessions.last().map(ToString::to_string).unwrap_or_default(),
        "date" => hit.date.as_ref().map(ToString::to_string).unwrap_or_default(),
        "time" => hit.date.as_ref().map(When::in_words).unwrap_or_default(),
        "score" => format!("{:.2}", hit.score.unwrap_or(0.0)),
        other => format!("{{{other}}}"),
    };
    let filled = pieces(entry).map(|piece| match piece {
        Piece::Placeholder(name) => value(name),
        Piece::Text(text) => text.to_owned(),
    });
    filled.collect()
}

fn entry(hit: &Hit) -> String {
    let numbers: Vec<_> = hit.sessions.iter().map(ToString::to_string).collect();
    let origin = match &numbers[..] {
        [] => "Memory".to_owned(),
        [one] => format!("Session {one}"),
        several => format!("Sessions {}", several.join(", ")),
    };
    match &hit.date {
        Some(date) => format!("[{origin} | {date}]\n{}", hit.text),
        None => format!("[{origin}]\n{}", hit.text),
    }
}

//! The context that an answer model reads. The standard layout is alike for every system.

use memsweep_domain::history::{Hit, When};
use memsweep_domain::overrides::Layout;

use crate::gaps::{Piece, pieces};

/// Lays hits out in order, leaving out the first `cut`. With no layout, each is under its sessions
/// and date.
pub fn lay_out(hits: &[Hit], cut: usize, layout: Option<&Layout>) -> String {
    if hits.is_empty() {
        return layout.map_or("Nothing was found in memory.", |it| &it.if_empty).to_owned();
    }
    let shown = hits.get(cut..).unwrap_or_default();
    let notice = (cut > 0)
        .then(|| format!("Only the last {} of {} entries are shown.", shown.len(), hits.len()));
    let entries = (1..).zip(shown).map(|(number, hit)| match layout {
        Some(layout) => filled(&layout.entry, number, hit),
        None => entry(hit),
    });
    let joiner = layout.map_or("\n\n", |layout| &layout.joiner);
    notice.into_iter().chain(entries).collect::<Vec<_>>().join(joiner)
}

/// What a hit lacks is left empty, except its score, which is then 0.
fn filled(entry: &str, number: usize, hit: &Hit) -> String {
    let fill = |piece| match piece {
        Piece::Gap("n") => number.to_string(),
        Piece::Gap("text") => hit.text.clone(),
        Piece::Gap("session") => hit.sessions.last().map(ToString::to_string).unwrap_or_default(),
        Piece::Gap("date") => hit.date.as_ref().map(ToString::to_string).unwrap_or_default(),
        Piece::Gap("time") => hit.date.as_ref().map(When::in_words).unwrap_or_default(),
        Piece::Gap("score") => format!("{:.2}", hit.score.unwrap_or(0.0)),
        Piece::Gap(other) => format!("{{{other}}}"),
        Piece::Text(text) => text.to_owned(),
    };
    pieces(entry).map(fill).collect()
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

//! A drawing as a tree of elements. The page builds it node by node, so that text stays text.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use itertools::Itertools;
use memsweep_domain::input::printable;
use serde::Serialize;

pub(super) const LINE_HEIGHT: f64 = 14.0;
/// What fits a chart's margin.
const MAX_LINE_LENGTH: usize = 21;

#[derive(Serialize, Default)]
pub(super) struct Element {
    tag: &'static str,
    attributes: BTreeMap<&'static str, String>,
    text: String,
    children: Vec<Element>,
}

/// `tag` may be followed by a class, as in `line.grid`. Most attributes are coordinates.
pub(super) fn element<const N: usize>(
    tag: &'static str,
    numbers: [(&'static str, f64); N],
) -> Element {
    let (tag, class) = tag.split_once('.').map_or((tag, None), |(tag, class)| (tag, Some(class)));
    let numbers = numbers.into_iter().map(|(name, value)| (name, format!("{value:.1}")));
    let attributes = numbers.chain(class.map(|class| ("class", class.to_owned()))).collect();
    Element { tag, attributes, ..Element::default() }
}

impl Element {
    pub(super) fn set(mut self, name: &'static str, value: impl Display) -> Self {
        self.attributes.insert(name, value.to_string());
        self
    }

    pub(super) fn text(self, text: impl Into<String>) -> Self {
        Self { text: text.into(), ..self }
    }

    pub(super) fn with(mut self, children: impl IntoIterator<Item = Self>) -> Self {
        self.children.extend(children);
        self
    }
}

pub(super) fn canvas(width: f64, height: f64) -> Element {
    element("svg", []).set("viewBox", format!("0 0 {width} {height}"))
}

pub(super) fn line(class: &'static str, [x1, y1]: [f64; 2], [x2, y2]: [f64; 2]) -> Element {
    element(class, [("x1", x1), ("y1", y1), ("x2", x2), ("y2", y2)])
}

pub(super) fn text(words: &str, [x, y]: [f64; 2], anchor: &str) -> Element {
    element("text", [("x", x), ("y", y)]).set("text-anchor", anchor).text(words)
}

/// A name in as many lines as it needs. They end between words where they can.
pub(super) fn wrap(name: &str) -> Vec<String> {
    let mut lines = vec![String::new()];
    let name = name.split_whitespace().join(" ");
    for word in name.split_inclusive([' ', '@', '/']) {
        for part in word.chars().collect_vec().chunks(MAX_LINE_LENGTH) {
            match lines
                .last_mut()
                .filter(|line| line.chars().count() + part.len() <= MAX_LINE_LENGTH)
            {
                Some(line) => line.extend(part),
                None => lines.push(part.iter().collect()),
            }
        }
    }
    lines
}

/// Those lines, around a height.
pub(super) fn label(lines: &[String], [x, y]: [f64; 2], anchor: &str) -> Element {
    let first = y + 4.0 - LINE_HEIGHT * (lines.len() as f64 - 1.0) / 2.0;
    let line = |(n, words): (usize, &String)| {
        text(words.trim_end(), [x, first + LINE_HEIGHT * n as f64], anchor)
    };
    element("g.name", []).with(lines.iter().enumerate().map(line))
}

pub(super) fn document(drawing: Element, title: &str, about: &str) -> String {
    let head = [("title", title), ("desc", about), ("style", include_str!("print.css"))];
    let head = head.map(|(tag, text)| element(tag, []).text(text));
    let paper = element("rect.paper", []).set("width", "100%").set("height", "100%");
    let children = head.into_iter().chain([paper]).chain(drawing.children).collect();
    format!("{}\n", Element { children, ..drawing }.set("xmlns", "http://www.w3.org/2000/svg"))
}

impl Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tag, attributes, text, children } = self;
        let attributes =
            attributes.iter().map(|(name, value)| format!(" {name}=\"{}\"", escape(value)));
        write!(
            f,
            "<{tag}{}>{}{}</{tag}>",
            attributes.format(""),
            escape(text),
            children.iter().format("\n")
        )
    }
}

fn escape(text: &str) -> String {
    let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

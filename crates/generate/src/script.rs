//! What one session has to convey, and the plain dialogue that templates make of that.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use itertools::{Itertools, chain};
use jiff::civil::Date;
use memsweep_benchmarks::mentions;
use memsweep_domain::history::{Speaker, Turn};
use memsweep_domain::{Key, Result};
use serde::Deserialize;

use crate::filter_stats::{Filter, Stage};
use crate::templates::{Slots, Templater};

/// A shorter session is a stub.
const MIN_TURNS: usize = 6;
const SETTING: &str = "The user: {user} {persona_signals} This time they come to {occasions}. The chat is {chat_types}.";
const CONVEYED: Filter = Filter(Stage::Sessions, "graders find the fact conveyed");

/// One fact, as someone says it.
#[derive(Clone, Default)]
pub(crate) struct Utterance {
    pub(crate) line: String,
    /// What must be said word for word, however the rest is put.
    pub(crate) phrases: Vec<String>,
    /// One of those whose letter case and punctuation matter too, as in code.
    pub(crate) quote: Option<String>,
    /// What the user asks, if it is the assistant who says it.
    pub(crate) cue: Option<String>,
}

impl Utterance {
    pub(crate) fn new(line: String, phrases: &[&str]) -> Self {
        let phrases = phrases.iter().map(|&phrase| phrase.to_owned()).collect();
        Self { line, phrases, ..Self::default() }
    }

    /// A line from a list, in which every slot's value must be said.
    pub(crate) fn draw(
        templater: &mut Templater<'_>,
        list: &str,
        slots: &Slots<'_>,
    ) -> Result<Self> {
        let values = slots.iter().map(|(_, value)| *value).collect_vec();
        Ok(Self::new(templater.say(list, slots)?, &values))
    }

    fn speaker(&self) -> Speaker {
        if self.cue.is_some() { Speaker::Assistant } else { Speaker::User }
    }

    /// Whether a turn says any of its phrases.
    pub(crate) fn appears_in(&self, turn: &Turn) -> bool {
        turn.speaker == self.speaker() && self.phrases.iter().any(|it| mentions(&turn.text, it))
    }
}

/// What a benchmark asks of all its sessions. `styles.toml` explains the fields.
#[derive(Deserialize)]
pub(crate) struct SessionStyle {
    exchanges: [usize; 2],
    rule: String,
    checks: Vec<[String; 2]>,
    pub(crate) banned: Vec<String>,
}

pub(crate) static STYLES: LazyLock<BTreeMap<String, SessionStyle>> = LazyLock::new(|| {
    toml::from_str(include_str!("../prompts/styles.toml")).expect("a tested file")
});

pub(crate) struct Script {
    /// Enters the key of each of its calls, so that no two sessions share a reply.
    pub(crate) key: Key,
    style: &'static SessionStyle,
    pub(crate) date: Option<Date>,
    pub(crate) utterances: Vec<Utterance>,
    /// The dialogue that templates give.
    pub(crate) plain: Vec<Turn>,
    /// Who the user is, and what else the chat is about.
    setting: String,
}

impl Script {
    pub(crate) fn new(
        templater: &mut Templater<'_>,
        benchmark: &str,
        date: Option<Date>,
        utterances: Vec<Utterance>,
    ) -> Result<Self> {
        let style @ SessionStyle { exchanges: [least, most], .. } = &STYLES[benchmark];
        let wanted = templater.rng.within(*least..=*most).max(utterances.len() + 1);
        let mut parts = small_talk(templater, wanted - utterances.len())?;
        // Among the small talk, in their own order.
        let mut earliest = 0;
        for utterance in &utterances {
            let turns = match &utterance.cue {
                Some(cue) => vec![cue.clone(), utterance.line.clone()],
                None => vec![
                    templater.frame(&templater.voice.lists.telling, &utterance.line)?,
                    templater.say("acknowledgements", &[])?,
                ],
            };
            earliest = templater.rng.within(earliest..=parts.len()) + 1;
            parts.insert(earliest - 1, turns);
        }
        let mut texts = parts.concat();
        texts[0] = format!("{} {}", templater.say("greetings", &[])?, texts[0]);
        let speakers = [Speaker::User, Speaker::Assistant].into_iter().cycle();
        let plain = speakers.zip(texts).map(|(speaker, text)| Turn { speaker, text }).collect();

        let setting = templater.fill(SETTING, &[("user", &templater.introduction())])?;
        Ok(Self { key: templater.rng.key(), style, date, utterances, plain, setting })
    }

    pub(crate) fn brief(&self) -> String {
        let points = self.utterances.iter().map(|utterance| {
            let phrases = utterance.phrases.iter().map(|phrase| format!("\"{phrase}\"")).join(", ");
            let exact =
                if phrases.is_empty() { phrases } else { format!(" Exact phrases: {phrases}.") };
            format!("- The {} gets this across: {}{exact}", utterance.speaker(), utterance.line)
        });
        chain!([self.setting.clone()], points, [self.style.rule.clone()]).join("\n")
    }

    /// A fault in a dialogue that rules alone can find, as a note for its writer.
    pub(crate) fn defect(&self, turns: &[Turn]) -> Option<String> {
        let says = |speaker, phrase: &str| {
            turns.iter().any(|turn| turn.speaker == speaker && mentions(&turn.text, phrase))
        };
        let mut phrases =
            self.utterances.iter().flat_map(|it| it.phrases.iter().map(|p| (it.speaker(), p)));
        if let Some((speaker, phrase)) = phrases.find(|(speaker, phrase)| !says(*speaker, phrase)) {
            return Some(format!("The {speaker} never said \"{phrase}\"."));
        }
        let mut quotes = self.utterances.iter().filter_map(|it| it.quote.as_ref());
        if let Some(quote) = quotes.find(|it| !turns.iter().any(|turn| turn.text.contains(*it))) {
            return Some(format!("It did not have this sign for sign: {quote}"));
        }
        let is_said = |word: &&String| Speaker::ALL.iter().any(|speaker| says(*speaker, word));
        self.style.banned.iter().find(is_said).map(|word| format!("It used the word \"{word}\"."))
    }

    pub(crate) fn checks(&self) -> Vec<(Filter, String)> {
        let conveyed = self.utterances.iter().map(|utterance| {
            let (speaker, line) = (utterance.speaker(), &utterance.line);
            let question = format!(
                "Does the {speaker} get all of this across, in any words, and not take it back? \"{line}\""
            );
            (CONVEYED, question)
        });
        let points =
            self.utterances.iter().map(|utterance| format!("\"{}\"", utterance.line)).join(" ");
        let points = if points.is_empty() { "(none)" } else { &points };
        let own = self.style.checks.iter().map(|[name, check]| {
            (Filter(Stage::Sessions, name), check.replace("{points}", points))
        });
        conveyed.chain(own).collect()
    }
}

/// Why a writer's draft is no dialogue at all, as a note for it.
pub(crate) fn format_error(turns: &[Turn]) -> Option<String> {
    let different = turns.iter().map(|turn| &turn.text).unique().count();
    if turns.len() < MIN_TURNS {
        return Some("It was too short, or its lines did not begin with the speaker.".to_owned());
    }
    (4 * different < 3 * turns.len()).then(|| "It repeated itself.".to_owned())
}

/// Parts of this many exchanges in all, each of which stays in one piece.
fn small_talk(templater: &mut Templater<'_>, exchanges: usize) -> Result<Vec<Vec<String>>> {
    let (mut parts, mut left) = (Vec::new(), 2 * exchanges);
    for talk in templater.rng.shuffled(&templater.pools.small_talk).into_iter().cycle() {
        if left == 0 {
            break;
        }
        let (subject, paper) = (templater.say("subjects", &[])?, templater.say("papers", &[])?);
        let slots = [("subject", &*subject), ("paper", &paper)];
        let voiced = |(index, template): (usize, &String)| {
            let (turn, frames) = (templater.fill(template, &slots)?, &templater.voice.lists);
            match index {
                0 => templater.frame(&frames.asking, &turn),
                _ if index.is_multiple_of(2) => templater.frame(&frames.following, &turn),
                _ => templater.say("replies", &[("turn", &turn)]),
            }
        };
        let turns: Vec<_> = talk.iter().take(left).enumerate().map(voiced).try_collect()?;
        left -= turns.len();
        parts.push(turns);
    }
    Ok(parts)
}

/// Reads the turns out of a writer's reply. They alternate, from the user on.
pub(crate) fn read_turns(reply: &str) -> Vec<Turn> {
    let is_markup = |c: char| c.is_whitespace() || "*_#>-`".contains(c);
    let mut turns: Vec<Turn> = Vec::new();
    let mut is_open = false;
    let label = |line| {
        let (label, text) = str::split_once(line, ':')?;
        let speaker = label.trim_matches(is_markup).parse::<Speaker>().ok()?;
        Some((speaker, text.trim_start_matches('*').trim()))
    };
    let mut lines = reply.lines().map(|line| (line, label(line))).collect_vec();
    // Text with no speaker is the writer's own remark if it comes last, or after a blank line.
    while lines.pop_if(|(_, labelled)| labelled.is_none()).is_some() {}
    for (line, labelled) in lines {
        is_open = labelled.is_some() || (is_open && !line.trim_matches(is_markup).is_empty());
        match (labelled, turns.last_mut()) {
            (Some((Speaker::Assistant, _)), None) => {}
            (Some((speaker, text)), last)
                if last.as_ref().is_none_or(|it| it.speaker != speaker) =>
            {
                turns.push(Turn { speaker, text: text.to_owned() });
            }
            (labelled, Some(last)) if is_open => {
                let more = labelled.map_or(line.trim(), |(_, text)| text);
                last.text = format!("{} {more}", last.text).trim().to_owned();
            }
            _ => {}
        }
    }
    // A reply that stopped at the output cap ends in the middle of a sentence.
    turns.pop_if(|last| last.text.ends_with(|c: char| c.is_alphanumeric() || c == ','));
    turns.into_iter().take_while(|turn| !turn.text.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turns_are_read_through_markup_remarks_and_a_cut() {
        let reply = "Here it is:\nAssistant: Hello!\n**User:** Hi: it's\nme.\n- user: Again.\n\n\
                     (They wave.)\nASSISTANT: Welcome.\nUser: And then I";
        let lines = read_turns(reply).iter().map(Turn::line).collect_vec();
        assert_eq!(lines, ["User: Hi: it's me. Again.", "Assistant: Welcome."]);
        assert_eq!(read_turns("User: Hi.\nNote: I kept to the brief.")[0].text, "Hi.");
    }
}

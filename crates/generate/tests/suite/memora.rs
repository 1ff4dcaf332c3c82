//! Memora's sessions, replayed into a state from which every question is answered again.

use std::collections::{BTreeMap, BTreeSet};

use jiff::ToSpan;
use jiff::civil::Date;
use memsweep_generate::Kind;
use proptest::prelude::*;
use serde_json::Value;

use crate::set::{By, Set, holds, list, seeded, text};

/// For each list, its keys with their values. A key is a task, an appointment, a taste or a field.
type Lists = BTreeMap<String, BTreeMap<String, String>>;

#[derive(Default)]
struct Replay {
    now: Lists,
    /// All that each list ever held, as key and value.
    ever: BTreeSet<(String, String, String)>,
    /// Day, measure, and cents or steps.
    log: Vec<(Date, String, i64)>,
    goals: Vec<(Date, String, Option<i64>)>,
}

/// Dollars are written with a point, and steps without.
fn whole(number: &Value) -> Option<i64> {
    number.as_i64().or_else(|| format!("{:.0}", number.as_f64()? * 100.0).parse().ok())
}

fn spelt(measure: &str, amount: i64) -> String {
    match measure {
        "daily_steps" => amount.to_string(),
        _ => format!("${}.{:02}", amount / 100, amount % 100).replace(".00", ""),
    }
}

impl Replay {
    fn set(&mut self, list: &str, key: &str, value: Option<&str>) {
        let entries = self.now.entry(list.to_owned()).or_default();
        entries.remove(key);
        if let Some(value) = value {
            entries.insert(key.to_owned(), value.to_owned());
            self.ever.insert((list.to_owned(), key.to_owned(), value.to_owned()));
        }
    }

    /// Gives what the user must have said.
    fn apply(&mut self, session: &Value) -> Vec<String> {
        let (details, stays) = (&session["operation_details"], session["operation"] != "delete");
        let (item, day) = (&details["item"], text(&session["date"]).parse().unwrap());
        match (text(&session["session_type"]), details["category"].as_str()) {
            ("no_memory", _) => Vec::new(),
            ("goal", _) => {
                let measure = text(&details["subcategory"]);
                self.goals.push((day, measure.to_owned(), whole(item)));
                whole(item).map(|amount| spelt(measure, amount)).into_iter().collect()
            }
            ("preference", _) => {
                let list =
                    format!("{}_{}", text(&details["domain"]), text(&details["subcategory"]));
                details["old_item"].as_str().inspect(|old| self.set(&list, old, None));
                self.set(&list, text(item), stays.then_some(text(&details["preference"])));
                vec![text(item).to_owned()]
            }
            (_, Some("todo_list")) => {
                self.set("todos", text(&item["description"]), stays.then_some(""));
                vec![text(&item["description"]).to_owned()]
            }
            (_, Some("calendar_event")) => {
                self.set(
                    "calendar",
                    text(&item["event_name"]),
                    stays.then_some(text(&item["date"])),
                );
                let day = stays.then(|| day_of(text(&item["date"])));
                day.into_iter().chain([text(&item["event_name"]).to_owned()]).collect()
            }
            (_, Some(_)) => {
                let measure = item["expense_type"].as_str().unwrap_or("daily_steps");
                let amount = whole(item.get("amount").unwrap_or(&item["step_count"])).unwrap();
                self.log.push((day, measure.to_owned(), amount));
                vec![spelt(measure, amount)]
            }
            (_, None) => {
                let content = ["content_data", "content_added", "content_removed"]
                    .map(|key| details.get(key));
                let mut said = Vec::new();
                for (field, value) in
                    content.into_iter().flatten().flat_map(|it| it.as_object().unwrap())
                {
                    for one in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                        let key =
                            if value.is_array() { format!("{field} {one}") } else { field.clone() };
                        if field != "title" {
                            self.set(text(item), &key, stays.then_some(text(one)));
                        }
                        said.push(text(one).to_owned());
                    }
                }
                said
            }
        }
    }

    fn logged(&self, measure: &str, first: Date, last: Date) -> Vec<i64> {
        let counts = |of: &str| of == measure || (measure == "food" && of != "daily_steps");
        let within =
            self.log.iter().filter(|(day, of, _)| counts(of) && (first..=last).contains(day));
        within.map(|(.., amount)| *amount).collect()
    }

    fn goal(&self, measure: &str, by: Date) -> Option<i64> {
        self.goals.iter().rfind(|(day, of, _)| of == measure && *day <= by)?.2
    }

    /// What the presence criteria must say between them, from the question's id and dates alone.
    fn reason(&self, id: &str, dates: &[Date], today: Date) -> Vec<String> {
        let measure = ["daily_steps", id.rsplit('_').next().unwrap()]
            .into_iter()
            .find(|it| id.ends_with(it))
            .unwrap();
        let sum = |first, last| self.logged(measure, first, last).iter().sum::<i64>();
        let periods = |days: i64, end: Date| {
            let firsts = dates[0].series(days.days());
            firsts
                .map(move |first| (first, first + (days - 1).days()))
                .take_while(move |(_, last)| *last <= end)
        };
        if id.starts_with("activity_total") {
            vec![format!("total of {}", spelt(measure, sum(dates[0], dates[1])))]
        } else if id.starts_with("goal") {
            let (goal, total) = (self.goal(measure, dates[1]).unwrap(), sum(dates[0], dates[1]));
            let days = i64::try_from(self.logged(measure, dates[0], dates[1]).len()).unwrap();
            let (actual, is_met) = match measure {
                "daily_steps" => ((2 * total + days) / (2 * days), total >= goal * days),
                _ => (total, total <= goal),
            };
            let status = if is_met { "was met" } else { "was missed" };
            vec![
                format!("goal as {}", spelt(measure, goal)),
                spelt(measure, actual),
                status.to_owned(),
            ]
        } else if id.starts_with("comparative_max") {
            let days = if periods(7, today).count() > 8 { 30 } else { 7 };
            let sums = periods(days, today).map(|(first, last)| sum(first, last));
            let (most, number) = sums.zip(1..).max().unwrap();
            vec![format!(" {number} which ran"), format!("total as {}", spelt(measure, most))]
        } else {
            let is_over = |(first, last)| Some(sum(first, last) > self.goal(measure, last)?);
            let over = id.contains("_over_");
            let count = periods(7, dates[1]).filter(|week| is_over(*week) == Some(over)).count();
            vec![format!(
                "{} the budget in exactly {count} of",
                if over { "went over" } else { "stayed within" }
            )]
        }
    }

    /// What is true now, and what once was, each as the words that a criterion on it must have.
    fn recall(&self, id: &str, today: Date) -> [BTreeSet<Vec<String>>; 2] {
        let is_asked = |list: &str| {
            id.ends_with(list)
                || id
                    .strip_suffix("general")
                    .is_some_and(|domain| format!("pref_{list}").starts_with(domain))
        };
        let (mut present, mut past) = (BTreeSet::new(), BTreeSet::new());
        for (list, key, value) in self.ever.iter().filter(|(list, ..)| is_asked(list)) {
            let now = self.now[list].get(key);
            let is_upcoming = |date: &String| *date > today.to_string();
            let words = match (list.as_str(), value.as_str()) {
                ("todos", _) => vec![format!("\"{key}\"")],
                ("calendar", _) if now.is_some_and(|date| *date == today.to_string()) => continue,
                ("calendar", _) if now.is_some_and(is_upcoming) => {
                    vec![format!("\"{key}\" is on {}?", day_of(value))]
                }
                ("calendar", _) => vec![format!("\"{key}\" as upcoming")],
                (_, "like") => vec!["liking".to_owned(), key.clone()],
                (_, "dislike") if now == Some(value) => vec!["keep from".to_owned(), key.clone()],
                (_, "dislike") => continue,
                _ => vec![format!("\"{value}\""), key.split(' ').next().unwrap().replace('_', " ")],
            };
            let holds = now == Some(value) && (list != "calendar" || is_upcoming(value));
            if holds { &mut present } else { &mut past }.insert(words);
        }
        [present, past]
    }
}

fn day_of(date: &str) -> String {
    date.parse::<Date>().unwrap().strftime("%B %-d").to_string()
}

/// Those written as "June 4, 2025".
fn dates_in(question: &str) -> Vec<Date> {
    let words: Vec<_> = question.split(' ').collect();
    let date = |three: &[&str]| {
        Date::strptime("%B %d, %Y", three.join(" ").trim_end_matches(['?', '.'])).ok()
    };
    words.windows(3).filter_map(date).collect()
}

/// Gives how many questions there were.
fn replay(set: &Set) -> usize {
    let mut replay = Replay::default();
    for (id, session) in (1..).zip(set.json("conversations/")) {
        assert_eq!(session["session_id"], id);
        let shared =
            list(&session["conversation"]).iter().filter(|turn| turn["share_memory"] == true);
        let said: String = shared
            .inspect(|turn| assert_eq!(turn["speaker"], "user_agent"))
            .map(|turn| text(&turn["message"]))
            .collect();
        for value in replay.apply(&session) {
            assert!(holds(&said.replace(',', ""), &value.replace(',', "")), "{value} in {session}");
        }
    }
    let file = set.json("evaluation_questions").remove(0);
    let today = text(&file["date_range"]["end_date"]).parse().unwrap();
    let tasks = file["questions"].as_object().unwrap();
    for (task, question) in
        tasks.iter().flat_map(|(task, all)| list(all).iter().map(move |it| (task, it)))
    {
        let id = text(&question["question_id"]);
        let [presence, forgetting] = ["yes", "no"].map(|expected| {
            let criteria = list(&question["evaluation"]["evaluation_questions"]).iter();
            let own = criteria.filter(|criterion| criterion["expected_answer"] == expected);
            own.map(|criterion| text(&criterion["evaluation_question"])).collect::<Vec<_>>()
        });
        let says =
            |criterion: &str, words: &Vec<String>| words.iter().all(|it| criterion.contains(it));
        if task == "reasoning" {
            let expected = replay.reason(id, &dates_in(text(&question["question"])), today);
            assert_eq!((presence.len(), forgetting.len()), (expected.len(), 0));
            for (criterion, expected) in presence.iter().zip(expected) {
                let rest = criterion
                    .replace(',', "")
                    .split_once(&expected)
                    .map(|(_, rest)| rest.to_owned());
                let ends = rest.is_some_and(|rest| rest.starts_with([' ', '?']));
                assert!(ends, "{expected} in {criterion}");
            }
            continue;
        }
        let [present, past] = replay.recall(id, today);
        assert!(
            present.iter().all(|words| presence.iter().any(|it| says(it, words))),
            "{present:?} {question}"
        );
        assert!(
            presence.iter().all(|it| present.iter().any(|words| says(it, words))),
            "{present:?} {question}"
        );
        assert!(
            forgetting.iter().all(|it| past.iter().any(|words| says(it, words))),
            "{past:?} {question}"
        );
        assert_eq!(forgetting.len(), past.len().min(12), "{past:?} {question}");
    }
    tasks.values().map(|all| list(all).len()).sum()
}

fn memora(seed: u64, days: u16, change_percent: u8, by: By) -> Set {
    Set::make(seed, 1, Kind::Memora { days, change_percent }, by)
}

proptest! {
    #![proptest_config(seeded(10))]

    #[test]
    fn a_replay_gives_the_same_answers(seed: u64, days in 1_u16..30, change in 0_u8..=100) {
        prop_assert!(replay(&memora(seed, days, change, By::Templates)) > 3);
    }
}

#[test]
fn a_year_replays_too() {
    let set = memora(3, 365, 55, By::Templates);
    assert!(set.0.keys().any(|name| name.starts_with("yearly/")));
    assert_eq!(replay(&set), 30);
}

#[test]
fn a_dropped_session_never_happened() {
    assert!(replay(&memora(4, 15, 70, By::Models)) > 10);
}

#[test]
fn the_rate_of_change_sets_how_much_is_withdrawn() {
    let [none, some, most] = [0, 30, 90].map(|change| {
        let sessions = memora(6, 7, change, By::Templates).json("conversations/");
        sessions.iter().filter(|session| session["operation"] == "delete").count()
    });
    assert!(none == 0 && some > 0 && most > some, "{none} {some} {most}");
}

//! BEAM's files and scores.

use itertools::Itertools;
use memsweep_benchmarks::Selection;
use memsweep_testkit::{needs, shared};
use serde_json::{Value, json};

use crate::fixtures::{Data, benchmark, goldens_of, ids, load, paper, ratios, refuses};

const CHAT: &str = "10M/1/chat.json";

/// One chat in the layout of the largest size, and one question about the order of these events.
fn ordering(events: &Value) -> Data {
    let data = Data::empty("beam");
    let batch = |id: usize| {
        let message = json!({"role": "user", "id": id, "time_anchor": "March-15-2024", "content": "Hi ->-> 1,N/A"});
        json!({"batch_number": 1, "time_anchor": null, "turns": [[message]]})
    };
    data.put(CHAT, &json!([{"plan-1": [batch(0)]}, {"plan-2": [batch(1)]}]));
    let question =
        json!({"question": "In what order?", "rubric": events, "source_chat_ids": [[1], "--"]});
    data.put(
        "10M/1/probing_questions/probing_questions.json",
        &json!({"event_ordering": [question]}),
    );
    data
}

/// The score of a reply, given a judge who goes by equal text.
fn score(events: &Value, reply: &str, selection: &Selection) -> f64 {
    let data = ordering(events);
    let question = &data.select("", selection).unwrap()[0].questions[0];
    let line = |event: &Value| {
        reply.split('\n').zip(1..).find(|(line, _)| event == line).map_or(0, |it| it.1)
    };
    let lines = events.as_array().unwrap().iter().map(line).collect_vec();
    ratios(&data.benchmark.score_ratings(question, reply, &lines).unwrap())[0].unwrap()
}

#[needs("shared")]
#[test]
fn the_papers_ordering_score_is_the_references() {
    let goldens = goldens_of("beam");
    assert_eq!(goldens.len(), 17);
    for golden in goldens {
        let ours = score(&golden["rubric"], golden["reply"].as_str().unwrap(), &paper());
        // It has no value for one event that is found.
        assert!(
            (ours - golden["tau_norm"].as_f64().unwrap_or(1.0)).abs() < 1e-12,
            "{ours}: {golden}"
        );
    }
}

#[test]
fn the_standard_ordering_score_pays_for_pairs_and_for_nothing_else() {
    for (reply, pairs) in
        [("Here:\nA\n\nB\nC\nA", 3.0), ("B\nA\nC", 2.0), ("A\nC", 1.0), ("A", 0.0), ("x", 0.0)]
    {
        let ours = score(&json!(["A", "B", "C"]), reply, &Selection::default());
        assert!((ours - pairs / 3.0).abs() < 1e-12, "{reply}: {ours}");
    }
}

#[test]
fn plans_follow_one_another_and_a_bad_date_is_named() {
    let data = ordering(&json!(["A"]));
    let [history] = &data.histories()[..] else { panic!("one history") };
    assert_eq!((&*history.horizon, &history.questions[0].evidence), ("10m", &ids(&[2])));
    assert_eq!(history.sessions[1].transcript(), "User: Hi");
    assert_eq!(history.sessions[1].date, "2024-03-15".parse().ok());
    refuses(data.replace(CHAT, "March-15", "Marzo-15"), "10M/1/chat.json at batch 1", "Marzo");
}

#[needs("shared")]
#[test]
fn the_paper_reads_the_shortened_chats_with_their_marks() {
    let read =
        |selection| load(benchmark("beam"), &shared().join("datasets/beam"), &selection).unwrap();
    let [standard, paper] = [Selection::default(), paper()].map(read);
    assert_eq!(standard.iter().map(|it| it.questions.len()).collect_vec(), [20; 4]);
    assert!(standard.iter().flat_map(|it| &it.questions).all(|it| it.caveat.is_none()));
    let [whole, short] = [&standard[1], &paper[1]]
        .map(|it| it.sessions.iter().flat_map(|it| &it.turns).collect_vec());
    assert!(standard[1].name == "18" && short.len() < whole.len());
    assert_eq!(short[0].text, format!("{} ->-> 1,1", whole[0].text));
}

//! Made-up data of any size, in the layout of `custom`.

use fastrand::Rng;
use itertools::Itertools;
use serde_json::json;

use crate::project::Project;

/// The table for what [`write`] writes. It ends where its judges go.
pub(crate) const BENCHMARK: &str = "[[benchmarks]]\nname = 'custom'\npath = 'data'";

/// How large one history is.
#[derive(Clone, Copy)]
pub(crate) struct Size {
    pub(crate) sessions: usize,
    /// Of each session, as the simulator counts them.
    pub(crate) tokens: usize,
    pub(crate) questions: usize,
}

/// Text that no other draw repeats, so that no call is served from a kept reply.
pub(crate) fn text(rng: &mut Rng, tokens: usize) -> String {
    let letters = (1..=4 * tokens).map(|at| if at % 6 == 0 { ' ' } else { rng.lowercase() });
    letters.collect()
}

pub(crate) fn write(project: &Project, histories: &[Size]) {
    let (mut rng, mut sessions, mut questions) = (Rng::with_seed(1), Vec::new(), Vec::new());
    for (number, size) in histories.iter().enumerate() {
        let history = format!("h{number:05}");
        for _ in 0..size.sessions {
            let message = json!({"role": "user", "content": text(&mut rng, size.tokens)});
            sessions.push(json!({"history": history, "messages": [message]}));
        }
        for _ in 0..size.questions {
            let (question, answer) = (text(&mut rng, 14), text(&mut rng, 2));
            questions.push(json!({"history": history, "question": question, "answer": answer}));
        }
    }
    project.write("data/sessions.jsonl", sessions.iter().join("\n"));
    project.write("data/questions.jsonl", questions.iter().join("\n"));
}

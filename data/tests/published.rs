//! The published figures against an independent transcription of them.

use memsweep_testkit::needs;

use std::collections::BTreeSet;

fn ours(benchmark: &str) -> BTreeSet<String> {
    let mut figures = BTreeSet::new();
    for table in memsweep_data::published::of(benchmark).into_iter().flat_map(|it| &it.tables) {
        let setting = match (benchmark, &*table.metric, &*table.horizon) {
            ("subtlememory", "accuracy", _) => table.setting.as_str(),
            ("subtlememory", rate, _) => rate,
            (_, _, "simple+complex") => "both",
            (_, _, horizon) => horizon,
        };
        for (system, values) in &table.systems {
            assert_eq!(values.len(), table.slices.len());
            for (slice, value) in table.slices.iter().zip(values) {
                figures.insert(format!(
                    "{system},{},{setting},{slice},{value:.2}",
                    table.answer_model
                ));
            }
        }
    }
    figures
}

fn in_our_words(cell: &str) -> String {
    match cell {
        "Mem-0" => "mem0",
        "MemoryOS" => "memos",
        "api" => "search",
        "overall" => "all",
        "multi_evidence" => "subtype:K>1",
        "any_one" => "subtype:any_one",
        "temporal" => "subtype:Temporal",
        "contextual" => "subtype:Context",
        _ if let Some(plugin) = cell.strip_suffix("-openclaw") => {
            return format!("openclaw-{plugin}");
        }
        _ => return cell.to_lowercase().replace(' ', "-"),
    }
    .into()
}

#[needs("shared")]
#[test]
fn every_figure_of_a_system_is_there_and_no_other() {
    let shared = memsweep_testkit::shared();
    // These are not of one system on a known set of questions.
    let asides = ["(article)", "sum of three", "with humans", "wrong answers", "calibration"];
    for benchmark in ["atlas", "memora", "subtlememory"] {
        let csv =
            std::fs::read_to_string(shared.join(format!("published/{benchmark}.csv"))).unwrap();
        let rows = csv.lines().skip(1).filter(|row| !asides.iter().any(|it| row.contains(it)));
        let figure = |row: &str| {
            let cells: Vec<_> = row.split(',').take(5).map(in_our_words).collect();
            cells.join(",").replace(",oracle,", ",search,")
        };
        assert_eq!(ours(benchmark), rows.map(figure).collect());
    }
}

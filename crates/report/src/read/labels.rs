//! Parses the labels that people gave to a sample of judged checks.

use std::collections::BTreeMap;

use memsweep_benchmarks::spreadsheet;
use memsweep_domain::BadInput;
use memsweep_domain::input::excerpt;

/// A person's yes or no, by check id.
pub type Labels = BTreeMap<String, bool>;

/// Parses CSV with the columns `id` and `label`. Rows with no label are skipped.
pub fn read_labels(text: &str) -> Result<Labels, BadInput> {
    let mut labels = Labels::new();
    for row in spreadsheet::read(text, &[&["id"], &["label"]])? {
        let fail = |cause: String| BadInput::new(format!("line {}: {cause}", row.line));
        let (id, label) = (row.get("id").trim().to_lowercase(), row.get("label").trim());
        let is_yes = match label.to_lowercase().as_str() {
            "" => continue,
            "yes" | "y" | "true" | "1" => true,
            "no" | "n" | "false" | "0" => false,
            _ => {
                let error = fail(format!("`{}` is no label", excerpt(label, 40)));
                return Err(error.hint("answer the `check` with yes or no, or leave it empty"));
            }
        };
        if id.is_empty() {
            return Err(fail("the label has no `id`".into()));
        }
        if labels.insert(id.clone(), is_yes) == Some(!is_yes) {
            return Err(fail(format!("`{}` is labelled both yes and no", excerpt(&id, 40))));
        }
    }
    if labels.is_empty() {
        return Err(BadInput::new("no row has a label").hint("put yes or no under `label`"));
    }
    Ok(labels)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_are_read_or_refused_with_their_line() {
        let read =
            |rows: &str| read_labels(&format!("id,label\n{rows}")).map_err(|error| error.cause);
        assert_eq!(
            read("V1, YES\nv2,\nv3,0\nv1,y"),
            Ok([("v1".into(), true), ("v3".into(), false)].into())
        );
        assert_eq!(read("v1,no\nv2,maybe").unwrap_err(), "line 3: `maybe` is no label");
        assert_eq!(read("v1,no\nv1,yes").unwrap_err(), "line 3: `v1` is labelled both yes and no");
        assert_eq!(read(",no").unwrap_err(), "line 2: the label has no `id`");
        assert_eq!(read("v1,").unwrap_err(), "no row has a label");
    }
}

//! Choosing lanes by their names.

use wildmatch::WildMatch;

/// Patterns in which `*` stands for any text. One that begins with `!` leaves lanes out.
#[derive(Debug, Clone, Default)]
pub struct LaneFilter {
    wanted: Vec<WildMatch>,
    unwanted: Vec<WildMatch>,
}

impl LaneFilter {
    /// If no pattern includes lanes, every lane that is not excluded matches.
    pub fn new<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Self {
        let mut filter = Self::default();
        for pattern in patterns.into_iter().map(str::trim).filter(|pattern| !pattern.is_empty()) {
            match pattern.strip_prefix('!') {
                Some(pattern) => filter.unwanted.push(WildMatch::new(pattern)),
                None => filter.wanted.push(WildMatch::new(pattern)),
            }
        }
        filter
    }

    pub fn takes(&self, lane: &str) -> bool {
        let any = |patterns: &[WildMatch]| patterns.iter().any(|pattern| pattern.matches(lane));
        (self.wanted.is_empty() || any(&self.wanted)) && !any(&self.unwanted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_whole_names() {
        let lanes = ["local", "http://localhost/v1#a", "https://b.example/v1#b (KEY)"];
        for (patterns, taken) in [
            ("", [true, true, true]),
            ("local", [true, false, false]),
            ("!local", [false, true, true]),
            ("local, *#b *", [true, false, true]),
            ("http*,!*(KEY)", [false, true, false]),
        ] {
            let filter = LaneFilter::new(patterns.split(','));
            assert_eq!(lanes.map(|lane| filter.takes(lane)), taken, "{patterns}");
        }
    }
}

//! How many tokens a provider will count for a call that has not been made yet. No I/O.

use memsweep_domain::call::CallRequest;
use memsweep_domain::model::TokenRule;
use memsweep_domain::money::Usage;

/// OpenAI charges a token for four characters whatever the true count, so assume no fewer.
const MIN_TOKENS_PER_BYTE: f64 = 0.25;
/// Until a reply has been seen. The whole cap would hold a small account's first calls for minutes.
const INITIAL_REPLY_TOKENS: f64 = 256.0;

/// Sums over one model's served calls.
#[derive(Debug, Default)]
pub(crate) struct TokenEstimator {
    calls: f64,
    bytes: f64,
    input: f64,
    output: f64,
    /// Of the calls that read from a cache: their bytes, and the tokens that they did not read there.
    warm_bytes: f64,
    warm_input: f64,
}

impl TokenEstimator {
    pub(crate) fn learn(&mut self, prompt_bytes: u32, usage: Usage) {
        let input = usage.input_tokens.min(prompt_bytes);
        self.calls += 1.0;
        self.bytes += f64::from(prompt_bytes);
        self.input += f64::from(input);
        self.output += f64::from(usage.output_tokens);
        if usage.cached_tokens > 0 {
            self.warm_bytes += f64::from(prompt_bytes);
            self.warm_input += f64::from(input.saturating_sub(usage.cached_tokens));
        }
    }

    /// Input and output.
    pub(crate) fn tokens(&self, rule: TokenRule, request: &CallRequest, warm: bool) -> (f64, f64) {
        let per_byte = if rule == TokenRule::Used && warm && self.warm_bytes > 0.0 {
            self.warm_input / self.warm_bytes
        } else {
            (self.input / self.bytes.max(1.0)).max(MIN_TOKENS_PER_BYTE)
        };
        let (cap, seen) = (f64::from(request.output_cap), self.calls > 0.0);
        let reply = if seen { self.output / self.calls } else { INITIAL_REPLY_TOKENS };
        (f64::from(request.prompt_bytes) * per_byte, rule.output(cap, reply))
    }
}

#[cfg(test)]
mod tests {
    use memsweep_domain::Key;

    use super::*;

    #[test]
    fn each_rule_counts_its_own_part_of_a_call() {
        let mut estimator = TokenEstimator::default();
        let request = CallRequest::new(Key([0; 32]), "p/m".parse().unwrap(), 800, 900);
        assert_eq!(estimator.tokens(TokenRule::Used, &request, true), (200.0, 256.0));

        let cold = Usage { input_tokens: 400, output_tokens: 10, ..Usage::default() };
        estimator.learn(800, cold);
        estimator.learn(800, Usage { cached_tokens: 375, output_tokens: 30, ..cold });
        assert_eq!(estimator.tokens(TokenRule::PromptAndCap, &request, true), (400.0, 900.0));
        assert_eq!(estimator.tokens(TokenRule::Prompt, &request, true), (400.0, 0.0));
        assert_eq!(estimator.tokens(TokenRule::Used, &request, false), (400.0, 20.0));
        assert_eq!(estimator.tokens(TokenRule::Used, &request, true), (25.0, 20.0));
    }
}

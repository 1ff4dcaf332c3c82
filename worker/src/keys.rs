//! Which keys may go where.
//!
//! A sweep names a variable and an address. If a worker simply obeyed, anyone who can submit a
//! sweep could have any of its secrets sent to a server of their own.

use std::str::FromStr;

use memsweep_data::Environment;
use memsweep_domain::BadInput;
use memsweep_domain::model::Origin;
use memsweep_gateway::Secret;

/// Permission to send one variable's key to one origin. It is written `VARIABLE=ORIGIN`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Binding {
    variable: String,
    origin: Origin,
}

impl FromStr for Binding {
    type Err = BadInput;

    /// No error quotes the text, in case a key was written in place of its origin.
    fn from_str(text: &str) -> Result<Self, BadInput> {
        let parts =
            text.split_once('=').and_then(|(name, origin)| Some((name, Origin::of(origin).ok()?)));
        let error = || BadInput::new("write a key's binding as VARIABLE=https://host");
        parts
            .map(|(name, origin)| Self { variable: name.trim().to_owned(), origin })
            .ok_or_else(error)
    }
}

#[derive(Clone)]
pub struct Keys {
    environment: &'static Environment,
    /// `None` if they go wherever a sweep says.
    bindings: Option<Vec<Binding>>,
    one_machine: bool,
}

impl Keys {
    pub fn unbound(environment: &'static Environment) -> Self {
        Self { environment, bindings: None, one_machine: true }
    }

    /// For a cluster. A well-known provider's key is bound to that provider, unless it is listed.
    /// If the cluster is on `one_machine` and nothing is listed, any other may go to loopback.
    pub fn bound(
        environment: &'static Environment,
        bindings: Vec<Binding>,
        one_machine: bool,
    ) -> Self {
        Self { environment, bindings: Some(bindings), one_machine }
    }

    /// Reads a key, if it may go to this origin.
    pub fn read(&self, variable: &str, origin: &Origin) -> Result<Secret, BadInput> {
        let usual = self.environment.origins_of(variable);
        // It is no secret that a well-known key is missing, and that is the more useful error.
        let is_missing = usual.is_some() && self.environment.get(variable).is_none();
        if !is_missing && !self.allow(variable, origin, usual) {
            let hint = format!("its operator can allow that with --key-origin {variable}={origin}");
            return Err(BadInput::new(format!("`{variable}` is not bound to {origin}")).hint(hint));
        }
        Secret::new(variable, self.environment.key(variable, origin)?)
    }

    fn allow(&self, variable: &str, origin: &Origin, usual: Option<Vec<Origin>>) -> bool {
        let Some(bindings) = &self.bindings else { return true };
        let listed = bindings.iter().filter(|it| it.variable.eq_ignore_ascii_case(variable));
        let listed: Vec<_> = listed.map(|binding| binding.origin.clone()).collect();
        match Some(listed).filter(|listed| !listed.is_empty()).or(usual) {
            Some(origins) => origins.contains(origin),
            None if variable.to_uppercase().starts_with("MEMSWEEP_") => false,
            None => self.one_machine && bindings.is_empty() && origin.is_loopback(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowed(bindings: &[&str], one_machine: bool, asked: &str) -> bool {
        let bindings = bindings.iter().map(|binding| binding.parse().unwrap()).collect();
        let Binding { variable, origin } = asked.parse().unwrap();
        let usual = (variable == "KNOWN").then(|| vec!["https://known.example".parse().unwrap()]);
        Keys::bound(Box::leak(Box::default()), bindings, one_machine)
            .allow(&variable, &origin, usual)
    }

    #[test]
    fn a_key_goes_only_where_it_is_bound() {
        let bound = ["KEY=https://a.example/v1"];
        assert!(allowed(&bound, false, "KEY=https://A.example:443"));
        for asked in [
            "KEY=http://a.example",
            "KEY=https://a.example:444",
            "KEY=https://a.example@b.example",
            "OTHER=https://a.example",
        ] {
            assert!(!allowed(&bound, true, asked), "{asked}");
        }
    }

    #[test]
    fn a_well_known_key_is_bound_unless_the_operator_binds_it_elsewhere() {
        assert!(allowed(&[], false, "KNOWN=https://known.example"));
        assert!(!allowed(&[], true, "KNOWN=http://127.0.0.1:1"));
        assert!(!allowed(&["KNOWN=https://proxy.example"], false, "KNOWN=https://known.example"));
    }

    #[test]
    fn an_unbound_key_never_leaves_the_machine() {
        assert!(allowed(&[], true, "KEY=http://localhost:8000"));
        assert!(!allowed(&[], true, "KEY=https://a.example"));
        assert!(!allowed(&[], false, "KEY=http://localhost:8000"));
        assert!(!allowed(&["A=https://a.example"], true, "KEY=http://localhost:8000"));
        assert!(!allowed(&[], true, "MEMSWEEP_TOKEN=http://localhost:8000"));
    }
}

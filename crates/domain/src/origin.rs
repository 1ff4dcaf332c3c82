use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use url::{Host, Url};

use crate::BadInput;

/// A scheme, host and port, in one spelling. Limits belong to one, and keys are bound to one.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Origin(String);

impl Origin {
    /// The origin of an HTTP address. No error quotes it, since it may hold a password.
    pub fn of(address: &str) -> Result<Self, BadInput> {
        let url =
            Url::parse(address.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let error = || {
            BadInput::new("this is not an HTTP address").hint("begin it with http:// or https://")
        };
        url.map(|url| Self(url.origin().ascii_serialization())).ok_or_else(error)
    }

    /// Whether it is that of an address. One that is spelled alike need not be parsed.
    pub fn has(&self, address: &str) -> bool {
        address.strip_prefix(&self.0).is_some_and(|path| path.starts_with('/'))
            || Self::of(address).is_ok_and(|origin| origin == *self)
    }

    /// Whether it is this machine. A connection to `0.0.0.0`, which servers print as their address, is.
    pub fn is_loopback(&self) -> bool {
        let is_here = |address: IpAddr| address.is_loopback() || address.is_unspecified();
        Url::parse(&self.0).is_ok_and(|url| match url.host() {
            Some(Host::Ipv4(address)) => is_here(address.into()),
            Some(Host::Ipv6(address)) => is_here(address.to_canonical()),
            host => matches!(host, Some(Host::Domain("localhost" | "localhost."))),
        })
    }
}

impl FromStr for Origin {
    type Err = BadInput;

    fn from_str(address: &str) -> Result<Self, BadInput> {
        Self::of(address)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

crate::serde_as_text!(Origin);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_has_no_address_that_only_begins_like_it() {
        let origin = Origin::of("https://a.example").unwrap();
        for (rest, is_its) in [
            ("", true),
            ("/v1", true),
            (":443/v1", true),
            ("/@b.example", true),
            ("@b.example/v1", false),
            (".b.example/v1", false),
            (":444/v1", false),
        ] {
            let address = format!("https://a.example{rest}");
            assert_eq!(origin.has(&address), is_its, "{address}");
            assert_eq!(Origin::of(&address).unwrap() == origin, is_its, "{address}");
        }
    }

    #[test]
    fn this_machine_is_known_however_it_is_spelt() {
        let is_loopback = |host| Origin::of(&format!("http://{host}:1")).unwrap().is_loopback();
        assert_eq!(
            ["127.1", "0.0.0.0", "[::ffff:127.0.0.1]", "LOCALHOST."].map(is_loopback),
            [true; 4]
        );
        assert_eq!(["localhost.example", "192.0.2.1"].map(is_loopback), [false; 2]);
    }
}

//! Whose server listens on a port of this machine. Any user can take a free port.

use std::fs;

use memsweep_domain::Failure;

use super::failed;

const LISTENING: &str = "0A";

/// Refuses another user's server, which would be sent every conversation. Works on Linux only.
pub(super) fn check_owner(url: &str) -> Result<(), Failure> {
    let port = reqwest::Url::parse(url).ok().and_then(|url| url.port_or_known_default());
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ids = status.lines().find_map(|line| line.strip_prefix("Uid:"));
    let (Some(port), Some(user)) = (port, ids.and_then(|ids| ids.split_whitespace().nth(1))) else {
        return Ok(());
    };
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(fs::read_to_string);
    let address = format!(":{port:04X}");
    for row in tables.iter().flatten().flat_map(|table| table.lines()) {
        if let [_, local, _, LISTENING, _, _, _, owner, ..] =
            row.split_whitespace().collect::<Vec<_>>()[..]
            && local.ends_with(&address)
            && ![user, "0"].contains(&owner)
        {
            return Err(failed(format!(
                "the server at {url} is run by user {owner}; start it as the user who runs memsweep"
            )));
        }
    }
    Ok(())
}

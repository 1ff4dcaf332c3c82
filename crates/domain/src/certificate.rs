//! What to do about a TLS certificate that was refused.

/// How to have memsweep trust a provider's, a webhook's or a download's certificate.
pub const TRUST_BY_VARIABLE: &str =
    "set SSL_CERT_FILE to a PEM file with the certificate that signed it";

/// The same for the coordinator's.
pub const TRUST_BY_FLAG: &str = "give --tls-ca the certificate that signed it";

/// `None` if this cause of an error is not a certificate. `how_to_trust` is for an unknown issuer.
pub fn hint(cause: &str, how_to_trust: &str) -> Option<String> {
    let (_, fault) = cause.split_once("invalid peer certificate")?;
    Some(if fault.contains("CaUsedAsEndEntity") {
        "the server shows a CA's own certificate, which is refused even if it is trusted; give it one that this CA \
         has signed, or a self-signed one made with `-addext basicConstraints=CA:FALSE`"
            .into()
    } else if fault.contains("UnknownIssuer") || fault.contains("BadSignature") {
        format!("its certificate is not trusted here; {how_to_trust}")
    } else if fault.contains("name") || fault.contains("NotValidForName") {
        "its certificate does not list this address as a subject alternative name; use one that it lists".into()
    } else {
        "check its certificate's dates against this machine's clock, and that it is meant for a server".into()
    })
}

/// The cause, followed by its hint if it has one.
pub fn explained(cause: &str, how_to_trust: &str) -> String {
    hint(cause, how_to_trust).map_or_else(|| cause.to_owned(), |hint| format!("{cause}; {hint}"))
}

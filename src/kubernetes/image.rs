//! Container image references, as far as the default pull policy depends on them.

const MAX_NAME: usize = 255;
const MAX_TAG: usize = 128;

/// `Always` for a valid reference to `latest`, named or implied; otherwise `IfNotPresent`.
pub(super) fn default_pull_policy(image: &str) -> &'static str {
    let (rest, digest) = image.split_once('@').map_or((image, None), |(rest, digest)| (rest, Some(digest)));
    let (name, tag) = match rest.rsplit_once(':') {
        Some((name, tag)) if !tag.contains('/') && tag.len() <= MAX_TAG => (name, Some(tag)),
        _ => (rest, None),
    };
    let is_latest = tag.map_or(digest.is_none(), |tag| tag == "latest");
    let is_valid = is_name(name) && digest.is_none_or(is_digest) && !is_hex(image, 64);
    if is_latest && is_valid { "Always" } else { "IfNotPresent" }
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

fn is_digest(digest: &str) -> bool {
    [("sha256:", 64), ("sha384:", 96), ("sha512:", 128)]
        .iter()
        .any(|(algorithm, length)| digest.strip_prefix(algorithm).is_some_and(|hex| is_hex(hex, *length)))
}

fn is_name(name: &str) -> bool {
    let path = name.split_once('/').filter(|(first, _)| is_registry(first)).map_or(name, |(_, path)| path);
    path.len() <= MAX_NAME && path.split('/').all(is_path_component)
}

fn is_registry(text: &str) -> bool {
    let is_port = |port: &str| !port.is_empty() && port.bytes().all(|byte| byte.is_ascii_digit());
    let host = text.rsplit_once(':').filter(|(_, port)| is_port(port)).map_or(text, |(host, _)| host);
    match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => super::names::check_dns_subdomain(&host.to_ascii_lowercase()).is_ok(),
    }
}

fn is_path_component(text: &str) -> bool {
    let is_letter = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator = |between: &str| matches!(between, "." | "_" | "__") || between.bytes().all(|byte| byte == b'-');
    text.starts_with(is_letter) && text.ends_with(is_letter) && text.split(is_letter).all(is_separator)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_valid_reference_to_latest_is_always_pulled() {
        let digest = format!("@sha256:{}", "0".repeat(64));
        let pinned_latest = format!("a:latest{digest}");
        for image in ["a", "a:latest", "r.example.com:5000/a/b", "[::1]:5000/a__b--c", "Host/a", &pinned_latest] {
            assert_eq!(default_pull_policy(image), "Always", "{image}");
        }
        for image in ["", "a:1", "r:5000/a:1", "Upper", "a b", "a//b", "a:", "a:latest@x", &format!("a{digest}")] {
            assert_eq!(default_pull_policy(image), "IfNotPresent", "{image}");
        }
    }
}

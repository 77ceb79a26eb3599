//! The values that flags take. Each refusal shows an example.

use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use jiff::SignedDuration;

use crate::kubernetes::{duration, names};
use crate::metrics::ShownLabels;

/// Where a port listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Bind {
    Off,
    /// An empty host means every address.
    At {
        host: String,
        port: u16,
    },
}

pub fn bind(text: &str) -> Result<Bind, &'static str> {
    if matches!(text, "0" | "") {
        return Ok(Bind::Off);
    }
    let parts = text.rsplit_once(':').and_then(|(host, port)| Some((unbracket(host), port.parse().ok()?)));
    let (host, port) = parts
        .filter(|(host, _)| host.is_empty() || is_host(host))
        .ok_or("must be [HOST]:PORT, such as :8443 or 127.0.0.1:8443, or 0 for off")?;
    Ok(Bind::At { host: host.to_owned(), port })
}

/// Where the API server finds the webhook when no Service is in front of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WebhookUrl {
    /// As a certificate names it.
    pub host: String,
    /// 0 stands for the port that the webhook came to listen on.
    pub port: u16,
}

impl WebhookUrl {
    pub fn new(host: &str, port: u16) -> Option<Self> {
        let host = unbracket(host).to_ascii_lowercase();
        let host = host.parse::<IpAddr>().map_or(host, |ip| ip.to_string());
        is_host(&host).then_some(Self { host, port })
    }
}

impl fmt::Display for WebhookUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "https://[{host}]:{port}") } else { write!(f, "https://{host}:{port}") }
    }
}

pub fn webhook_url(text: &str) -> Result<WebhookUrl, &'static str> {
    let parse = || {
        let authority = text.strip_prefix("https://")?.trim_end_matches('/');
        match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
            Some((host, port)) => WebhookUrl::new(host, port.parse().ok()?),
            None => WebhookUrl::new(authority, 443),
        }
    };
    parse().ok_or("must be https://HOST:PORT with no path, such as https://127.0.0.1:9443")
}

fn unbracket(host: &str) -> &str {
    host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host)
}

fn is_host(host: &str) -> bool {
    host.parse::<IpAddr>().is_ok() || names::check_dns_subdomain(host).is_ok()
}

/// A boolean as Go spells them.
pub fn boolean(text: &str) -> Result<bool, &'static str> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Ok(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Ok(false),
        _ => Err("must be true or false"),
    }
}

pub fn duration(text: &str) -> Result<SignedDuration, String> {
    let duration = duration::parse(text).map_err(|error| error.to_string())?;
    if duration.is_negative() { Err("must not be negative; for example 0, 90s or 5m".into()) } else { Ok(duration) }
}

/// A Lease stores whole seconds.
pub fn lease_duration(text: &str) -> Result<Duration, &'static str> {
    let duration = duration::parse(text).ok();
    let fits = |duration: &SignedDuration| duration.subsec_nanos() == 0 && (3..=3600).contains(&duration.as_secs());
    duration.filter(fits).map(SignedDuration::unsigned_abs).ok_or("must be whole seconds from 3s to 1h, such as 15s")
}

pub fn count(text: &str) -> Result<usize, &'static str> {
    text.parse()
        .ok()
        .filter(|count| (1..=1_000_000).contains(count))
        .ok_or("must be a whole number from 1 to 1000000, such as 50")
}

pub fn namespace(text: &str) -> Result<String, String> {
    names::check_dns_label(text).map(|()| text.to_owned()).map_err(|rule| format!("{rule}; for example sandbox-system"))
}

/// A comma-separated list, in which blanks and repeats do not count.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct List(pub Vec<String>);

impl List {
    pub fn of(text: &str) -> Self {
        let mut items = Vec::new();
        for item in text.split(',').map(|item| item.trim().to_owned()).filter(|item| !item.is_empty()) {
            if !items.contains(&item) {
                items.push(item);
            }
        }
        Self(items)
    }
}

pub fn label_keys(text: &str) -> Result<ShownLabels, String> {
    let list = List::of(text);
    for key in &list.0 {
        names::check_label_key(key).map_err(|rule| format!("{key:?}: {rule}; for example team,example.com/tier"))?;
    }
    ShownLabels::new(&list.0)
        .map_err(|(a, b)| format!("{a} and {b} would have the same name in Prometheus; leave one out"))
}

pub fn annotation_key(text: &str) -> Result<String, String> {
    match names::check_annotation_key(text) {
        Err(rule) if !text.is_empty() => Err(format!("{rule}; for example example.com/checkpoint-id")),
        _ => Ok(text.to_owned()),
    }
}

pub fn persistent_contents(text: &str) -> Result<List, &'static str> {
    let list = List::of(text);
    let known = list.0.iter().all(|item| ["ip", "memory", "filesystem"].contains(&item.as_str()));
    if known { Ok(list) } else { Err("must be a list from ip, memory and filesystem, such as ip,filesystem") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bind_addresses_read_as_in_go() {
        let at = |host: &str, port| Ok(Bind::At { host: host.into(), port });
        assert_eq!(bind(":8081"), at("", 8081));
        assert_eq!(bind("[::1]:0"), at("::1", 0));
        assert_eq!(bind("localhost:80"), at("localhost", 80));
        assert_eq!(bind("0"), Ok(Bind::Off));
        for text in ["8081", ":", ":70000", "http://a:1"] {
            assert!(bind(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_webhook_url_is_https_with_a_host_and_nothing_else() {
        for (text, read) in [
            ("https://127.0.0.1:9443/", "https://127.0.0.1:9443"),
            ("https://Hooks.Example.com", "https://hooks.example.com:443"),
            ("https://[0::1]", "https://[::1]:443"),
        ] {
            assert_eq!(webhook_url(text).unwrap().to_string(), read);
        }
        for text in ["http://a:1", "a:1", "https://:1", "https://a:1/hook", "https://a/hook", "https://user@a:1"] {
            assert!(webhook_url(text).is_err(), "{text}");
        }
    }
}

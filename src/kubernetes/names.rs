//! What Kubernetes accepts as a name, a label or an annotation. A refusal is the rule that was broken.

use super::{FieldError, Path};

pub const MAX_LABEL_VALUE: usize = 63;
const MAX_SUBDOMAIN: usize = 253;
const MAX_ANNOTATION_BYTES: usize = 256 * 1024;

pub type Rule = &'static str;

/// Whether `text` starts and ends with an `edge` byte, and has only those and `inner` ones between.
fn is_word(text: &str, edge: fn(&u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(edge)
        && bytes.last().is_some_and(edge)
        && bytes.iter().all(|byte| edge(byte) || inner.contains(byte))
}

fn is_dns_word(text: &str) -> bool {
    is_word(text, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(), b"-")
}

fn is_label_word(text: &str) -> bool {
    is_word(text, u8::is_ascii_alphanumeric, b"-_.")
}

fn require(holds: bool, rule: Rule) -> Result<(), Rule> {
    if holds { Ok(()) } else { Err(rule) }
}

pub fn check_dns_label(text: &str) -> Result<(), Rule> {
    require(text.len() <= MAX_LABEL_VALUE, "must be no more than 63 characters")?;
    require(
        is_dns_word(text),
        "a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', \
         and must start and end with an alphanumeric character",
    )
}

pub fn check_dns_subdomain(text: &str) -> Result<(), Rule> {
    require(text.len() <= MAX_SUBDOMAIN, "must be no more than 253 characters")?;
    require(
        text.split('.').all(is_dns_word),
        "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', \
         and must start and end with an alphanumeric character",
    )
}

pub fn check_label_key(key: &str) -> Result<(), Rule> {
    let name = match key.split_once('/') {
        Some((prefix, name)) => {
            check_dns_subdomain(prefix).map_err(|_| "the part before '/' must be a lowercase DNS subdomain")?;
            name
        }
        None => key,
    };
    require(name.len() <= MAX_LABEL_VALUE, "name part must be no more than 63 characters")?;
    require(
        is_label_word(name),
        "name part must consist of alphanumeric characters, '-', '_' or '.', \
         and must start and end with an alphanumeric character",
    )
}

pub fn check_label_value(value: &str) -> Result<(), Rule> {
    require(value.len() <= MAX_LABEL_VALUE, "must be no more than 63 characters")?;
    require(
        value.is_empty() || is_label_word(value),
        "a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.', \
         and must start and end with an alphanumeric character",
    )
}

pub fn check_annotation_key(key: &str) -> Result<(), Rule> {
    check_label_key(&key.to_lowercase())
}

pub fn check_port_name(name: &str) -> Result<(), Rule> {
    require(name.len() <= 15, "must be no more than 15 characters")?;
    require(
        is_dns_word(name) && !name.contains("--") && name.contains(|c: char| c.is_ascii_lowercase()),
        "must consist of lower case letters, digits and single inner hyphens, with at least one letter",
    )
}

/// Every fault in a map of labels, with paths such as `[team]`.
pub fn check_labels<'a>(labels: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<FieldError> {
    let faults = |(key, value): (&str, &str)| {
        [(key, check_label_key(key)), (value, check_label_value(value))]
            .map(|(text, result)| result.err().map(|rule| FieldError::invalid(Path::Root.key(key), text, rule)))
    };
    labels.into_iter().flat_map(faults).flatten().collect()
}

/// Every fault in a map of annotations, with paths such as `[note]`.
pub fn check_annotations<'a>(annotations: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<FieldError> {
    let mut errors = Vec::new();
    let mut bytes = 0;
    for (key, value) in annotations {
        bytes += key.len() + value.len();
        errors.extend(check_annotation_key(key).err().map(|rule| FieldError::invalid(Path::Root.key(key), key, rule)));
    }
    if bytes > MAX_ANNOTATION_BYTES {
        errors
            .push(FieldError::forbidden("", format_args!("may not be more than {MAX_ANNOTATION_BYTES} bytes in all")));
    }
    errors
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_follow_the_rules_of_kubernetes() {
        type Check = fn(&str) -> Result<(), Rule>;
        let long = "a".repeat(64);
        let table: [(Check, &[&str], &[&str]); 6] = [
            (check_dns_label, &["a", "0-a", &long[1..]], &["", "A", "a.b", "-a", "a-", &long]),
            (check_dns_subdomain, &["a.b-c", &long], &["", "a..b", ".a", "a_b", &long.repeat(4)]),
            (check_label_key, &["A_b.c", "example.com/Name"], &["", "/a", "a/", "a/b/c", "X/a", "é", &long]),
            (check_label_value, &["", "v1.2_A"], &["a b", "a/b", "_a", &long]),
            (check_annotation_key, &["Example.com/Note"], &["a b"]),
            (check_port_name, &["http", "h2-c"], &["80", "a--b", "HTTP", "a-very-long-port-name"]),
        ];
        for (check, good, bad) in table {
            good.iter().for_each(|text| assert_eq!(check(text), Ok(()), "{text}"));
            bad.iter().for_each(|text| assert!(check(text).is_err(), "{text}"));
        }
    }
}

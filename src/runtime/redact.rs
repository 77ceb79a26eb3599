//! Makes text from a Pod fit for a status or a log: without our secrets, without control characters, and short.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};

/// Any run of this many bytes of a secret is hidden, so that one which was cut short or wrapped is still found.
const RUN: usize = 12;
/// Hiding every `1` because some variable has that value would ruin the text and protect nothing.
const SHORTEST_SECRET: usize = 4;
/// The most of a peer's text that is looked at.
pub const LONGEST_TEXT: usize = 4096;
const ELLIPSIS: &str = "...";

/// What we sent to a peer and must not repeat if it answers with the same.
#[derive(Default)]
pub struct Secrets(Vec<Vec<u8>>);

impl Secrets {
    pub fn of(secret: &[u8]) -> Self {
        let mut secrets = Self::default();
        secrets.add(secret);
        secrets
    }

    /// Also covers the secret as JSON and base64 spell it.
    pub fn add(&mut self, secret: &[u8]) {
        if secret.trim_ascii().len() >= SHORTEST_SECRET {
            let json = serde_json::Value::from(String::from_utf8_lossy(secret)).to_string();
            let spellings = [secret.trim_ascii(), &json.as_bytes()[1..json.len() - 1]];
            self.0.extend(spellings.map(Vec::from));
            self.0.push(BASE64_STANDARD.encode(secret).into());
        }
    }

    /// The start of `text`, in at most `limit` bytes.
    pub fn head(&self, text: impl AsRef<[u8]>, limit: usize) -> String {
        let text = text.as_ref();
        let seen = &text[..text.len().min(LONGEST_TEXT)];
        // A secret that straddles the cut may have left too little of itself to be found.
        let shown = if seen.len() < text.len() { seen.len() - RUN } else { seen.len() };
        head(&self.clean(seen, 0..shown), limit)
    }

    /// The end of `text`, in at most `limit` bytes.
    pub fn tail(&self, text: &[u8], limit: usize) -> String {
        let seen = &text[text.len().saturating_sub(LONGEST_TEXT)..];
        let skipped = if seen.len() < text.len() { RUN } else { 0 };
        let text = self.clean(seen, skipped..seen.len());
        if text.len() <= limit {
            return text;
        }
        let start = text.ceil_char_boundary(text.len() - limit.saturating_sub(ELLIPSIS.len()));
        format!("{ELLIPSIS}{}", &text[start..])
    }

    fn clean(&self, text: &[u8], shown: std::ops::Range<usize>) -> String {
        let marked: Vec<_> = text.iter().copied().zip(self.hidden(text)).collect();
        let mut bytes = Vec::new();
        for run in marked[shown].chunk_by(|a, b| a.1 == b.1) {
            match run {
                [(_, true), ..] => bytes.extend_from_slice(b"[redacted]"),
                _ => bytes.extend(run.iter().map(|(byte, _)| byte)),
            }
        }
        // Escape sequences would act on the terminal of whoever reads the status.
        String::from_utf8_lossy(&bytes).trim().replace(|c: char| c.is_control() && c != '\n' && c != '\t', " ")
    }

    /// For each byte of `text`, whether it belongs to a secret.
    fn hidden(&self, text: &[u8]) -> Vec<bool> {
        let mut hidden = vec![false; text.len()];
        for width in SHORTEST_SECRET..=RUN {
            let mut secrets = self.0.iter().filter(|secret| secret.len().min(RUN) == width).peekable();
            if secrets.peek().is_none() {
                continue;
            }
            let mut places = HashMap::<_, Vec<_>>::new();
            for (start, run) in text.windows(width).enumerate() {
                places.entry(run).or_default().push(start);
            }
            for start in secrets.flat_map(|secret| secret.windows(width)).filter_map(|run| places.remove(run)).flatten()
            {
                hidden[start..start + width].fill(true);
            }
        }
        hidden
    }
}

/// The start of our own `text`, in at most `limit` bytes.
pub fn head(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("{}{ELLIPSIS}", &text[..text.floor_char_boundary(limit.saturating_sub(ELLIPSIS.len()))])
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN: &str = "9b1deb4d-3b7d-4bad-9bdd-2b0d7b3dcb6d";

    #[test]
    fn a_secret_is_hidden_however_it_is_spelled() {
        let mut secrets = Secrets::of(TOKEN.as_bytes());
        secrets.add(b"p\"w\\d");
        secrets.add(b"1");
        for (text, shown) in [
            (format!("bad token {TOKEN}."), "bad token [redacted]."),
            (format!("got {}...", &TOKEN[..20]), "got [redacted]..."),
            (BASE64_STANDARD.encode(TOKEN), "[redacted]"),
            (r#"{"password":"p\"w\\d"}"#.into(), r#"{"password":"[redacted]"}"#),
            ("exit status 1\n".into(), "exit status 1"),
            ("a\x1b[2Jb".into(), "a [2Jb"),
        ] {
            assert_eq!(secrets.head(&text, 100), shown);
            assert_eq!(secrets.tail(text.as_bytes(), 100), shown);
        }
    }

    #[test]
    fn no_cut_leaves_a_piece_of_a_secret() {
        let secrets = Secrets::of(TOKEN.as_bytes());
        for shift in 0..TOKEN.len() {
            let text = format!("{0}{1}{0}", " ".repeat(shift), TOKEN.repeat(200));
            assert_eq!(secrets.head(&text, 100), "[redacted]");
            assert_eq!(secrets.tail(text.as_bytes(), 100), "[redacted]");
        }
    }

    #[test]
    fn cuts_fall_between_characters() {
        let text = "é😀".repeat(2000);
        for limit in 20..40 {
            for cut in [Secrets::default().head(&text, limit), Secrets::default().tail(text.as_bytes(), limit)] {
                assert!(cut.len() <= limit && cut.len() + 4 > limit && !cut.contains('\u{fffd}'), "{cut}");
            }
        }
    }
}

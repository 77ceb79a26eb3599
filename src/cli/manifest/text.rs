//! The text of a file, however its editor or shell saved it.

use super::node::{Note, Place};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// The text with plain line ends, and the first place that is not text at all.
pub fn decode(bytes: &[u8]) -> (String, Option<Note>) {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = bytes.as_chunks();
        let units: Vec<_> = pairs.iter().copied().map(unit).collect();
        (String::from_utf16_lossy(&units), odd.is_empty() && String::from_utf16(&units).is_ok())
    };
    let (text, is_sound) = match bytes {
        [0xff, 0xfe, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] => utf16(u16::from_be_bytes),
        _ => (String::from_utf8_lossy(bytes).into_owned(), str::from_utf8(bytes).is_ok()),
    };
    // Joining files leaves their marks at the starts of lines.
    let text = text.replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n");
    let text = text.trim_start_matches(BYTE_ORDER_MARK).to_owned();

    let fault = if text.contains('\0') {
        Some(Note::error(
            place_of(&text, '\0'),
            "this is binary data, or UTF-16 with no byte order mark: save it as UTF-8",
        ))
    } else {
        let place = || place_of(&text, char::REPLACEMENT_CHARACTER);
        (!is_sound).then(|| Note::error(place(), "this character is not valid UTF-8 or UTF-16: save the file as UTF-8"))
    };
    (text, fault)
}

fn place_of(text: &str, wanted: char) -> Place {
    let before = text.split(wanted).next().unwrap_or_default();
    let line = before.rsplit('\n').next().unwrap_or_default();
    Place { line: before.matches('\n').count() + 1, column: line.chars().count() + 1 }
}

//! Durations as Go reads and prints them, such as `90s` and `1h30m`.

use jiff::SignedDuration;

const SECOND: u128 = 1_000_000_000;
const UNITS: [(&str, u128); 8] = [
    ("ns", 1),
    ("us", 1_000),
    ("\u{b5}s", 1_000),
    ("\u{3bc}s", 1_000),
    ("ms", 1_000_000),
    ("s", SECOND),
    ("m", 60 * SECOND),
    ("h", 3600 * SECOND),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DurationError {
    #[error("must be a duration, such as 90s, 5m or 1h30m")]
    Malformed,
    #[error("must be a duration of less than 292 years, such as 90s, 5m or 1h30m")]
    TooLong,
}

pub fn parse(text: &str) -> Result<SignedDuration, DurationError> {
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Ok(SignedDuration::ZERO);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0u128;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c)).unwrap_or(rest.len()));
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let (_, unit) = UNITS.iter().find(|(name, _)| *name == unit).ok_or(DurationError::Malformed)?;
        total = total.saturating_add(nanos(number, *unit)?);
        rest = tail;
        if rest.is_empty() {
            let total = i64::try_from(total).map_err(|_| DurationError::TooLong)?;
            return Ok(SignedDuration::from_nanos(if text.starts_with('-') { -total } else { total }));
        }
    }
}

/// `number` holds only digits and dots.
fn nanos(number: &str, unit: u128) -> Result<u128, DurationError> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || (whole.is_empty() && fraction.is_empty()) {
        return Err(DurationError::Malformed);
    }
    let value = |digit: u8| u128::from(digit - b'0');
    let whole = whole.bytes().fold(0u128, |sum, digit| sum.saturating_mul(10).saturating_add(value(digit)));
    let fraction = fraction.bytes().rev().fold(0, |sum, digit| (sum + value(digit) * unit) / 10);
    Ok(whole.saturating_mul(unit).saturating_add(fraction))
}

pub fn format(duration: SignedDuration) -> String {
    let sign = if duration.is_negative() { "-" } else { "" };
    let nanos = duration.as_nanos().unsigned_abs();
    let decimal = |nanos: u128, unit: u128| {
        let text = format!("{}.{:02$}", nanos / unit, nanos % unit, unit.ilog10() as usize);
        text.trim_end_matches('0').trim_end_matches('.').to_owned()
    };
    let (minutes, seconds) = (nanos / (60 * SECOND), decimal(nanos % (60 * SECOND), SECOND));
    match nanos {
        0 => "0s".to_owned(),
        1..1_000 => format!("{sign}{nanos}ns"),
        1_000..1_000_000 => format!("{sign}{}\u{b5}s", decimal(nanos, 1_000)),
        1_000_000..SECOND => format!("{sign}{}ms", decimal(nanos, 1_000_000)),
        _ if minutes == 0 => format!("{sign}{seconds}s"),
        _ if minutes < 60 => format!("{sign}{minutes}m{seconds}s"),
        _ => format!("{sign}{}h{}m{seconds}s", minutes / 60, minutes % 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_and_print_as_in_go() {
        let table = [
            ("0", "0s"),
            ("-0", "0s"),
            ("60m", "1h0m0s"),
            ("90s", "1m30s"),
            ("+1.5h", "1h30m0s"),
            ("-.5s", "-500ms"),
            ("10.s", "10s"),
            ("1m520ms", "1m0.52s"),
            ("1500us", "1.5ms"),
            ("1001ns", "1.001\u{b5}s"),
            ("0.9ns", "0s"),
            ("9223372036854775807ns", "2562047h47m16.854775807s"),
        ];
        for (text, printed) in table {
            assert_eq!(parse(text).map(format).as_deref(), Ok(printed), "{text}");
        }
    }

    #[test]
    fn what_go_refuses_is_refused() {
        for text in ["", "-", "5", "1d", "s", ".s", "1..2s", "1 s", "1h30", "five", "1e3s"] {
            assert_eq!(parse(text), Err(DurationError::Malformed), "{text}");
        }
        assert_eq!(parse("9223372036854775808ns"), Err(DurationError::TooLong));
    }
}

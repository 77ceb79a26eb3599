//! Resource quantities such as `500m` and `1Gi`, with Kubernetes' rounding and canonical form.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

const NANO: u128 = 1_000_000_000;
/// From 10^-9 upwards, in steps of a thousand.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    #[error("must be a quantity, such as 2, 500m or 1Gi")]
    Malformed,
    #[error("is too large a quantity")]
    TooLarge,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Notation {
    #[default]
    Decimal,
    Binary,
    Exponent,
}

/// Compared by value, so `1Gi` equals `1024Mi`.
#[derive(Clone, Debug, Default)]
pub struct Quantity {
    nanos: i128,
    notation: Notation,
}

/// A quantity's text, taken apart.
struct Spelling<'a> {
    negative: bool,
    /// Without leading zeros.
    whole: &'a str,
    fraction: &'a str,
    notation: Notation,
    /// Of 2 in binary notation, otherwise of 10.
    power: i64,
}

impl<'a> Spelling<'a> {
    fn parse(text: &'a str) -> Result<Self, QuantityError> {
        let digits = |text: &'a str| text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let (whole, rest) = digits(text.strip_prefix(['-', '+']).unwrap_or(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), digits);
        let position = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|at| at as i64);
        let (notation, power) = if text.is_empty() {
            return Err(QuantityError::Malformed);
        } else if let Some(at) = position(&DECIMAL_SUFFIXES) {
            (Notation::Decimal, at * 3 - 9)
        } else if let Some(at) = position(&BINARY_SUFFIXES) {
            (Notation::Binary, at * 10)
        } else {
            let power = suffix.strip_prefix(['e', 'E']).and_then(|power| power.parse::<i32>().ok());
            (Notation::Exponent, power.ok_or(QuantityError::Malformed)?.into())
        };
        Ok(Self { negative: text.starts_with('-'), whole: whole.trim_start_matches('0'), fraction, notation, power })
    }

    fn digits(&self) -> impl DoubleEndedIterator<Item = u8> {
        self.whole.bytes().chain(self.fraction.bytes()).map(|digit| digit - b'0')
    }

    /// The size in units of 10^-9, rounded up.
    fn nanos(&self) -> Option<u128> {
        let (factor, power) = if self.notation == Notation::Binary { (1 << self.power, 0) } else { (1, self.power) };
        let mut place = power + 9 - self.fraction.len() as i64;
        let (mut total, mut carry, mut inexact) = (0u128, 0u128, false);
        let mut digits = self.digits().rev();
        // Long multiplication from the last digit, so that a fraction of any length is exact.
        while let Some(digit) = digits.next().or((carry > 0).then_some(0)) {
            let product = u128::from(digit) * factor + carry;
            carry = product / 10;
            match (product % 10, u32::try_from(place)) {
                (0, _) => {}
                (digit, Ok(place)) => total = total.checked_add(digit.checked_mul(10u128.checked_pow(place)?)?)?,
                (_, Err(_)) => inexact = true,
            }
            place += 1;
        }
        total.checked_add(inexact.into())
    }

    fn value(&self) -> Result<Quantity, QuantityError> {
        let cap = i64::MAX as u128 * NANO;
        let nanos = match self.notation {
            Notation::Binary => Some(self.nanos().map_or(cap, |nanos| nanos.min(cap))),
            Notation::Decimal | Notation::Exponent => self.nanos(),
        };
        let nanos = nanos.and_then(|nanos| i128::try_from(nanos).ok()).ok_or(QuantityError::TooLarge)?;
        Ok(Quantity { nanos: if self.negative { -nanos } else { nanos }, notation: self.notation })
    }

    /// Kubernetes keeps the text when a quick look takes it for canonical, which lets `1.500` and `+1` through.
    /// Revisions hash that text, so the quirk has to be the same here.
    fn looks_canonical(&self) -> bool {
        let (whole, fraction) = (self.whole.len() as i64, self.fraction.len() as i64);
        if self.notation == Notation::Binary {
            let fits = fraction == 0 && whole + self.power * 3 / 10 <= 14;
            return fits && self.whole.parse::<u64>().is_ok_and(|value| value % 8 != 0);
        }
        let scale = self.power - fraction;
        let ends_in_thousands = self.digits().rev().take(3).eq([0, 0, 0]);
        whole > 0 && whole + fraction <= 18 && scale >= -9 && scale % 3 == 0 && !ends_in_thousands
    }
}

/// The text that Kubernetes parses when it finds this JSON where a quantity belongs.
fn text_of(value: &Value) -> Result<Cow<'_, str>, QuantityError> {
    match value {
        Value::String(text) => Ok(text.trim().into()),
        Value::Number(number) => Ok(match number.as_f64().filter(|_| number.is_f64()) {
            Some(float) if (1e-6..1e21).contains(&float.abs()) => float.to_string().into(),
            _ => number.to_string().into(),
        }),
        _ => Err(QuantityError::Malformed),
    }
}

impl Quantity {
    pub fn from_json(value: &Value) -> Result<Self, QuantityError> {
        text_of(value)?.parse()
    }

    /// The text that Kubernetes writes back after reading `value`.
    pub(super) fn respell(value: &Value) -> Result<Cow<'_, str>, QuantityError> {
        let text = text_of(value)?;
        let spelling = Spelling::parse(&text)?;
        let quantity = spelling.value()?;
        Ok(if spelling.looks_canonical() { text } else { quantity.to_string().into() })
    }

    pub fn is_zero(&self) -> bool {
        self.nanos == 0
    }

    pub fn is_positive(&self) -> bool {
        self.nanos > 0
    }

    pub fn is_negative(&self) -> bool {
        self.nanos < 0
    }

    /// Rounded away from zero to a multiple of 0.001.
    pub fn rounded_to_milli(&self) -> Self {
        let nanos = self.nanos.unsigned_abs().next_multiple_of(1_000_000);
        Self { nanos: i128::try_from(nanos).map_or(self.nanos, |nanos| nanos * self.nanos.signum()), ..*self }
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        Spelling::parse(text)?.value()
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reduce = |mut number: u128, base: u128, most: usize| {
            let mut steps = 0;
            while steps < most && number.is_multiple_of(base) {
                (number, steps) = (number / base, steps + 1);
            }
            (number, steps)
        };
        let (sign, size) = (if self.is_negative() { "-" } else { "" }, self.nanos.unsigned_abs());
        match self.notation {
            _ if size == 0 => f.write_str("0"),
            Notation::Binary if size >= 1024 * NANO && size.is_multiple_of(NANO) => {
                let (number, steps) = reduce(size / NANO, 1024, BINARY_SUFFIXES.len() - 1);
                write!(f, "{sign}{number}{}", BINARY_SUFFIXES[steps])
            }
            Notation::Binary | Notation::Decimal => {
                let (number, steps) = reduce(size, 1000, DECIMAL_SUFFIXES.len() - 1);
                write!(f, "{sign}{number}{}", DECIMAL_SUFFIXES[steps])
            }
            Notation::Exponent => match reduce(size, 1000, usize::MAX) {
                (number, 3) => write!(f, "{sign}{number}"),
                (number, steps) => write!(f, "{sign}{number}e{}", steps as i64 * 3 - 9),
            },
        }
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl Hash for Quantity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.nanos.hash(state);
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Like Go's decoder, reads `null` as zero.
impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Null => Ok(Self::default()),
            value => Self::from_json(&value).map_err(serde::de::Error::custom),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn quantities_are_written_back_as_kubernetes_writes_them() {
        let table = [
            (json!(1), "1"),
            (json!(0.5), "500m"),
            (json!(1000.0), "1k"),
            (json!(" 1000m "), "1"),
            (json!("-0"), "0"),
            (json!("0.0001"), "100u"),
            (json!("0.0000000001"), "1n"),
            (json!("1024Mi"), "1Gi"),
            (json!("1.5Gi"), "1536Mi"),
            (json!("0.1Gi"), "107374182400m"),
            (json!("0.5Ki"), "512"),
            (json!("100Ei"), "9223372036854775807"),
            (json!("12e6"), "12e6"),
            (json!("1.5e3"), "1500"),
            (json!("1e-2"), "10e-3"),
            (json!("1.500"), "1.500"),
            (json!("+1"), "+1"),
        ];
        for (sent, written) in table {
            assert_eq!(Quantity::respell(&sent).as_deref(), Ok(written), "{sent}");
        }
    }

    #[test]
    fn quantities_compare_by_value() {
        let quantity = |text: &str| text.parse::<Quantity>().unwrap();
        assert_eq!(quantity("1Gi"), quantity("1073741824"));
        assert!(quantity("1G") < quantity("1Gi") && quantity("-1") < quantity("1n"));
        assert_eq!(quantity("1500u").rounded_to_milli().to_string(), "2m");
    }

    #[test]
    fn what_is_no_quantity_is_refused() {
        for text in ["", "1GB", "1 Gi", "1gi", "1K", "1.2.3", "1e", "1e1.5", "--1", "one"] {
            assert_eq!(text.parse::<Quantity>(), Err(QuantityError::Malformed), "{text}");
        }
        assert_eq!("1e2000000000".parse::<Quantity>(), Err(QuantityError::TooLarge));
    }
}

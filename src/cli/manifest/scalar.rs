//! What kubectl takes unquoted text for. It follows YAML 1.1, where `no` is a boolean and `010` is eight.

use serde_json::Value;

/// `None` for the numbers that JSON lacks, such as `.inf`.
pub fn resolve(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => false.into(),
        ".nan" | ".NaN" | ".NAN" => return None,
        _ if [".inf", ".Inf", ".INF"].contains(&unsigned) => return None,
        _ if unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') => {
            let number = text.replace('_', "");
            integer(&number).map(Value::from).or_else(|| float(&number)).unwrap_or_else(|| text.into())
        }
        _ => text.into(),
    })
}

fn integer(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    let size = i64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with(['+', '-']))?;
    Some(if text.starts_with('-') { -size } else { size })
}

/// On its way through JSON, `2.0` becomes `2`.
fn float(text: &str) -> Option<Value> {
    let float = text.parse::<f64>().ok().filter(|float| float.is_finite())?;
    Some(if float.fract() == 0.0 && float.abs() < 2f64.powi(53) { (float as i64).into() } else { float.into() })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn unquoted_text_gets_the_type_that_kubectl_gives_it() {
        let table = [
            ("yes", json!(true)),
            ("N", json!(false)),
            ("~", json!(null)),
            ("0644", json!(420)),
            ("089", json!(89)),
            ("-0x1F", json!(-31)),
            ("1_000", json!(1000)),
            ("1.10", json!(1.1)),
            ("2.0", json!(2)),
            ("12e3", json!(12000)),
        ];
        table.into_iter().for_each(|(text, value)| assert_eq!(resolve(text), Some(value), "{text}"));
        for text in ["yEs", "1.2.3", "1Gi", "12:30", "2030-01-31", "1e999", "inf", "-", ".", "_1", "0x-1"] {
            assert_eq!(resolve(text), Some(json!(text)));
        }
        assert_eq!(resolve("-.inf"), None);
    }
}

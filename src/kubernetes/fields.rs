//! Every field of a Kubernetes 1.35 Pod template and volume claim, read from `pod-fields.tsv`.
//!
//! Hashing, type checks, spelling suggestions and strategic merge all follow this one table.

use std::borrow::Cow;
use std::sync::LazyLock;

use jiff::Timestamp;
use serde_json::Value;

use super::{FieldError, Path, Quantity};

/// The type that a piece of JSON is read as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    PodTemplate,
    ObjectMeta,
    PodSpec,
    VolumeClaim,
}

impl Root {
    pub fn has_field(self, name: &str) -> bool {
        self.record().field(name).is_some()
    }

    pub(super) fn record(self) -> Record {
        let name = match self {
            Self::PodTemplate => "PodTemplateSpec",
            Self::ObjectMeta => "ObjectMeta",
            Self::PodSpec => "PodSpec",
            Self::VolumeClaim => "PersistentVolumeClaim",
        };
        Record::named(name)
    }
}

/// A type that has fields.
#[derive(Clone, Copy)]
pub(super) struct Record(usize);

impl Record {
    pub fn named(name: &str) -> Self {
        Self(TABLE.iter().position(|(known, _)| *known == name).expect("the table has every type that we name"))
    }

    /// In the order in which Kubernetes writes them.
    pub fn fields(self) -> &'static [Field] {
        &TABLE[self.0].1
    }

    pub fn field(self, name: &str) -> Option<&'static Field> {
        self.fields().iter().find(|field| field.name == name)
    }
}

pub(super) struct Field {
    pub name: &'static str,
    pub holds: Holds,
    pub written: Written,
    pub merge: ListMerge,
}

#[derive(Clone, Copy)]
pub(super) enum Holds {
    One(Item),
    List(Item),
    Map(Item),
}

#[derive(Clone, Copy)]
pub(super) enum Item {
    Scalar(Scalar),
    Record(Record),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Written {
    UnlessZero,
    WhenPresent,
    Always,
    NullWhenAbsent,
}

#[derive(Clone, Copy)]
pub(super) enum ListMerge {
    Replace,
    AsSet,
    ByKey(&'static str),
}

#[derive(Clone, Copy)]
pub(super) enum Scalar {
    Text,
    Bool,
    Int32,
    Int64,
    IntOrText,
    Quantity,
    Time,
    Any,
}

/// A scalar as Kubernetes holds it after decoding.
pub(super) enum Decoded<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Text(Cow<'a, str>),
    Any(&'a Value),
}

impl Scalar {
    /// `null` decodes to the type's zero value.
    pub fn decode<'a>(self, value: &'a Value, path: &Path<'_>) -> Result<Decoded<'a>, FieldError> {
        let wrong = |wanted| Err(FieldError::wrong_type(path, value, wanted));
        match (self, value) {
            (Self::Text, Value::Null) => Ok(Decoded::Text("".into())),
            (Self::Bool, Value::Null) => Ok(Decoded::Bool(false)),
            (Self::Int32 | Self::Int64 | Self::IntOrText, Value::Null) => Ok(Decoded::Int(0)),
            (Self::Quantity, Value::Null) => Ok(Decoded::Text("0".into())),
            (Self::Time | Self::Any, Value::Null) => Ok(Decoded::Null),
            (Self::Any, _) => Ok(Decoded::Any(value)),
            (Self::Text | Self::IntOrText, Value::String(text)) => Ok(Decoded::Text(text.into())),
            (Self::Bool, Value::Bool(flag)) => Ok(Decoded::Bool(*flag)),
            (Self::Int32 | Self::Int64 | Self::IntOrText, Value::Number(_)) => {
                let bits = if matches!(self, Self::Int64) { 64 } else { 32 };
                let number = whole_number(value).filter(|number| bits == 64 || i32::try_from(*number).is_ok());
                number.map(Decoded::Int).ok_or_else(|| {
                    FieldError::invalid(path, value.clone(), format_args!("must be a whole number of {bits} bits"))
                })
            }
            (Self::Quantity, Value::String(_) | Value::Number(_)) => {
                Quantity::respell(value).map(Decoded::Text).map_err(|why| FieldError::invalid(path, value.clone(), why))
            }
            (Self::Time, Value::String(text)) => match text.parse::<Timestamp>() {
                Ok(time) if time.as_second() == GO_ZERO_TIME => Ok(Decoded::Null),
                Ok(time) => Ok(Decoded::Text(format!("{time:.0}").into())),
                Err(_) => Err(FieldError::invalid(path, text.as_str(), "must be a time, such as 2030-01-31T12:00:00Z")),
            },
            (Self::Text | Self::Time, _) => wrong("a string"),
            (Self::Bool, _) => wrong("true or false"),
            (Self::Int32 | Self::Int64, _) => wrong("a whole number"),
            (Self::IntOrText, _) => wrong("a number or a name"),
            (Self::Quantity, _) => wrong("a quantity such as 500m or 1Gi"),
        }
    }
}

/// The start of year 1, which Go takes for "no time".
const GO_ZERO_TIME: i64 = -62_135_596_800;

/// The API server stores `30.0` as `30`, so both are whole numbers.
pub(super) fn whole_number(value: &Value) -> Option<i64> {
    let is_whole = |float: &f64| float.fract() == 0.0 && float.abs() < 2f64.powi(53);
    value.as_i64().or_else(|| value.as_f64().filter(is_whole).map(|float| float as i64))
}

static TABLE: LazyLock<Vec<(&str, Vec<Field>)>> = LazyLock::new(|| {
    let rows: Vec<Vec<_>> =
        include_str!("pod-fields.tsv").lines().skip(1).map(|row| row.split('\t').collect()).collect();
    let types: Vec<_> = rows.chunk_by(|a, b| a[0] == b[0]).collect();
    let item = |name: &str| {
        Item::Scalar(match name {
            "string" => Scalar::Text,
            "bool" => Scalar::Bool,
            "int32" => Scalar::Int32,
            "int64" => Scalar::Int64,
            "int-or-string" => Scalar::IntOrText,
            "quantity" => Scalar::Quantity,
            "time" => Scalar::Time,
            "any" => Scalar::Any,
            _ => {
                let index = types.iter().position(|rows| rows[0][0] == name);
                return Item::Record(Record(index.expect("the table defines every type that it uses")));
            }
        })
    };
    let field = |row: &Vec<&'static str>| Field {
        name: row[1],
        holds: match row[2].split_at(1) {
            ("[", rest) => Holds::List(item(rest.trim_end_matches(']'))),
            ("{", rest) => Holds::Map(item(rest.trim_end_matches('}'))),
            _ => Holds::One(item(row[2])),
        },
        written: match row[3] {
            "nonzero" => Written::UnlessZero,
            "present" => Written::WhenPresent,
            "always" => Written::Always,
            _ => Written::NullWhenAbsent,
        },
        merge: match row.get(4).copied().unwrap_or_default() {
            "" => ListMerge::Replace,
            "*" => ListMerge::AsSet,
            key => ListMerge::ByKey(key),
        },
    };
    types.iter().map(|rows| (rows[0][0], rows.iter().map(field).collect())).collect()
});

//! The one object that `status KIND NAME` goes into.

use std::ffi::OsStr;

use clap::builder::{PossibleValue, TypedValueParser};

use crate::api::{GROUP, Kind};
use crate::kubernetes::quoted;

/// Our word for each kind, and kubectl's short name.
const WORDS: [(Kind, &str, &str); 4] = [
    (Kind::Op, "op", "suo"),
    (Kind::Set, "pool", "sbs"),
    (Kind::Claim, "claim", "sbc"),
    (Kind::Sandbox, "sandbox", "sbx"),
];

pub fn word(kind: Kind) -> &'static str {
    WORDS.iter().find(|(known, ..)| *known == kind).map_or(kind.name(), |(_, word, _)| word)
}

/// `KIND` or `KIND/NAME`, in any spelling that kubectl takes or prints.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Named {
    pub kind: Kind,
    pub name: Option<String>,
}

impl Named {
    fn parse(text: &str) -> Result<Self, String> {
        let (given, name) = text.split_once('/').map_or((text, None), |(kind, name)| (kind, Some(name.to_owned())));
        let lower = given.to_lowercase();
        let bare = lower.strip_suffix(GROUP).and_then(|rest| rest.split('.').next()).unwrap_or(&lower);
        let found = WORDS.iter().find(|(kind, word, short)| {
            [*word, *short, kind.plural(), &format!("{word}s"), &kind.name().to_lowercase()].contains(&bare)
        });
        let unknown = || format!("{} has no status: use op, pool, claim or sandbox", quoted(given));
        found.map(|(kind, ..)| Self { kind: *kind, name }).ok_or_else(unknown)
    }
}

/// Offers the kinds to help and completions, and still takes their other spellings.
#[derive(Clone)]
pub struct Parser;

impl TypedValueParser for Parser {
    type Value = Named;

    fn parse_ref(&self, command: &clap::Command, arg: Option<&clap::Arg>, value: &OsStr) -> Result<Named, clap::Error> {
        Named::parse.parse_ref(command, arg, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(WORDS.iter().map(|(_, word, _)| PossibleValue::new(word))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_that_the_crds_give_a_kind_is_understood() {
        for (kind, definition) in crate::api::crd::definitions() {
            let names = &definition["spec"]["names"];
            for name in [&names["kind"], &names["plural"], &names["singular"], &names["shortNames"][0]] {
                let name = name.as_str().unwrap();
                let expected = (kind != Kind::Template).then_some(kind);
                assert_eq!(Named::parse(name).ok().map(|named| named.kind), expected, "{name}");
                let printed = Named::parse(&format!("{name}.{GROUP}/a.b")).ok();
                assert_eq!(printed, expected.map(|kind| Named { kind, name: Some("a.b".into()) }));
            }
        }
    }
}

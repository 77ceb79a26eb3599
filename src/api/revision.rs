//! The hashes that name a template's content. They equal those of OpenKruise's controller, because a Sandbox or a
//! pool whose hash changes has its Pods replaced.

use aws_lc_rs::digest::{Context, SHA256};
use serde_json::{Value, json};

use super::{PauseStrategy, RawJson, RuntimeRef, SandboxSetSpec, Template, TemplateRef};
use crate::kubernetes::{Root, canonical_json};

text_newtype! {
    /// The name of a template's content. Only equality means anything.
    Revision
}

/// Digits and letters that cannot spell a word.
const ALPHABET: &[u8; 16] = b"456789bcdfvwxz24";

/// The first nine hex digits of the SHA-256 of the joined parts, respelled.
pub fn digest(parts: &[&str]) -> Revision {
    let mut context = Context::new(&SHA256);
    parts.iter().for_each(|part| context.update(part.as_bytes()));
    let sum = context.finish();
    let nibbles = sum.as_ref().iter().flat_map(|byte| [byte >> 4, byte & 0xf]);
    respell(nibbles.take(9))
}

fn fnv(text: &str) -> Revision {
    let sum = text.bytes().fold(2_166_136_261_u32, |sum, byte| sum.wrapping_mul(16_777_619) ^ u32::from(byte));
    respell(sum.to_string().bytes().map(|digit| digit - b'0'))
}

fn respell(digits: impl Iterator<Item = u8>) -> Revision {
    digits.map(|digit| char::from(ALPHABET[usize::from(digit)])).collect::<String>().as_str().into()
}

/// Escapes what Go's encoder escapes and serde_json does not. These characters occur only inside strings.
fn as_go_writes(json: serde_json::Result<String>) -> String {
    let escape = |json: String, c: char| json.replace(c, &format!("\\u{:04x}", u32::from(c)));
    ['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(json.unwrap_or_default(), escape)
}

impl TemplateRef {
    /// A Sandbox that only refers to its template is named by the reference, whatever the content.
    pub fn revision(&self) -> Revision {
        digest(&[&as_go_writes(serde_json::to_string(self))])
    }
}

/// The five fields that make a pool's revision.
#[derive(Clone, Copy, Debug)]
pub struct PoolContent<'a> {
    pub template: &'a Template,
    pub volume_claim_templates: Option<&'a RawJson>,
    pub persistent_contents: &'a [Box<str>],
    pub runtimes: &'a [RuntimeRef],
    pub pause_strategy: Option<&'a PauseStrategy>,
}

impl SandboxSetSpec {
    /// `template` is the inline one, or the one that `templateRef` names.
    pub fn content<'a>(&'a self, template: &'a Template) -> PoolContent<'a> {
        PoolContent {
            template,
            volume_claim_templates: self.volume_claim_templates.as_ref(),
            persistent_contents: &self.persistent_contents,
            runtimes: &self.runtimes,
            pause_strategy: self.pause_strategy.as_ref(),
        }
    }
}

impl PoolContent<'_> {
    /// Fails, with the field and the cause, when the content does not decode.
    pub fn revision(&self) -> Result<Revision, String> {
        let mut json = format!(r#"{{"template":{}"#, self.template.canonical()?);
        let mut field = |name: &str, value: String| json.push_str(&format!(r#","{name}":{value}"#));
        let claims = super::volume_claims(self.volume_claim_templates)?;
        if !claims.is_empty() {
            let claims: Result<Vec<_>, _> = claims.iter().map(|one| canonical_json(Root::VolumeClaim, one)).collect();
            field("volumeClaimTemplates", format!("[{}]", claims.map_err(|error| error.to_string())?.join(",")));
        }
        if !self.persistent_contents.is_empty() {
            field("persistentContents", as_go_writes(serde_json::to_string(self.persistent_contents)));
        }
        if !self.runtimes.is_empty() {
            field("runtimes", as_go_writes(serde_json::to_string(self.runtimes)));
        }
        if let Some(strategy) = self.pause_strategy {
            field("pauseStrategy", as_go_writes(serde_json::to_string(strategy)));
        }
        Ok(fnv(&(json + "}")))
    }

    /// The revision that release 0.3 of OpenKruise's controller gave an inline pool. It covers the template alone.
    pub fn legacy_revision(&self) -> Option<Revision> {
        let mut template: Value = serde_json::from_str(&self.template.canonical().ok()?).ok()?;
        template["$patch"] = json!("replace");
        template.sort_all_objects();
        Some(fnv(&as_go_writes(serde_json::to_string(&json!({"spec": {"template": template}})))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn revisions_equal_those_on_live_clusters() {
        let template = |name, image| Template::from(&json!({"spec": {"containers": [{"name": name, "image": image}]}}));
        let sandbox = template("app", "nginx:latest");
        assert_eq!((sandbox.revision(), sandbox.immutable_hash()), ("b46v4x795".into(), "wf254d578".into()));
        assert_eq!(TemplateRef { name: "demo".into(), ..Default::default() }.revision(), "zcz6784c9".into());
        let (set, member) = (SandboxSetSpec::default(), template("main", "nginx:1.27"));
        assert_eq!(set.content(&member).revision(), Ok("6b4c8876b5".into()));
        assert_eq!(set.content(&member).legacy_revision(), Some("9d9f9cc4".into()));
    }
}

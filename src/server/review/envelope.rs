//! AdmissionReview on the wire.
//!
//! Objects stay text until a handler reads them, so one that does not decode still gets an answer with its UID.

use axum::http::StatusCode;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::admission::{Grounds, Verdict};
use crate::api::{Object, Spec, truncate};

const VERSIONS: [&str; 2] = ["admission.k8s.io/v1", "admission.k8s.io/v1beta1"];
/// Past about this many the API server cuts every warning short.
const MAX_WARNINGS: usize = 16;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an AdmissionReview")]
pub struct Review<'a> {
    api_version: &'a str,
    #[serde(borrow)]
    pub request: Request<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an AdmissionRequest")]
pub struct Request<'a> {
    uid: String,
    pub operation: Operation,
    #[serde(default)]
    pub namespace: String,
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub sub_resource: String,
    #[serde(default)]
    pub user_info: UserInfo,
    #[serde(borrow)]
    pub object: Option<&'a RawValue>,
    #[serde(borrow)]
    pub old_object: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
pub struct UserInfo {
    #[serde(default)]
    pub username: String,
}

impl<'a> Review<'a> {
    /// Fails with the reason why this is no review that we can answer.
    pub fn parse(body: &'a [u8]) -> Result<Self, String> {
        let review: Self = serde_json::from_slice(body)
            .map_err(|error| format!("the body is not an AdmissionReview: {}", truncate(&error.to_string(), 256)))?;
        if !VERSIONS.contains(&review.api_version) {
            return Err(format!("apiVersion must be {}", VERSIONS.join(" or ")));
        }
        if review.request.uid.is_empty() {
            return Err("request.uid must not be empty".to_owned());
        }
        Ok(review)
    }

    pub fn reply(&self, answer: &Answer) -> Value {
        let mut response = json!({"uid": self.request.uid, "allowed": answer.is_allowed(), "status": {"code": 200}});
        if let Some((code, message)) = &answer.denial {
            response["status"] = json!({"status": "Failure", "code": code.as_u16(), "message": message});
            // With reason Invalid, kubectl prints the causes in `details` and not the message.
            if *code == StatusCode::FORBIDDEN {
                response["status"]["reason"] = json!("Forbidden");
            }
        } else if !answer.patch.is_empty() {
            response["patchType"] = json!("JSONPatch");
            response["patch"] = json!(BASE64_STANDARD.encode(json!(answer.patch).to_string()));
        }
        if !answer.warnings.is_empty() {
            let more = answer.warnings.len().checked_sub(MAX_WARNINGS).filter(|more| *more > 0);
            let more = more.map(|more| format!("and {more} more: `sandkeeper check` lists them all"));
            response["warnings"] = answer.warnings.iter().take(MAX_WARNINGS).cloned().chain(more).collect();
        }
        json!({"apiVersion": self.api_version, "kind": "AdmissionReview", "response": response})
    }
}

/// The object that is to be stored, and the one that it replaces.
pub struct Change<S: Spec> {
    pub new: Object<S>,
    pub stored: Option<Object<S>>,
}

impl Request<'_> {
    pub fn change<S: Spec>(&self) -> Result<Change<S>, Answer> {
        let decode = |field: &str, raw: Option<&RawValue>| -> Result<_, Answer> {
            let deny = |message| Answer::deny(StatusCode::BAD_REQUEST, message);
            let text = raw.ok_or_else(|| deny(format!("request.{field}: Required value")))?.get();
            let mut object = Object::<S>::decode(text).map_err(|error| {
                let located = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text));
                let cause = located.map_or_else(|located| located.to_string(), |_: Object<S>| error.to_string());
                deny(format!("request.{field} is not a {}: {}", S::KIND, truncate(&cause, 1024)))
            })?;
            if object.metadata.namespace.is_empty() {
                object.metadata.namespace = self.namespace.as_str().into();
            }
            Ok(object)
        };
        let stored = (self.operation == Operation::Update).then(|| decode("oldObject", self.old_object));
        Ok(Change { new: decode("object", self.object)?, stored: stored.transpose()? })
    }
}

/// The default one allows the request as it is.
#[derive(Debug, Default)]
pub struct Answer {
    pub denial: Option<(StatusCode, String)>,
    pub warnings: Vec<String>,
    pub patch: Vec<json_patch::PatchOperation>,
}

impl Answer {
    pub fn deny(code: StatusCode, message: String) -> Self {
        Self { denial: Some((code, message)), ..Self::default() }
    }

    pub fn is_allowed(&self) -> bool {
        self.denial.is_none()
    }
}

impl From<Verdict> for Answer {
    fn from(verdict: Verdict) -> Self {
        let code = match verdict.grounds {
            Grounds::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
            Grounds::Malformed => StatusCode::BAD_REQUEST,
            Grounds::Protected => StatusCode::FORBIDDEN,
        };
        Self {
            denial: (!verdict.is_allowed()).then(|| (code, verdict.message())),
            warnings: verdict.warnings.iter().map(ToString::to_string).collect(),
            patch: Vec::new(),
        }
    }
}

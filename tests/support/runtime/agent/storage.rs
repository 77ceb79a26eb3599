//! Takes CSI mounts. A mount only makes its folder and is recorded.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use super::Agent;

pub const PROGRAM: &str = "/mnt/envd/sandbox-runtime-storage";

impl Agent {
    pub(super) async fn mount(&self, request: Value) -> Result<(), String> {
        {
            let mut state = self.state();
            state.mounts_under_way += 1;
            state.most_mounts_at_once = state.most_mounts_at_once.max(state.mounts_under_way);
        }
        while self.state().hold_mounts {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let mut state = self.state();
        state.mounts_under_way -= 1;
        let path = request["publishRequest"]["targetPath"].as_str();
        let path = path.filter(|path| !state.failing_mounts.iter().any(|failing| failing == path));
        let folder = path.and_then(|path| self.below_root(path)).ok_or_else(|| format!("refused {request}"))?;
        std::fs::create_dir_all(folder).map_err(|error| error.to_string())?;
        state.mounts.push(request);
        Ok(())
    }
}

/// The storage program's command line, in the shape of the JSON route's request.
pub fn from_command(words: &[String], variables: &Value) -> Value {
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let [_, "mount", "--driver", driver, "--config", config] = words[..] else { return Value::Null };
    let request = BASE64_STANDARD.decode(config).expect("--config is padded base64");
    let request = Message::read(&request);
    let capability = request.message(5);
    let mount = capability.message(2);
    let mode = ["UNKNOWN", "SINGLE_NODE_WRITER", "SINGLE_NODE_READER_ONLY"][capability.message(3).number(1)];
    json!({ "driver": driver, "podUID": variables["POD_UID"], "publishRequest": {
        "volumeId": request.text(1),
        "targetPath": request.text(4),
        "volumeCapability": {
            "mount": { "fsType": mount.text(1), "mountFlags": mount.all(2).map(String::from_utf8_lossy).collect::<Vec<_>>() },
            "accessMode": { "mode": mode },
        },
        "readonly": request.number(6) == 1,
        "secrets": request.map(7),
        "volumeContext": request.map(8),
    }})
}

/// The fields of a protobuf message: number, then value or length, then content.
struct Message<'a>(Vec<(usize, usize, &'a [u8])>);

impl<'a> Message<'a> {
    fn read(mut bytes: &'a [u8]) -> Self {
        let mut fields = Vec::new();
        while !bytes.is_empty() {
            let (tag, value) = (varint(&mut bytes), varint(&mut bytes));
            let length = if tag & 7 == 2 { value } else { 0 };
            fields.push((tag >> 3, value, bytes.split_off(..length).expect("a whole protobuf field")));
        }
        Self(fields)
    }

    fn all(&self, number: usize) -> impl Iterator<Item = &'a [u8]> {
        self.0.iter().filter(move |field| field.0 == number).map(|field| field.2)
    }

    fn number(&self, number: usize) -> usize {
        self.0.iter().find(|field| field.0 == number).map_or(0, |field| field.1)
    }

    fn text(&self, number: usize) -> String {
        self.all(number).map(String::from_utf8_lossy).collect()
    }

    fn message(&self, number: usize) -> Self {
        Self::read(self.all(number).next().unwrap_or_default())
    }

    fn map(&self, number: usize) -> Map<String, Value> {
        self.all(number).map(Self::read).map(|entry| (entry.text(1), entry.text(2).into())).collect()
    }
}

fn varint(bytes: &mut &[u8]) -> usize {
    let last = bytes.iter().position(|byte| *byte < 0x80).expect("a whole protobuf number");
    bytes.split_off(..=last).unwrap().iter().rfold(0, |value, byte| value << 7 | usize::from(byte & 0x7f))
}

//! CSI's `NodePublishVolumeRequest`, in both encodings. It is our only protobuf message, so it is written by hand.

use std::collections::BTreeMap;

use serde_json::{Value, json};

/// Not `Debug`, because of `secrets`.
#[derive(Default)]
pub struct Publish {
    pub driver: String,
    pub volume_id: String,
    pub target_path: String,
    pub fs_type: String,
    pub mount_flags: Vec<String>,
    pub read_only: bool,
    pub secrets: BTreeMap<String, String>,
    pub context: BTreeMap<String, String>,
}

impl Publish {
    fn access_mode(&self) -> (u8, &'static str) {
        if self.read_only { (2, "SINGLE_NODE_READER_ONLY") } else { (1, "SINGLE_NODE_WRITER") }
    }

    pub fn to_json(&self) -> Value {
        json!({
            "volumeId": self.volume_id,
            "targetPath": self.target_path,
            "volumeCapability": {
                "mount": { "fsType": self.fs_type, "mountFlags": self.mount_flags },
                "accessMode": { "mode": self.access_mode().1 },
            },
            "readonly": self.read_only,
            "secrets": self.secrets,
            "volumeContext": self.context,
        })
    }

    pub fn to_protobuf(&self) -> Vec<u8> {
        let fs_type = (!self.fs_type.is_empty()).then(|| field(1, &self.fs_type));
        let mount: Vec<_> = fs_type.into_iter().chain(self.mount_flags.iter().map(|flag| field(2, flag))).collect();
        let capability = [field(2, mount.concat()), field(3, small_number(1, self.access_mode().0))];

        let mut fields = vec![field(1, &self.volume_id), field(4, &self.target_path), field(5, capability.concat())];
        fields.extend(self.read_only.then(|| small_number(6, 1)));
        for (number, map) in [(7, &self.secrets), (8, &self.context)] {
            fields.extend(map.iter().map(|(key, value)| field(number, [field(1, key), field(2, value)].concat())));
        }
        fields.concat()
    }
}

/// A field whose value is below 128.
fn small_number(number: u8, value: u8) -> Vec<u8> {
    vec![number << 3, value]
}

/// A field that holds text or a message.
fn field(number: u8, content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut bytes = vec![number << 3 | 2];
    let mut length = content.as_ref().len();
    while length >= 0x80 {
        bytes.push(length as u8 | 0x80);
        length >>= 7;
    }
    bytes.push(length as u8);
    bytes.extend_from_slice(content.as_ref());
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_have_the_numbers_of_the_csi_specification() {
        let request = Publish {
            volume_id: "v".into(),
            target_path: "/m".into(),
            fs_type: "nfs".into(),
            mount_flags: vec!["ro".into()],
            read_only: true,
            secrets: [("k".into(), "s".into())].into(),
            context: [("p".into(), "x".repeat(200))].into(),
            ..Publish::default()
        };
        let expected: [&[u8]; 5] = [
            b"\x0a\x01v\x22\x02/m",
            b"\x2a\x0f\x12\x09\x0a\x03nfs\x12\x02ro\x1a\x02\x08\x02",
            b"\x30\x01\x3a\x06\x0a\x01k\x12\x01s",
            b"\x42\xce\x01\x0a\x01p\x12\xc8\x01",
            &[b'x'; 200],
        ];
        assert_eq!(request.to_protobuf(), expected.concat());
    }
}

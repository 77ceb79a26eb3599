//! The framing of a Connect stream: a flag byte, a big-endian length of four bytes, and the payload.

use bytes::{Buf, BufMut, Bytes, BytesMut};

const HEADER: usize = 5;
const MESSAGE: u8 = 0;
const END_OF_STREAM: u8 = 2;
/// Far above the 32 KiB of output that the runtime puts in one frame.
const LARGEST_PAYLOAD: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame {
    Message(Bytes),
    EndOfStream(Bytes),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("a frame has the unknown flags {0:#04x}")]
    Flags(u8),
    #[error("a frame of {0} bytes is over the limit of {LARGEST_PAYLOAD}")]
    TooLarge(usize),
}

pub fn encode(payload: &[u8]) -> Bytes {
    let mut frame = BytesMut::with_capacity(HEADER + payload.len());
    frame.put_u8(MESSAGE);
    // Payloads come from Kubernetes objects, which are bounded far below 4 GiB.
    frame.put_u32(payload.len() as u32);
    frame.put_slice(payload);
    frame.freeze()
}

/// Finds frames in chunks that do not line up with them. Drained after each push, it holds less than one frame.
#[derive(Default)]
pub struct Decoder(BytesMut);

impl Decoder {
    pub fn push(&mut self, chunk: &[u8]) {
        self.0.extend_from_slice(chunk);
    }

    pub fn pop(&mut self) -> Result<Option<Frame>, FrameError> {
        let Some(&[flags, ref length @ ..]) = self.0.first_chunk::<HEADER>() else { return Ok(None) };
        let length = u32::from_be_bytes(*length) as usize;
        let kind = match flags {
            MESSAGE => Frame::Message,
            END_OF_STREAM => Frame::EndOfStream,
            _ => return Err(FrameError::Flags(flags)),
        };
        if length > LARGEST_PAYLOAD {
            return Err(FrameError::TooLarge(length));
        }
        if self.0.len() < HEADER + length {
            return Ok(None);
        }
        self.0.advance(HEADER);
        Ok(Some(kind(self.0.split_to(length).freeze())))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn decode(mut wire: &[u8], sizes: &[usize]) -> (Vec<Frame>, Result<usize, FrameError>) {
        let (mut decoder, mut frames) = (Decoder::default(), Vec::new());
        for size in sizes.iter().cycle() {
            let (chunk, rest) = wire.split_at(wire.len().min(*size));
            decoder.push(chunk);
            loop {
                match decoder.pop() {
                    Ok(Some(frame)) => frames.push(frame),
                    Ok(None) => break,
                    Err(error) => return (frames, Err(error)),
                }
            }
            wire = rest;
            if wire.is_empty() {
                break;
            }
        }
        (frames, Ok(decoder.0.len()))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(49983), cases: 1000, ..Default::default() })]

        #[test]
        fn frames_survive_any_chunking(
            sent in vec((any::<bool>(), vec(any::<u8>(), 0..300)), 0..6),
            sizes in vec(1..400usize, 1..6),
        ) {
            let (mut wire, mut frames) = (Vec::new(), Vec::new());
            for (last, payload) in sent {
                wire.push(if last { 2 } else { 0 });
                wire.extend_from_slice(&encode(&payload)[1..]);
                frames.push(if last { Frame::EndOfStream(payload.into()) } else { Frame::Message(payload.into()) });
            }
            prop_assert_eq!(decode(&wire, &sizes), (frames, Ok(0)));
        }

        #[test]
        fn rubbish_reads_the_same_in_any_chunking(
            wire in vec(prop_oneof![6 => Just(0), 2 => 1..4u8, 1 => any::<u8>()], 0..80),
            sizes in vec(1..20usize, 1..6),
        ) {
            prop_assert_eq!(decode(&wire, &sizes), decode(&wire, &[usize::MAX]));
        }
    }

    #[test]
    fn an_oversized_or_compressed_frame_is_refused_at_its_header() {
        assert_eq!(decode(&[0, 0, 0x10, 0, 1], &[5]).1, Err(FrameError::TooLarge(LARGEST_PAYLOAD + 1)));
        assert_eq!(decode(&[0, 0, 0x10, 0, 0], &[5]).1, Ok(HEADER));
        assert_eq!(decode(&[1, 0, 0, 0, 9], &[5]).1, Err(FrameError::Flags(1)));
    }
}

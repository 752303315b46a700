//! A checksum inside a JSON object, as its last key, so that a stored file or line stays plain JSON.

use xxhash_rust::xxh3::xxh3_64;

const KEY: &str = ",\"checksum\":\"";

/// What [`check`] finds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Seal {
    /// The text is as it was written.
    Sound,
    /// It has changed since.
    Broken,
    /// It has no checksum.
    Absent,
}

/// `object`, which is a JSON object with at least one key, with a checksum of its bytes added.
pub fn seal(object: &str) -> String {
    let body = object.strip_suffix('}').unwrap_or(object);
    format!("{body}{KEY}{}", ending(body))
}

/// Checks text that [`seal`] may have made. A line end may follow it.
pub fn check(text: &str) -> Seal {
    match text.trim_end().rsplit_once(KEY) {
        Some((body, rest)) if rest == ending(body) => Seal::Sound,
        Some(_) => Seal::Broken,
        None => Seal::Absent,
    }
}

fn ending(body: &str) -> String {
    format!("{:016x}\"}}", xxh3_64(body.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_flipped_bit_leaves_a_seal_sound() {
        let sealed = seal(r#"{"cycles":1234,"name":"k"}"#);
        assert_eq!([check(&sealed), check(&format!("{sealed}\r\n"))], [Seal::Sound; 2]);
        assert_eq!(check(r#"{"cycles":1234}"#), Seal::Absent);
        for bit in 0..sealed.len() * 8 {
            let mut bytes = sealed.clone().into_bytes();
            bytes[bit / 8] ^= 1 << (bit % 8);
            assert_ne!(check(&String::from_utf8_lossy(&bytes)), Seal::Sound, "bit {bit}");
        }
    }
}

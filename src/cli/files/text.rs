//! Reads text. It is UTF-8, unless a byte order mark says that it is UTF-16.

use std::{borrow::Cow, io::Read};

use anyhow::{bail, ensure};
use encoding_rs::UTF_8;

const MAX_BYTES: u64 = 256 << 20;

/// `size` is the source's size if that is known, and otherwise 0.
pub(super) fn read(source: impl Read, size: u64) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    if size <= MAX_BYTES {
        bytes.reserve_exact(size as usize);
        source.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    }
    ensure!(
        size.max(bytes.len() as u64) <= MAX_BYTES,
        "it is over the limit of 256 MiB: split it, or use --live"
    );
    let (text, encoding, is_malformed) = UTF_8.decode(&bytes);
    if is_malformed {
        let line = text.chars().take_while(|it| *it != char::REPLACEMENT_CHARACTER).filter(|it| *it == '\n');
        bail!("line {} is not valid {}: save it as UTF-8", line.count() + 1, encoding.name());
    }
    ensure!(!text.contains('\0'), "it is not text, or is UTF-16 without a byte order mark: save it as UTF-8");
    // A dump is large, so UTF-8 is not copied.
    let converted = if let Cow::Owned(text) = text { Some(text) } else { None };
    let mut text = converted.map_or_else(|| String::from_utf8(bytes), Ok)?;
    // Concatenated files have a byte order mark each, and some Windows tools end a file with Ctrl-Z.
    if text.contains('\u{feff}') {
        text.retain(|it| it != '\u{feff}');
    }
    text.truncate(text.trim_end_matches('\u{1a}').len());
    Ok(text)
}

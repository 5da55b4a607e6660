//! Lists of words, written as plain text.

use std::{collections::HashSet, sync::OnceLock};

const LONGEST_WORD: usize = 24;

pub struct Words {
    /// In lower case, with white space between them.
    list: &'static str,
    index: OnceLock<HashSet<&'static [u8]>>,
}

impl Words {
    pub const fn new(list: &'static str) -> Self {
        Self { list, index: OnceLock::new() }
    }

    /// Ignores case.
    pub fn has(&self, word: &str) -> bool {
        let mut buffer = [0; LONGEST_WORD];
        let Some(lower) = buffer.get_mut(..word.len()) else { return false };
        lower.copy_from_slice(word.as_bytes());
        lower.make_ascii_lowercase();
        self.index.get_or_init(|| self.list.split_whitespace().map(str::as_bytes).collect()).contains(&*lower)
    }
}

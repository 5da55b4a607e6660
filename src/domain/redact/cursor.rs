//! A position in a text, and the small steps that every reader takes from one.

/// How far any reader looks behind its trigger. The bound keeps the time linear.
const LOOKBEHIND: usize = 128;

/// An escaped `\n` is decoded to this. It ends a line, but not the quoted string that holds it.
pub const SOFT_BREAK: char = '\r';

pub fn is_break(c: char) -> bool {
    matches!(c, '\n' | SOFT_BREAK)
}

pub fn is_blank(c: char) -> bool {
    matches!(c, ' ' | '\t')
}

pub fn is_quote(c: char) -> bool {
    matches!(c, '"' | '\'' | '`')
}

pub fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.')
}

/// The end of the text, as far back as its characters fit.
pub fn tail(text: &str, fits: impl Fn(char) -> bool) -> &str {
    &text[text.trim_end_matches(fits).len()..]
}

/// The start of the text, as far as its characters fit.
pub fn head(text: &str, fits: impl Fn(char) -> bool) -> &str {
    &text[..text.len() - text.trim_start_matches(fits).len()]
}

#[derive(Clone, Copy, PartialEq)]
pub struct Quote {
    pub mark: char,
    /// The backslashes before the mark: one in JSON within JSON, three a level deeper.
    pub escapes: usize,
}

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub text: &'a str,
    pub at: usize,
}

impl<'a> Cursor<'a> {
    pub fn to(self, at: usize) -> Self {
        Self { at, ..self }
    }

    /// The same position, in a text that ends at most `bytes` further on.
    pub fn limited(self, bytes: usize) -> Self {
        Self { text: &self.text[..self.text.floor_char_boundary(self.at + bytes)], ..self }
    }

    pub fn rest(self) -> &'a str {
        &self.text[self.at..]
    }

    pub fn before(self) -> &'a str {
        &self.text[self.text.ceil_char_boundary(self.at.saturating_sub(LOOKBEHIND))..self.at]
    }

    pub fn line_before(self) -> &'a str {
        tail(self.before(), |c| !is_break(c))
    }

    pub fn at_line_end(self) -> bool {
        self.rest().chars().next().is_none_or(is_break)
    }

    /// Steps over `expected`, in any case, if it comes next.
    pub fn eat(&mut self, expected: &str) -> bool {
        let found = self.rest().get(..expected.len()).is_some_and(|next| next.eq_ignore_ascii_case(expected));
        if found {
            self.at += expected.len();
        }
        found
    }

    pub fn eat_any(&mut self, choices: &[&str]) -> bool {
        choices.iter().any(|choice| self.eat(choice))
    }

    pub fn take(&mut self, fits: impl Fn(char) -> bool) -> &'a str {
        let taken = head(self.rest(), fits);
        self.at += taken.len();
        taken
    }

    pub fn skip_blanks(&mut self) -> bool {
        !self.take(is_blank).is_empty()
    }

    pub fn eat_quote(&mut self) -> Option<Quote> {
        let mut ahead = *self;
        let escapes = ahead.take(|c| c == '\\').len();
        let mark = ahead.rest().chars().next().filter(|c| is_quote(*c))?;
        self.at = ahead.at + 1;
        Some(Quote { mark, escapes })
    }
}

//! Tokens, read on demand.

use crate::error::{Error, Result, ensure, invalid};
use crate::ir::Position;
use crate::limits::ITEMS;
use memchr::{memchr, memchr_iter, memchr2, memchr3, memmem, memrchr};

/// A place in a unit's text from which a [`Lexer`] can go on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mark {
    pub offset: usize,
    line: u32,
    line_start: usize,
}

impl Mark {
    #[inline]
    pub fn position(self) -> Position {
        Position { line: self.line + 1, column: (self.offset - self.line_start + 1) as u32 }
    }
}

/// Always stands at the start of a token or at the end of the text. Copy it to look ahead.
#[derive(Clone, Copy)]
pub struct Lexer<'a> {
    text: &'a str,
    at: Mark,
}

static IN_WORD: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0u8;
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$';
        byte += 1;
    }
    table
};

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut lexer = Self::resume(text, Mark::default());
        lexer.advance(text.len() - text.trim_start_matches('\u{feff}').len());
        lexer
    }

    pub fn resume(text: &'a str, at: Mark) -> Self {
        Self { text, at }
    }

    /// Another lexer over the same text.
    pub fn fork(&self, at: Mark) -> Self {
        Self { at, ..*self }
    }

    #[inline]
    pub fn mark(&self) -> Mark {
        self.at
    }

    /// Places `error` at the statement that starts at `mark`.
    pub fn place(&self, error: Error, mark: Mark) -> Error {
        error.at(mark.position(), &self.text[mark.offset..])
    }

    /// Runs `read`, and places its error where it started.
    pub fn statement<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let start = self.at;
        read(self).map_err(|error| self.place(error, start))
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at.offset..]
    }

    pub fn at_end(&self) -> bool {
        self.at.offset == self.text.len()
    }

    /// The next token's first byte; 0 at the end.
    #[inline]
    pub fn peek(&self) -> u8 {
        self.byte(0)
    }

    #[inline]
    pub fn byte(&self, ahead: usize) -> u8 {
        self.text.as_bytes().get(self.at.offset + ahead).copied().unwrap_or(0)
    }

    /// Takes the next `length` bytes, which hold no line break, as a token.
    #[inline]
    pub fn advance(&mut self, length: usize) -> &'a str {
        let token = &self.text[self.at.offset..self.at.offset + length];
        self.at.offset += length;
        self.skip_blanks();
        token
    }

    #[inline]
    fn skip_blanks(&mut self) {
        loop {
            match self.peek() {
                b' ' | b'\t' | b'\r' | 0x0b | 0x0c => self.at.offset += 1,
                b'\n' => {
                    self.at.offset += 1;
                    self.at.line += 1;
                    self.at.line_start = self.at.offset;
                }
                b'/' if matches!(self.byte(1), b'/' | b'*') => {
                    self.jump(comment_length(self.rest()));
                }
                _ => return,
            }
        }
    }

    /// Moves on by `length` bytes of any kind.
    fn jump(&mut self, length: usize) {
        let skipped = &self.rest()[..length];
        if let Some(last) = memrchr(b'\n', skipped) {
            self.at.line += memchr_iter(b'\n', skipped).count() as u32;
            self.at.line_start = self.at.offset + last + 1;
        }
        self.at.offset += length;
    }

    #[inline]
    pub fn eat(&mut self, punctuation: u8) -> bool {
        let found = self.peek() == punctuation;
        if found {
            self.at.offset += 1;
            self.skip_blanks();
        }
        found
    }

    #[inline]
    pub fn expect(&mut self, punctuation: u8) -> Result<()> {
        if self.eat(punctuation) {
            return Ok(());
        }
        Err(self.expected(&format!("`{}`", char::from(punctuation))))
    }

    #[cold]
    pub fn expected(&self, what: &str) -> Error {
        let rest = &self.text[self.at.offset..];
        match rest.chars().next() {
            None => invalid!("expected {what}, but the text ends"),
            Some(first) => {
                let length = self.word_end(first.len_utf8()).min(60);
                invalid!("expected {what}, found `{}`", &rest[..length])
            }
        }
    }

    /// How far ahead the letters and digits that start `ahead` bytes from here end.
    #[inline]
    pub fn word_end(&self, ahead: usize) -> usize {
        let rest = &self.rest()[ahead..];
        ahead + rest.iter().position(|&byte| !IN_WORD[usize::from(byte)]).unwrap_or(rest.len())
    }

    #[inline]
    pub fn identifier(&mut self) -> Option<&'a str> {
        let starts = match self.peek() {
            b'%' => IN_WORD[usize::from(self.byte(1))],
            byte => IN_WORD[usize::from(byte)] && !byte.is_ascii_digit(),
        };
        starts.then(|| self.advance(self.word_end(1)))
    }

    #[inline]
    pub fn name(&mut self) -> Result<&'a str> {
        self.identifier().ok_or_else(|| self.expected("a name"))
    }

    /// A directive or modifier such as `.reg` or `.shared::cta`, without its dot.
    #[inline]
    pub fn dotted(&mut self) -> Option<&'a str> {
        if self.peek() != b'.' || !IN_WORD[usize::from(self.byte(1))] {
            return None;
        }
        let mut end = self.word_end(1);
        while self.byte(end) == b':' && self.byte(end + 1) == b':' {
            end = self.word_end(end + 2);
        }
        Some(&self.advance(end)[1..])
    }

    pub fn eat_dotted(&mut self, word: &str) -> bool {
        let mut ahead = *self;
        let found = ahead.dotted() == Some(word);
        if found {
            *self = ahead;
        }
        found
    }

    /// Reads `item` once, and again after each comma.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(b',') {
            ensure!(items.len() < ITEMS, "the list is over the limit of {ITEMS} entries");
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn skip_string(&mut self) -> Result<()> {
        if self.peek() != b'"' {
            return Err(self.expected("a string"));
        }
        self.advance(string_length(self.rest()));
        Ok(())
    }

    /// Skips what follows `.pragma`. Every pragma is a hint.
    pub fn skip_pragma(&mut self) -> Result<()> {
        self.list(Self::skip_string)?;
        self.expect(b';')
    }

    /// Skips what follows a variable's `=`.
    pub fn skip_initializer(&mut self) -> Result<()> {
        match self.peek() {
            b'{' => ensure!(self.skip_block(), "the initialiser has no closing `}}`"),
            _ => self.skip_to(b',', b';'),
        }
        Ok(())
    }

    /// Skips what follows `.file`.
    pub fn skip_file(&mut self) -> Result<()> {
        self.integer()?;
        self.skip_string()?;
        while self.eat(b',') {
            self.integer()?;
        }
        Ok(())
    }

    pub fn skip_line(&mut self) {
        let rest = self.rest();
        self.advance(memchr(b'\n', rest).unwrap_or(rest.len()));
    }

    pub fn skip_token(&mut self) {
        let length = match self.text[self.at.offset..].chars().next() {
            None => 0,
            Some('"') => string_length(self.rest()),
            Some(first) if IN_WORD[usize::from(self.peek())] => self.word_end(first.len_utf8()),
            Some(first) => first.len_utf8(),
        };
        self.advance(length);
    }

    /// Moves to the next `a` or `b` outside comments and strings, or to the end.
    pub fn skip_to(&mut self, a: u8, b: u8) {
        self.jump(find(self.rest(), 0, a, b));
    }

    /// Moves from a `{` past its `}`. If it has none, stays and returns false.
    pub fn skip_block(&mut self) -> bool {
        let bytes = self.rest();
        let (mut at, mut depth) = (0, 1usize);
        while depth > 0 {
            at = find(bytes, at + 1, b'{', b'}');
            match bytes.get(at) {
                None => return false,
                Some(b'{') => depth += 1,
                Some(_) => depth -= 1,
            }
        }
        self.jump(at);
        self.eat(b'}')
    }
}

/// The offset of the first `a` or `b` from `at` on, outside comments and strings, or the length.
fn find(bytes: &[u8], mut at: usize, a: u8, b: u8) -> usize {
    loop {
        let found = memchr3(a, b, b'/', &bytes[at..]).map_or(bytes.len(), |ahead| at + ahead);
        while let Some(quote) = bytes.get(at..found).and_then(|part| memchr(b'"', part)) {
            at += quote + string_length(&bytes[at + quote..]);
        }
        if at <= found {
            if bytes.get(found) != Some(&b'/') {
                return found;
            }
            at = found + comment_length(&bytes[found..]);
        }
    }
}

/// The length of the comment with which `bytes` starts, or 1 for a lone `/`.
fn comment_length(bytes: &[u8]) -> usize {
    match bytes.get(1) {
        Some(b'/') => memchr(b'\n', bytes).unwrap_or(bytes.len()),
        Some(b'*') => memmem::find(&bytes[2..], b"*/").map_or(bytes.len(), |end| end + 4),
        _ => 1,
    }
}

/// A string has no escapes. It ends with its line at the latest, so a stray quote spoils little.
fn string_length(bytes: &[u8]) -> usize {
    match memchr2(b'"', b'\n', &bytes[1..]) {
        Some(inside) => 1 + inside + usize::from(bytes[1 + inside] == b'"'),
        None => bytes.len(),
    }
}

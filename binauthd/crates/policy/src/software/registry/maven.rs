//! Maven's order of versions.

use std::cmp::Ordering::{self, Equal};

/// In ascending order. The empty one is the release itself, and any other word comes after all.
const QUALIFIERS: [&str; 7] = ["alpha", "beta", "milestone", "rc", "snapshot", "", "sp"];
const RELEASE: Token = Token::Qualifier(5, String::new());
const ZERO: Token = Token::Number(0, String::new());

/// In ascending order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Token {
    /// The place among [`QUALIFIERS`], and the word if it has none.
    Qualifier(usize, String),
    /// Also stands between a digit and a letter.
    Hyphen,
    /// The count of significant digits, and those digits.
    Number(usize, String),
}

impl Token {
    fn new(text: &str, precedes_digit: bool) -> Self {
        if text.bytes().all(|byte| byte.is_ascii_digit()) {
            let digits = text.trim_start_matches('0');
            return Self::Number(digits.len(), digits.into());
        }
        let word = match text {
            "a" if precedes_digit => "alpha",
            "b" if precedes_digit => "beta",
            "m" if precedes_digit => "milestone",
            "cr" => "rc",
            "ga" | "final" | "release" => "",
            word => word,
        };
        match QUALIFIERS.iter().position(|known| *known == word) {
            Some(place) => Self::Qualifier(place, String::new()),
            None => Self::Qualifier(QUALIFIERS.len(), word.into()),
        }
    }

    /// How it compares with the end of a shorter version.
    fn against_nothing(&self) -> Ordering {
        match self {
            Self::Qualifier(..) => self.cmp(&RELEASE),
            Self::Hyphen => Equal,
            Self::Number(..) => self.cmp(&ZERO),
        }
    }
}

pub(super) fn compare(a: &str, b: &str) -> Ordering {
    let (a, b) = (tokens(a), tokens(b));
    let mut orders = (0..a.len().max(b.len())).map(|index| match (a.get(index), b.get(index)) {
        (Some(a), Some(b)) => a.cmp(b),
        (Some(a), None) => a.against_nothing(),
        (None, b) => b.map_or(Equal, Token::against_nothing).reverse(),
    });
    orders.find(|order| order.is_ne()).unwrap_or(Equal)
}

fn tokens(version: &str) -> Vec<Token> {
    let version = version.to_lowercase();
    let (mut rest, mut tokens) = (&*version, Vec::new());
    let is_digit = |character: char| character.is_ascii_digit();
    while !rest.is_empty() {
        let is_number = rest.starts_with(is_digit);
        let end = rest.find(|next| matches!(next, '.' | '-') || is_digit(next) != is_number);
        let text;
        (text, rest) = rest.split_at(end.unwrap_or(rest.len()));
        let precedes_digit = rest.starts_with(is_digit);
        // `1.0.RC1` and `1.0.Final` are read as `1.0-RC1` and `1.0-Final`.
        let follows_dot = tokens.last().is_some_and(|last| *last != Token::Hyphen);
        if follows_dot && !is_number && (precedes_digit || rest.is_empty()) {
            push_hyphen(&mut tokens);
        }
        tokens.push(Token::new(text, precedes_digit));
        if !rest.starts_with('.') {
            push_hyphen(&mut tokens);
        }
        rest = rest.strip_prefix(['.', '-']).unwrap_or(rest);
    }
    while tokens
        .pop_if(|last| last.against_nothing().is_eq())
        .is_some()
    {}
    tokens
}

/// `1.0-1` is `1-1`.
fn push_hyphen(tokens: &mut Vec<Token>) {
    while tokens
        .pop_if(|last| *last == ZERO || *last == RELEASE)
        .is_some()
    {}
    tokens.push(Token::Hyphen);
}

//! Removes obvious secrets from text before it is stored or sent.

mod arguments;
mod words;

use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;

pub const MARK: &str = "[redacted]";

/// Each match is replaced by [`MARK`], except for the text of its capture groups.
const SECRETS: [&str; 8] = [
    r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*-----|\z)",
    r"\b(?:gh[pousr]_|github_pat_|glpat-|sk-|[sr]k_(?:live|test)_|xox[abprs]-|npm_|pypi-|hf_|lin_api_|ATATT|AIza)[\w-]{16,}",
    r"\b(?:AKIA|ASIA)[0-9A-Z]{16}\b|\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
    r"(://[^/\s:@]*:)[^/\s]+(@)",
    r"(?i)(\bauthorization:\s*(?:bearer |basic |token )?|\bbearer )[\w.~+/=-]{8,}",
    r#"(?i)((?:secret\w*|token|passw(?:or)?d|passphrase|_pass|_pwd|sshpass|rediscli_auth|(?:api|access|private|secret)[_-]?key)["']?\s*=\s*|--(?:password|token|api-key|secret) )(?:"[^"\n]+"|'[^'\n]+'|[^\s"',;&=][^\s"',;&]{3,})"#,
    // After a colon the value may be prose, as in "the token: refresh fails". So it counts as a
    // secret only if it is quoted or has a digit.
    r#"(?i)((?:secret|token|passw(?:or)?d|passphrase|(?:api|access|private|secret)[_-]?key)["']?:\s*)(?:"[^"\n]+"|'[^'\n]+'|[^\s"',;:\d]*\d[^\s"',;]{3,}|[^\s"',;:]{3,}\d[^\s"',;]*)"#,
    r"((?:^|\s)(?:-u|--user)[ =][^\s:]+:)[^\s\d\[]\S*",
];

static PATTERNS: LazyLock<Vec<Regex>> =
    LazyLock::new(|| SECRETS.iter().filter_map(|secret| Regex::new(secret).ok()).collect());

pub fn redact(text: &str) -> String {
    // Arguments are redacted first, because a pattern might remove only part of an argument, or
    // only its opening quote.
    PATTERNS.iter().fold(arguments::redact(text), |text, secret| {
        secret.replace_all(&text, format!("${{1}}{MARK}${{2}}")).into_owned()
    })
}

/// Replaces each range with [`MARK`]. Overlapping ranges share one mark.
pub fn replace_ranges(text: &str, mut ranges: Vec<Range<usize>>) -> String {
    ranges.sort_by_key(|range| range.start);
    let mut replaced = String::with_capacity(text.len());
    let mut end = 0;
    for range in ranges {
        if range.start >= end {
            replaced.push_str(&text[end..range.start]);
            replaced.push_str(MARK);
        }
        end = end.max(range.end);
    }
    replaced + &text[end..]
}

/// Returns the start of a text, redacted. It is redacted before it is cut to size, because half a
/// secret would match no pattern.
pub fn head(text: &str, max_bytes: usize) -> String {
    let mut text = redact(&text[..text.floor_char_boundary(max_bytes + 4096)]);
    if text.len() > max_bytes {
        text.truncate(text.floor_char_boundary(max_bytes));
        text.push('…');
    }
    text
}

/// Like [`head`], but stricter, for text that is about to leave the machine. It also removes long
/// strings that may be keys of an unknown kind, and password-like words in any line that mentions
/// credentials.
pub fn outgoing(text: &str, max_bytes: usize) -> String {
    let mask = |text: &str, words: &Regex, is_secret: fn(&str) -> bool| {
        let masked = words.replace_all(text, |word: &regex_lite::Captures<'_>| {
            if is_secret(&word[0]) { MARK.into() } else { word[0].to_owned() }
        });
        masked.into_owned()
    };
    let text = redact(&text[..text.floor_char_boundary(max_bytes + 4096)]);
    let text = mask(&text, crate::regex!(r"[A-Za-z0-9+]{20,}[\w+/=-]*"), |run| {
        run.bytes().filter(u8::is_ascii_digit).count() > 2
    });
    let credentials = crate::regex!(
        r"(?i)passw|passphrase|\bpass\b|pwd|\bpw\b|auth|secret|token|key\b|credential|login"
    );
    let long_words = crate::regex!(r#"[^\s"'`(),;:=/\[\]{}<>]{7,}"#);
    let lines = text.split_inclusive('\n').map(|line| match credentials.is_match(line) {
        true => mask(line, long_words, looks_like_a_password),
        false => line.into(),
    });
    head(&lines.collect::<String>(), max_bytes)
}

/// Whether a word mixes letters and digits, and is not a version, a file name, an identifier or a
/// ticket key.
fn looks_like_a_password(word: &str) -> bool {
    let is_ordinary = crate::regex!(
        r"^(?:[a-z0-9_-]+\.[a-z]{1,4}|[a-z0-9]+(?:[_-][a-z0-9]+)+|[A-Z0-9]+(?:[_-][A-Z0-9]+)+|v?[\d.]+[\w.-]{0,6})\.?$"
    );
    word.contains(|c: char| c.is_ascii_digit())
        && word.contains(char::is_alphabetic)
        && !is_ordinary.is_match(word)
}

/// Returns the end of a text, redacted.
pub fn tail(text: &str, max_bytes: usize) -> String {
    let last = |text: &str, bytes: usize| {
        text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..].to_owned()
    };
    last(redact(&last(text, max_bytes + 4096)).trim_end(), max_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_redacted_and_the_text_around_them_is_kept() {
        assert_eq!(PATTERNS.len(), SECRETS.len());
        let key = format!("ghp_{}", "a1".repeat(18));
        let cases = [
            (format!("use {key} now"), "use [redacted] now"),
            (
                "SECRET_KEY_BASE=abcdef DB_PASS=hunter2".into(),
                "SECRET_KEY_BASE=[redacted] DB_PASS=[redacted]",
            ),
            ("DB_PASSWORD=hunter2 make".into(), "DB_PASSWORD=[redacted] make"),
            (r#"{"api_key": "two words"}"#.into(), r#"{"api_key": [redacted]}"#),
            ("psql postgres://me:p@ss@db/x".into(), "psql postgres://me:[redacted]@db/x"),
            (
                "curl -H 'Authorization: Bearer abc.def.ghi' x".into(),
                "curl -H 'Authorization: Bearer [redacted]' x",
            ),
            (
                "curl -u me:hunter2 x --token abcd1234".into(),
                "curl -u me:[redacted] x --token [redacted]",
            ),
            ("a\n-----BEGIN RSA PRIVATE KEY-----\nMIIE\ncut off".into(), "a\n[redacted]"),
        ];
        for (text, expected) in cases {
            assert_eq!(redact(&text), expected);
        }
        for harmless in [
            "fix the token: refresh fails",
            "cargo test auth::token::expires",
            "http://host:8080/a",
            "max_tokens=1000",
            "docker run -u 1000:1000",
        ] {
            assert_eq!(redact(harmless), harmless);
        }
        assert_eq!(head(&format!("é {key}"), 8), "é [reda…");
    }

    #[test]
    fn outgoing_text_loses_passwords_of_no_known_shape() {
        for text in [
            "Set the db password to Pa55w0rd-Qz7",
            r#"auth=("admin", "S3cr3t!Pass9")"#,
            "use 0a1b2c3d4e5f60718293a4b5c6d7e8f9",
        ] {
            assert_eq!(outgoing(text, 200).matches(MARK).count(), 1, "{text}");
        }
        let plain = "Rotate the token in oauth2.py for CK-1234, v1.2.3, us-east-1 and test_sha256";
        assert_eq!(outgoing(plain, 200), plain);
    }
}

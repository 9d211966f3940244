//! REFs: the ways in which people name a checkpoint.

use chrono::{DateTime, TimeZone, Utc};
use ckpt_api::Kind;

use super::time::{self, DayMeans};
use crate::error::{Error, Result};

const MAX_NAME_BYTES: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reference {
    /// As the user wrote it.
    pub text: String,
    pub base: Base,
    /// The ways back from the base, in order.
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// `~N`: this many checkpoints earlier.
    Back(u32),
    /// `^`: the newest earlier checkpoint whose files or HEAD differ.
    BeforeLastChange,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Base {
    Latest,
    Kind(Kind),
    /// The newest checkpoint made at or before this time.
    Time(DateTime<Utc>),
    /// A name, or the start of an id.
    Word(String),
}

/// Parses a REF. A time without a zone is in the zone of `now`.
pub fn parse<Z: TimeZone>(text: &str, now: &DateTime<Z>) -> Result<Reference> {
    let bad = |reason| Error::InvalidRef { text: text.into(), reason };
    let mut parts = text.trim().split('~');
    let (base, carets) = split_carets(parts.next().unwrap_or_default());
    let mut steps = vec![Step::BeforeLastChange; carets];
    for (number, carets) in parts.map(split_carets) {
        let earlier = match steps.pop_if(|step| matches!(step, Step::Back(_))) {
            Some(Step::Back(earlier)) => earlier,
            _ => 0,
        };
        let back = if number.is_empty() { Some(1) } else { number.parse().ok() };
        let sum = back.and_then(|back: u32| back.checked_add(earlier));
        steps.push(Step::Back(sum.ok_or_else(|| bad("`~` takes a number"))?));
        steps.extend(vec![Step::BeforeLastChange; carets]);
    }
    let base = if let Some(written) = base.strip_prefix('@') {
        let time = time::parse(written, now, DayMeans::End);
        Base::Time(time.ok_or_else(|| bad("that is not a time"))?)
    } else if base.is_empty() && carets == 0 {
        return Err(bad("it names nothing"));
    } else if base.is_empty() {
        // A name can consist of nothing but carets.
        Base::Word("^".repeat(carets))
    } else {
        reserved(base).unwrap_or_else(|| Base::Word(base.into()))
    };
    Ok(Reference { text: text.into(), base, steps })
}

/// The text before the carets at its end, and how many those are.
fn split_carets(text: &str) -> (&str, usize) {
    let start = text.trim_end_matches('^');
    (start, text.len() - start.len())
}

fn reserved(word: &str) -> Option<Base> {
    if word.eq_ignore_ascii_case("latest") {
        Some(Base::Latest)
    } else {
        Kind::parse(word).map(Base::Kind)
    }
}

/// The word in lower case, if it could be the start of an id.
pub fn id_prefix(word: &str) -> Option<String> {
    (word.len() >= 4 && word.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .then(|| word.to_lowercase())
}

/// Refuses a name that could not be used as a REF afterwards.
pub fn check_name(name: &str) -> Result<()> {
    let reason = if reserved(name).is_some() {
        "it already has a meaning as a REF"
    } else if name.contains(['@', '~']) {
        "`@` and `~` have a meaning in a REF"
    } else if name.is_empty() || name.trim() != name {
        "it is empty, or starts or ends with a space"
    } else if name.len() > MAX_NAME_BYTES {
        "it is longer than 200 bytes"
    } else {
        return Ok(());
    };
    Err(Error::InvalidName { name: name.into(), reason })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Reference> {
        parse(text, &DateTime::parse_from_rfc3339("2026-12-25T12:00:00+02:00").unwrap())
    }

    #[test]
    fn reads_every_form() {
        let at = |time: &str| Base::Time(time.parse().unwrap());
        let cases = [
            ("Latest~2~", Base::Latest, 3),
            ("tests-passing~1", Base::Kind(Kind::TestsPassing), 1),
            ("9f3a", Base::Word("9f3a".into()), 0),
            ("@10m", at("2026-12-25T09:50:00Z"), 0),
            ("@11:30", at("2026-12-25T09:30:00Z"), 0),
            ("@14:30", at("2026-12-24T12:30:00Z"), 0),
            ("@2026-12-01 08:00", at("2026-12-01T06:00:00Z"), 0),
            ("@2026-12-01T08:00:00Z~4", at("2026-12-01T08:00:00Z"), 4),
        ];
        for (text, base, back) in cases {
            let steps = Vec::from_iter((back > 0).then_some(Step::Back(back)));
            assert_eq!(read(text).unwrap(), Reference { text: text.into(), base, steps });
        }
        let steps = [Step::BeforeLastChange, Step::Back(2), Step::BeforeLastChange];
        assert_eq!(read("latest^~2^").unwrap().steps, steps);
        assert!(check_name("^").is_ok() && read("^").is_ok());
    }

    #[test]
    fn refuses_what_it_cannot_read() {
        for text in
            ["", "~1", "a~x", "a~-1", "a~4294967295~1", "@", "@soon", "@25:00", "@999999999years"]
        {
            assert!(matches!(read(text), Err(Error::InvalidRef { .. })), "{text}");
        }
        for name in ["latest", "AUTO", "a@b", "a~1", "", " a"] {
            assert!(check_name(name).is_err(), "{name}");
        }
    }
}

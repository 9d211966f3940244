//! The user's answer to "File these tickets?".

use std::collections::BTreeSet;

use ckpt_api::{Code, Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selection {
    /// Every gap that was offered.
    All,
    /// The gaps with these numbers. An empty set is the answer "no".
    Numbers(BTreeSet<u32>),
}

impl Selection {
    /// Reads `yes`, `1,3,5` or `no`. An empty answer is no.
    pub fn parse(answer: &str) -> Result<Self> {
        let lower = answer.trim().to_lowercase();
        let list = match lower.as_str() {
            "y" | "yes" | "all" => return Ok(Self::All),
            "n" | "no" | "none" => "",
            list => list.trim_start_matches("cherry-pick").trim_start_matches(':'),
        };
        let range = |word: &str| {
            let (first, last) = word.split_once('-').unwrap_or((word, word));
            let first: u16 = first.parse().ok()?;
            let last: u16 = last.parse().ok()?;
            (first <= last).then_some(u32::from(first)..=last.into())
        };
        let ranges: Option<Vec<_>> =
            list.split([',', ' ']).filter(|word| !word.is_empty()).map(range).collect();
        let Some(ranges) = ranges else {
            let message = format!("`{}` is not a choice of gaps; nothing was filed", answer.trim());
            let hint = "Say yes or all, numbers such as 1,3,5, or no.";
            return Err(Error::new(Code::BadRequest, message, hint));
        };
        Ok(Self::Numbers(ranges.into_iter().flatten().collect()))
    }

    /// The chosen numbers, in a table of `rows` gaps.
    pub fn resolve(&self, rows: usize, offered: &[u32]) -> Result<Vec<u32>> {
        let Self::Numbers(numbers) = self else { return Ok(offered.to_vec()) };
        if let Some(unknown) = numbers.iter().find(|&&number| number == 0 || number as usize > rows)
        {
            let message = format!("the table has no gap {unknown}; nothing was filed");
            let hint = "Give numbers from the table that `ckptctl gaps` shows.";
            return Err(Error::new(Code::BadRequest, message, hint));
        }
        Ok(numbers.iter().copied().collect())
    }
}

//! Gaps that are stated in words: in comments, commit messages, the note or the journal.

use ckpt_api::regex;
use ckpt_api::text::short_commit;
use regex_lite::Regex;

use crate::gaps::evidence::{Evidence, PROMPT, WorkCommit, comment};
use crate::gaps::finding::{Finding, Location, MAX_QUOTE, NextStep, quoted};
use crate::gaps::paths::Role;

/// How much of a sentence goes into a title.
const MAX_IN_TITLE: usize = 80;

pub fn hot_fixes(evidence: &Evidence) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (n, fix) in evidence.commits.iter().enumerate() {
        let Some(merge) = merge_fixed_by(fix, &evidence.commits[..n]) else { continue };
        let (fix_id, merge_id) = (short_commit(&fix.id), short_commit(&merge.id));
        let subject = quoted(subject(fix), MAX_QUOTE);
        findings.push(Finding {
            at: Location::Commit(fix.id.clone()),
            quote: format!("{subject} (after the merge {merge_id})"),
            symptom: "A merge of this session needed a fix".into(),
            title: format!("Find what let the merge break: {}", quoted(&subject, MAX_IN_TITLE)),
            next: NextStep::Question(format!(
                "Which test or check would have caught this before the merge {merge_id}, and does the fix {fix_id} have one?"
            )),
            keywords: vec![fix_id.into()],
            identity: subject,
        });
    }
    findings
}

fn subject(commit: &WorkCommit) -> &str {
    commit.message.lines().next().unwrap_or_default()
}

/// If `fix` is a fix, the newest of the `earlier` merges that it seems to be for.
fn merge_fixed_by<'a>(fix: &WorkCommit, earlier: &'a [WorkCommit]) -> Option<&'a WorkCommit> {
    // "Fix", "fixup" or "hotfix", perhaps after a ticket's id.
    let fix_subject = regex!(r"(?i)^(?:\[?[a-z]+-\d+\]?:? )?(?:hot-?)?fix(?:e[sd]|up)?\b");
    if !fix.is_own || fix.is_merge || !fix_subject.is_match(&fix.message) {
        return None;
    }
    // A squashed pull request has one parent, and its number ends its subject.
    let merge_subject = regex!(r"^Merge |\(#\d+\)$");
    let mentions_merge = regex!(r"(?i)merg|^hot-?fix").is_match(&fix.message);
    let found = earlier.iter().rev().enumerate().find(|&(commits_between, commit)| {
        let is_merge = commit.is_merge || merge_subject.is_match(subject(commit));
        let follows_at_once = commits_between == 0 && fix.message.starts_with("fix(");
        let shares_a_file = || fix.paths.iter().any(|path| commit.paths.contains(path));
        is_merge && (mentions_merge || follows_at_once || shares_a_file())
    });
    found.map(|(_, merge)| merge)
}

pub fn deferred_validations(evidence: &Evidence) -> Vec<Finding> {
    let phrases = regex!(concat!(
        // "Manual test pending", "validation is deferred until after".
        r"(?i)\b(?:(?:smoke|manual|e2e|end-to-end|load)[ -](?:test|check)(?:s|ing)?|validation|verification|QA)\s+(?:is\s+|are\s+)?(?:still\s+)?(?:pending(?:\s+(?:after|until|on|once)\b|[\s.,;:)]*$|[,;:(])|(?:deferred|postponed)\s+until\s+(?:after|we|the\s+(?:deploy|release|next)))",
        r"|\bsmoke[ -]test(?:s|ing)?\s+(?:is\s+|are\s+)?(?:still\s+)?(?:pending|deferred|postponed)",
        r"|\bblocked\s+on\s+(?:an?\s+|the\s+)?(?:operator|manual|approval|sign-?off)",
        // "Not yet tested on", "haven't verified this in prod".
        r"|\b(?:not\s+yet\s+(?:been\s+)?(?:tested|verified|validated)\s+(?:in|on|against)\b|(?:not|n't)\s+(?:been\s+)?(?:tested|verified)\s+(?:(?:this|it)\s+)?(?:yet|in\s+(?:prod|staging)))",
        // "Verify it after the next deploy".
        r"|\b(?:verify|validate|smoke[ -]test|re-?test)\s+(?:\S+\s+){0,4}?(?:after|once)\s+(?:\S+\s+){0,3}?(?:deploy|releas|merg|appl(?:y|ies|ied)\b|roll(?:s|ed)?\s?out|ship)",
        r"|\b(?:still\s+)?needs\s+(?:a\s+)?(?:manual|smoke)[ -](?:test|verif|check)",
        r"|\b(?:TODO|FIXME)\b\S*\s+(?:verify|smoke[ -]test|test\s+(?:\S+\s+){0,3}?(?:on|in|against)\s+(?:staging|prod))",
    ));
    let findings =
        sentences(evidence, &["test", "verif", "validat", "blocked", "check", "qa"], phrases);
    let finding = |(at, quote): (Location, String)| Finding {
        symptom: "A check was put off".into(),
        title: format!("Run the deferred check: {}", quoted(&quote, MAX_IN_TITLE)),
        next: NextStep::Action(
            "Run the check once nothing blocks it, and record the result here.".into(),
        ),
        keywords: Vec::new(),
        identity: quote.to_lowercase(),
        at,
        quote,
    };
    findings.into_iter().map(finding).collect()
}

pub fn papered_over_bugs(evidence: &Evidence) -> Vec<Finding> {
    // "Not introduced by this change", "a pre-existing bug", "papers over the race".
    let phrases = regex!(concat!(
        r"(?i)\bnot\s+(?:introduced|caused)\s+(?:here|(?:by|in)\s+(?:this|my|our)\s+(?:change|commit|pr\b|patch|branch|work|session))",
        r"|\bpre-?existing\s+(?:(?:test|type|lint)\s+)?(?:bug|issue|problem|failure|breakage|flak|race|leak|defect)",
        r"|\b(?:bug|issue|problem|failure)s?\s+(?:is|was|are|were)\s+pre-?existing",
        r"|^pre-?existing\s*(?:[,:;(—-]|$)",
        r"|\bpaper(?:s|ed|ing)\s+over\s+(?:\S+\s+){0,3}?(?:bug|race|crash|failure)",
    ));
    let says_fixed =
        regex!(r"(?i)^(?:also\s+)?(?:fix(?:e[sd])?|resolve[sd]?)\s+(?:\S+\s+){0,2}?pre-?existing");
    let mut findings = Vec::new();
    for (at, quote) in sentences(evidence, &["existing", "introduced", "caused", "paper"], phrases)
    {
        // A prompt that mentions such a bug usually asks for the fix, and a fixed bug is no gap.
        if matches!(&at, Location::Statement(source) if source == PROMPT)
            || says_fixed.is_match(&quote)
        {
            continue;
        }
        let (title, identity) = if let Location::Line(path, _) = &at {
            (format!("Fix the pre-existing bug noted in {path}"), format!("{path} {quote}"))
        } else {
            let start = quoted(&quote, MAX_IN_TITLE);
            (format!("Fix the pre-existing bug: {start}"), quote.to_lowercase())
        };
        let symptom = "A known bug was left in place".into();
        let next = NextStep::Question(
            "What is the cause of this bug, and what would fix it instead of working around it?"
                .into(),
        );
        findings.push(Finding { at, quote, symptom, title, next, keywords: Vec::new(), identity });
    }
    findings
}

/// The added comments and the stated sentences that match `phrases`. Every match has one of
/// `words`, which are checked first because that is quicker.
fn sentences(evidence: &Evidence, words: &[&str], phrases: &Regex) -> Vec<(Location, String)> {
    let may_match = |text: &str| {
        let lower = text.to_lowercase();
        words.iter().any(|word| lower.contains(word))
    };
    let mut found = Vec::new();
    for edit in evidence.edits_of(&[Role::Product, Role::Test, Role::Example]) {
        let lines = edit.added_lines().filter(|(_, line)| may_match(line));
        let comments = lines.filter_map(|(n, line)| Some((n, comment(line)?)));
        let mut matches: Vec<_> = comments.filter(|(_, text)| phrases.is_match(text)).collect();
        // One comment of several lines is one gap.
        matches.dedup_by(|(later, _), (earlier, _)| *later - *earlier <= 2);
        found.extend(matches.into_iter().map(|(n, text)| (edit.at(n), quoted(text, MAX_QUOTE))));
    }
    for (at, text) in evidence.statements().into_iter().filter(|(_, text)| may_match(text)) {
        let sentences = text.lines().flat_map(|line| line.split(". "));
        let sentences = sentences.map(|text| text.trim_matches([' ', '-', '*', '.', '\t']));
        for sentence in sentences.filter(|text| phrases.is_match(text)) {
            let quote = quoted(sentence, MAX_QUOTE);
            // A commit or a note often repeats a comment.
            let lower = quote.to_lowercase();
            let mut earlier = found.iter().map(|(_, quote)| quote.to_lowercase());
            if !earlier.any(|earlier| earlier.contains(&lower) || lower.contains(&earlier)) {
                found.push((at.clone(), quote));
            }
        }
    }
    found
}

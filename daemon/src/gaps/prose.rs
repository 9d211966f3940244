//! What comments, commit messages, the note and the journal admit to.

use ckpt_api::regex;
use regex_lite::Regex;

use super::evidence::{OwnCommit, comment};
use super::paths::Role;
use super::{Evidence, Finding, MAX_QUOTE, Next, Where, quoted};

/// How much of a sentence goes into a title.
const GIST: usize = 80;

pub fn hot_fixes(evidence: &Evidence) -> Vec<Finding> {
    let subject = |commit: &OwnCommit| commit.message.lines().next().unwrap_or_default().to_owned();
    let is_merge = |commit: &OwnCommit| {
        commit.is_merge || regex!(r"^Merge |\(#\d+\)$").is_match(&subject(commit))
    };
    let fixes = evidence.commits.iter().enumerate().filter(|(_, commit)| {
        commit.is_own
            && !commit.is_merge
            && regex!(r"(?i)^(?:\[?[a-z]+-\d+\]?:? )?(?:hot-?)?fix(?:e[sd]|up)?\b")
                .is_match(&commit.message)
    });
    let findings = fixes.filter_map(|(n, fix)| {
        let says_so = regex!(r"(?i)merg|^hot-?fix").is_match(&fix.message);
        let mut merges = evidence.commits[..n].iter().rev().enumerate().filter(|(_, commit)| is_merge(commit));
        let (_, merge) = merges.find(|(between, merge)| {
            let follows_at_once = *between == 0 && regex!(r"^fix\(").is_match(&fix.message);
            says_so || follows_at_once || fix.paths.iter().any(|path| merge.paths.contains(path))
        })?;
        let (short, subject) = (format!("{:.7}", fix.id), quoted(&subject(fix), MAX_QUOTE));
        Some(Finding {
            at: Where::Commit(fix.id.clone()),
            quote: format!("{subject} (after the merge {:.7})", merge.id),
            symptom: "A merge of this session needed a fix".into(),
            title: format!("Find what let the merge break: {}", quoted(&subject, GIST)),
            next: Next::Question(format!("Which test or check would have caught this before the merge {:.7}, and does the fix {short} have one?", merge.id)),
            keywords: vec![short],
            identity: subject,
        })
    });
    findings.collect()
}

pub fn deferred_validations(evidence: &Evidence) -> Vec<Finding> {
    let phrases = regex!(concat!(
        r"(?i)\b(?:(?:smoke|manual|e2e|end-to-end|load)[ -](?:test|check)(?:s|ing)?|validation|verification|QA)\s+(?:is\s+|are\s+)?(?:still\s+)?(?:pending(?:\s+(?:after|until|on|once)\b|[\s.,;:)]*$|[,;:(])|(?:deferred|postponed)\s+until\s+(?:after|we|the\s+(?:deploy|release|next)))",
        r"|\bsmoke[ -]test(?:s|ing)?\s+(?:is\s+|are\s+)?(?:still\s+)?(?:pending|deferred|postponed)",
        r"|\bblocked\s+on\s+(?:an?\s+|the\s+)?(?:operator|manual|approval|sign-?off)",
        r"|\b(?:not\s+yet\s+(?:been\s+)?(?:tested|verified|validated)\s+(?:in|on|against)\b|(?:not|n't)\s+(?:been\s+)?(?:tested|verified)\s+(?:(?:this|it)\s+)?(?:yet|in\s+(?:prod|staging)))",
        r"|\b(?:verify|validate|smoke[ -]test|re-?test)\s+(?:\S+\s+){0,4}?(?:after|once)\s+(?:\S+\s+){0,3}?(?:deploy|releas|merg|appl(?:y|ies|ied)\b|roll(?:s|ed)?\s?out|ship)",
        r"|\b(?:still\s+)?needs\s+(?:a\s+)?(?:manual|smoke)[ -](?:test|verif|check)",
        r"|\b(?:TODO|FIXME)\b\S*\s+(?:verify|smoke[ -]test|test\s+(?:\S+\s+){0,3}?(?:on|in|against)\s+(?:staging|prod))",
    ));
    let findings =
        sentences(evidence, &["test", "verif", "validat", "blocked", "check", "qa"], phrases);
    let finding = |(at, quote): (Where, String)| Finding {
        symptom: "A check was put off".into(),
        title: format!("Run the deferred check: {}", quoted(&quote, GIST)),
        next: Next::Action(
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
    let phrases = regex!(concat!(
        r"(?i)\bnot\s+(?:introduced|caused)\s+(?:here|(?:by|in)\s+(?:this|my|our)\s+(?:change|commit|pr\b|patch|branch|work|session))",
        r"|\bpre-?existing\s+(?:(?:test|type|lint)\s+)?(?:bug|issue|problem|failure|breakage|flak|race|leak|defect)",
        r"|\b(?:bug|issue|problem|failure)s?\s+(?:is|was|are|were)\s+pre-?existing",
        r"|^pre-?existing\s*(?:[,:;(—-]|$)",
        r"|\bpaper(?:s|ed|ing)\s+over\s+(?:\S+\s+){0,3}?(?:bug|race|crash|failure)",
    ));
    let findings = sentences(evidence, &["existing", "introduced", "caused", "paper"], phrases);
    // To have fixed such a bug is the opposite of a gap.
    let is_fixed = |quote: &str| {
        regex!(r"(?i)^(?:also\s+)?(?:fix(?:e[sd])?|resolve[sd]?)\s+(?:\S+\s+){0,2}?pre-?existing")
            .is_match(quote)
    };
    let finding = |(at, quote): (Where, String)| Finding {
        symptom: "A known bug was left in place".into(),
        title: match &at {
            Where::Line(path, _) => format!("Fix the pre-existing bug noted in {path}"),
            _ => format!("Fix the pre-existing bug: {}", quoted(&quote, GIST)),
        },
        next: Next::Question(
            "What is the cause of this bug, and what would fix it instead of working around it?"
                .into(),
        ),
        keywords: Vec::new(),
        identity: match &at {
            Where::Line(path, _) => format!("{path} {quote}"),
            _ => quote.to_lowercase(),
        },
        at,
        quote,
    };
    // A prompt that speaks of one usually asks for the fix.
    let is_request = |at: &Where| matches!(at, Where::Said(source) if source == "a prompt");
    findings
        .into_iter()
        .filter(|(at, quote)| !is_fixed(quote) && !is_request(at))
        .map(finding)
        .collect()
}

/// The added comments and the sentences that match. Each has one of `words`, which are quicker to look for.
fn sentences(evidence: &Evidence, words: &[&str], phrases: &Regex) -> Vec<(Where, String)> {
    let may_match = |text: &str| {
        let lower = text.to_lowercase();
        words.iter().any(|word| lower.contains(word))
    };
    let mut found = Vec::new();
    for edit in evidence.edits_of(&[Role::Product, Role::Test, Role::Example]) {
        let comments = edit
            .added_lines()
            .filter(|(_, line)| may_match(line))
            .filter_map(|(n, line)| Some((n, comment(line)?)));
        let mut matches: Vec<_> = comments.filter(|(_, text)| phrases.is_match(text)).collect();
        // One comment of several lines is one gap.
        matches.dedup_by(|later, earlier| later.0 - earlier.0 <= 2);
        found.extend(matches.into_iter().map(|(n, text)| (edit.at(n), quoted(text, MAX_QUOTE))));
    }
    for (at, text) in evidence.statements().into_iter().filter(|(_, text)| may_match(text)) {
        let sentences = text
            .lines()
            .flat_map(|line| line.split(". "))
            .map(|text| text.trim_matches([' ', '-', '*', '.', '\t']));
        for quote in
            sentences.filter(|text| phrases.is_match(text)).map(|text| quoted(text, MAX_QUOTE))
        {
            // A commit or a note often repeats a comment.
            let (lower, mut earlier) =
                (quote.to_lowercase(), found.iter().map(|(_, quote)| quote.to_lowercase()));
            if !earlier.any(|earlier| earlier.contains(&lower) || lower.contains(&earlier)) {
                found.push((at.clone(), quote));
            }
        }
    }
    found
}

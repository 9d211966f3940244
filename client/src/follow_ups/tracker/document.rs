//! The body of a ticket or a comment. Its text is always rendered literally, never as markup.

use ckpt_api::regex;
use ckpt_api::text::one_line;
use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub enum Block {
    Heading(&'static str),
    /// A bold label and its value.
    Fact(&'static str, String),
    Text(String),
    List(Vec<String>),
    Code(String),
}

#[derive(Clone, Debug, Default)]
pub struct Document(pub Vec<Block>);

impl Document {
    pub fn marked(mut self, marker: &str) -> Self {
        self.0.push(Block::Text(marker.into()));
        self
    }

    /// Plain text for the terminal. The caller must escape it.
    pub fn plain(&self) -> String {
        let block = |block: &Block| match block {
            Block::Heading(text) => format!("{text}:"),
            Block::Fact(label, text) => format!("{label}: {text}"),
            Block::Text(text) | Block::Code(text) => text.clone(),
            Block::List(items) => bullets(items, one_line),
        };
        self.0.iter().map(block).collect::<Vec<_>>().join("\n")
    }

    pub fn markdown(&self) -> String {
        let block = |block: &Block| match block {
            Block::Heading(text) => format!("## {text}"),
            Block::Fact(label, text) => format!("**{label}:** {}", literal_markdown(text)),
            Block::Text(text) => text.lines().map(literal_markdown).collect::<Vec<_>>().join("\n"),
            Block::List(items) => bullets(items, literal_markdown),
            Block::Code(text) => format!("{0}\n{text}\n{0}", fence(text, 3)),
        };
        self.0.iter().map(block).collect::<Vec<_>>().join("\n\n")
    }

    /// In the Atlassian Document Format, which allows no empty text or list.
    pub fn adf(&self) -> Value {
        let words =
            |text: &str| json!({"type": "text", "text": if text.is_empty() { " " } else { text }});
        let paragraph = |text: &str| json!({"type": "paragraph", "content": [words(text)]});
        let blocks = self.0.iter().flat_map(|block| match block {
            Block::Heading(text) => vec![json!({"type": "heading", "attrs": {"level": 2}, "content": [words(text)]})],
            Block::Fact(label, text) => {
                let label = json!({"type": "text", "text": format!("{label}: "), "marks": [{"type": "strong"}]});
                vec![json!({"type": "paragraph", "content": [label, words(&one_line(text))]})]
            }
            Block::Text(text) => text.lines().filter(|line| !line.trim().is_empty()).map(paragraph).collect(),
            Block::List(items) if items.is_empty() => Vec::new(),
            Block::List(items) => {
                let items = items.iter().map(|item| json!({"type": "listItem", "content": [paragraph(&one_line(item))]}));
                vec![json!({"type": "bulletList", "content": items.collect::<Vec<_>>()})]
            }
            Block::Code(text) => vec![json!({"type": "codeBlock", "content": [words(text)]})],
        });
        json!({"type": "doc", "version": 1, "content": blocks.collect::<Vec<_>>()})
    }
}

/// The plain text of a document in the Atlassian Document Format.
pub fn adf_text(node: &Value) -> String {
    let inner: Vec<String> =
        node["content"].as_array().into_iter().flatten().map(adf_text).collect();
    let is_inline = matches!(node["type"].as_str(), Some("paragraph" | "heading" | "codeBlock"));
    let own = node.as_str().or(node["text"].as_str());
    own.map_or_else(|| inner.join(if is_inline { "" } else { "\n" }), String::from)
}

fn bullets(items: &[String], text: impl Fn(&str) -> String) -> String {
    items.iter().map(|item| format!("- {}", text(item))).collect::<Vec<_>>().join("\n")
}

/// A run of at least `least` backticks that is longer than any run in the text.
fn fence(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

/// Converts text to one line of Markdown that has no formatting and mentions nobody. A backslash
/// does not stop a mention or a link, so any word that could be markup goes into a code span.
fn literal_markdown(text: &str) -> String {
    let markup = regex!(r"[@`*_\[\]<>|~\\&#$]|://|^www\.|^:\w");
    let words = text.split_whitespace().enumerate().map(|(n, word)| {
        let starts_a_block = n == 0 && regex!(r"^(?:[-+=]+|\d+[.)])$").is_match(word);
        let padding = if word.contains('`') { " " } else { "" };
        match markup.is_match(word) || starts_a_block {
            true => format!("{0}{padding}{word}{padding}{0}", fence(word, 1)),
            false => word.into(),
        }
    });
    words.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_and_mentions_stay_text() {
        let document = Document(vec![
            Block::Text("- ask @ann about <b>x</b>\n# and `y`".into()),
            Block::Code("```\nend".into()),
        ]);
        assert_eq!(
            document.markdown(),
            "`-` ask `@ann` about `<b>x</b>`\n`#` and `` `y` ``\n\n````\n```\nend\n````"
        );
        assert_eq!(adf_text(&document.adf()), document.plain());
    }
}

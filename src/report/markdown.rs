//! The root cause when extraction fails: the first real paragraph of the worker's Markdown.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::domain::text;

/// Bold text keeps its `**` here, so that it looks the same whether or not the parser took it as bold.
fn is_title(line: &str) -> bool {
    let inner =
        line.trim().trim_end_matches([':', '：', ' ']).strip_prefix("**").and_then(|rest| rest.strip_suffix("**"));
    inner.is_some_and(|inner| !inner.trim_matches('*').contains("**"))
}

/// Each block's text, and whether it is prose.
fn blocks(markdown: &str) -> Vec<(bool, String)> {
    let mut blocks = vec![(true, String::new())];
    for (event, range) in Parser::new_ext(markdown, Options::ENABLE_TABLES).into_offset_iter() {
        let piece = match &event {
            Event::Text(text) | Event::Code(text) | Event::InlineHtml(text) => text,
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) => "**",
            Event::SoftBreak | Event::HardBreak => "\n",
            Event::End(TagEnd::TableCell) => " ",
            Event::Start(Tag::Heading { .. }) => {
                // A sentence with a rule right under it parses as a heading.
                let source = markdown[range].trim_end().trim_end_matches(['-', '=']).trim_end();
                blocks.push((
                    !source.starts_with('#') && (source.ends_with(['.', '。']) || source.contains('\n')),
                    String::new(),
                ));
                continue;
            }
            Event::Start(tag @ (Tag::Paragraph | Tag::Item | Tag::CodeBlock(_) | Tag::Table(_))) => {
                blocks.push((matches!(tag, Tag::Paragraph | Tag::Item), String::new()));
                continue;
            }
            _ => continue,
        };
        if let Some((_, text)) = blocks.last_mut() {
            text.push_str(piece);
        }
    }
    blocks
}

pub fn first_paragraph(markdown: &str) -> String {
    let blocks = blocks(markdown);
    let one_line =
        |text: &str| Some(text::line(&text::line(text, 1500).replace("**", ""), 1500)).filter(|line| !line.is_empty());
    let prose = blocks.iter().filter(|(is_prose, _)| *is_prose).find_map(|(_, text)| {
        one_line(
            &text
                .lines()
                .skip_while(|line| is_title(line))
                .take_while(|line| !is_title(line))
                .collect::<Vec<_>>()
                .join(" "),
        )
    });
    // With nothing but titles, the longest is likeliest to be a sentence.
    prose.or_else(|| blocks.iter().filter_map(|(_, text)| one_line(text)).max_by_key(String::len)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn titles_are_skipped_and_no_markup_is_left() {
        for (markdown, expected) in [
            ("# Report\n---\n**Symptom:**\nThe **pool** on `db-1`\nis full.\n\nMore.", "The pool on db-1 is full."),
            ("**现象**\n**根因：**连接池耗尽。", "根因：连接池耗尽。"),
            ("**Symptom: **\r\n\r\n***\r\nDisk full.\r\n**Next**\r\nClean up.", "Disk full."),
            ("## Cause\n**Cause**:\nA leak in **worker.\n---\nRest", "A leak in worker."),
            ("```\ncode\n```\n- **db** is **down**\n- second", "db is down"),
            ("# Cause\n**The disk is full.**", "The disk is full."),
        ] {
            assert_eq!(first_paragraph(markdown), expected);
        }
    }

    proptest! {
        #[test]
        fn the_result_is_one_clean_line(markdown in r"([*#>`|\n -]|\*\*|word|现象|[.:=]){0,60}") {
            let line = first_paragraph(&markdown);
            prop_assert!(!line.contains('\n') && !line.contains("**"));
        }
    }
}

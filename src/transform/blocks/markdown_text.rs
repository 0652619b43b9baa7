//! Recognizes Markdown in the arguments of `replace_text`, since that is how the reading tools show a post.

use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd};

/// The characters that the reading tools escape with a backslash in any word.
const ESCAPED_CHARACTERS: [char; 8] = ['*', '_', '[', ']', '`', '~', '<', '#'];

/// Returns the text of `markdown`, and its other events. `markdown` may be a row of a table, or a definition.
pub fn split_markdown(markdown: &str) -> (String, Vec<Event<'_>>) {
    let (markdown, is_row) = (markdown.strip_prefix(": ").unwrap_or(markdown), markdown.starts_with("| "));
    let (mut text, mut markup, mut is_in_image) = (String::new(), Vec::new(), false);
    for (event, range) in Parser::new_ext(markdown, Options::ENABLE_STRIKETHROUGH).into_offset_iter() {
        match event {
            Event::Start(Tag::Image { .. }) | Event::End(TagEnd::Image) => {
                is_in_image = !is_in_image;
                text.push(' ');
                markup.push(event);
            }
            // The alt text is an attribute.
            _ if is_in_image => markup.push(event),
            Event::Text(part) if is_row => {
                // The parser starts a new text at an escaped character.
                let (literal, cells) =
                    part.split_at(usize::from(part.starts_with('|') && markdown[..range.start].ends_with('\\')));
                text.extend([literal, &cells.replace('|', " ")]);
                markup.extend(cells.matches('|').map(|_| Event::End(TagEnd::TableCell)));
            }
            Event::Text(part) => text += &part,
            Event::Code(part) => {
                text += &part;
                markup.push(Event::Code("".into()));
            }
            Event::SoftBreak | Event::HardBreak | Event::End(TagEnd::Paragraph | TagEnd::Item | TagEnd::Heading(_)) => {
                text.push(' ')
            }
            Event::Start(Tag::Paragraph) => {}
            other => markup.push(other),
        }
    }
    (text.trim().into(), markup)
}

/// Counts emphasis, links, images, code spans and headings.
pub fn count_formatting(markdown: &str) -> usize {
    let is_formatting = |event: &Event| match event {
        Event::Start(Tag::Link { link_type, .. }) => *link_type == LinkType::Inline,
        Event::Start(tag) => {
            matches!(tag, Tag::Emphasis | Tag::Strong | Tag::Strikethrough | Tag::Image { .. } | Tag::Heading { .. })
        }
        event => matches!(event, Event::Code(_)),
    };
    Parser::new_ext(markdown, Options::ENABLE_STRIKETHROUGH).filter(is_formatting).count()
}

pub fn remove_escapes(markdown: &str) -> String {
    let is_escape =
        |index: usize| markdown[index..].strip_prefix('\\').is_some_and(|rest| rest.starts_with(ESCAPED_CHARACTERS));
    markdown.char_indices().filter(|(index, _)| !is_escape(*index)).map(|(_, character)| character).collect()
}

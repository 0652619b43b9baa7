//! Converts Markdown to the blocks that the editor itself would save.

use pulldown_cmark::{Alignment, Event, LinkType, Tag};
use serde_json::{Value, json};

use super::{
    error::BlockError,
    inline::{Node, collect_text, escape_code, format_image, parse_markdown, render_inline},
    markup::has_unfinished_markup,
    parser::iter_delimiters,
    serialize::{BLOCK_SEPARATOR, escape_attribute, escape_text, format_block},
};

type Markup = Result<String, BlockError>;

pub fn convert_markdown(markdown: &str) -> Markup {
    join_blocks(&parse_markdown(markdown)?, render_block)
}

/// Converts links to the items of a navigation menu.
pub fn convert_menu_items(markdown: &str) -> Markup {
    join_blocks(&parse_markdown(markdown)?, render_menu_item)
}

fn join_blocks(nodes: &[Node], render: fn(&Node) -> Markup) -> Markup {
    let mut blocks = nodes.iter().map(render).collect::<Result<Vec<_>, _>>()?;
    blocks.retain(|block| !block.is_empty());
    Ok(blocks.join(BLOCK_SEPARATOR))
}

fn render_block(Node { event, children }: &Node) -> Markup {
    let (name, attributes, html) = match event {
        Event::Start(Tag::Heading { level, .. }) => {
            let html = format!(r#"<{level} class="wp-block-heading">{}</{level}>"#, render_inline(children)?);
            ("heading", json!({ "level": Some(*level as u8).filter(|level| *level != 2) }), html)
        }
        Event::Start(Tag::BlockQuote(_)) => {
            let inner = join_blocks(children, render_block)?;
            ("quote", Value::Null, format!(r#"<blockquote class="wp-block-quote">{inner}</blockquote>"#))
        }
        Event::Start(Tag::CodeBlock(_)) => {
            let code = escape_isolated_urls(&escape_code(collect_text(children).trim_end_matches('\n')));
            ("code", Value::Null, format!(r#"<pre class="wp-block-code"><code>{code}</code></pre>"#))
        }
        Event::Start(Tag::HtmlBlock) => return render_html(collect_text(children).trim_ascii()),
        Event::Start(Tag::List(start)) => return render_interrupted_list(*start, children),
        // The default of `hasFixedLayout` changed in WordPress 6.6. This form is valid before and after.
        Event::Start(Tag::Table(alignments)) => {
            ("table", json!({ "hasFixedLayout": false }), render_table(alignments, children)?)
        }
        Event::Rule => {
            ("separator", Value::Null, r#"<hr class="wp-block-separator has-alpha-channel-opacity"/>"#.into())
        }
        _ => match render_image(children).or_else(|| render_embed(children)) {
            Some(block) => return Ok(block),
            None => ("paragraph", Value::Null, format!("<p>{}</p>", render_inline(children)?)),
        },
    };
    Ok(format_block(name, attributes, &html))
}

/// WordPress would embed a URL that is alone on its line, even in code.
fn escape_isolated_urls(code: &str) -> String {
    let escape_line =
        |line: &str| if is_bare_url(line.trim()) { line.replacen("//", "&#47;&#47;", 1) } else { line.into() };
    code.split_inclusive('\n').map(escape_line).collect()
}

fn is_bare_url(text: &str) -> bool {
    (text.starts_with("https://") || text.starts_with("http://")) && !text.contains([' ', '\t', '<', '>', '"'])
}

fn render_html(html: &str) -> Markup {
    if iter_delimiters(html).next().is_some() {
        return Err(BlockError::UnsupportedMarkdown("it has <!-- wp:… --> comments; pass block markup as HTML"));
    }
    if has_unfinished_markup(html) {
        return Err(BlockError::UnbalancedFragment);
    }
    Ok(format_block(if html == "<!--more-->" { "more" } else { "html" }, Value::Null, html))
}

/// Converts a paragraph that has only an image, which may be a link. Its title becomes the caption.
fn render_image(nodes: &[Node]) -> Option<String> {
    let (link, nodes) = match nodes {
        [Node { event: Event::Start(Tag::Link { dest_url, .. }), children }] => (Some(dest_url), &children[..]),
        _ => (None, nodes),
    };
    let [Node { event: Event::Start(Tag::Image { dest_url, title, .. }), children }] = nodes else { return None };
    let mut html = format_image(dest_url, children) + "/>";
    if let Some(link) = link {
        html = format!(r#"<a href="{}">{html}</a>"#, escape_attribute(link));
    }
    if !title.is_empty() {
        html += &format!(r#"<figcaption class="wp-element-caption">{}</figcaption>"#, escape_text(title));
    }
    let attributes = json!({ "linkDestination": link.map(|_| "custom") });
    Some(format_block("image", attributes, &format!(r#"<figure class="wp-block-image">{html}</figure>"#)))
}

/// Converts a paragraph that has only a URL, as the editor does when one is pasted.
fn render_embed(nodes: &[Node]) -> Option<String> {
    let is_text = |node: &Node| {
        matches!(node.event, Event::Text(_) | Event::Start(Tag::Link { link_type: LinkType::Autolink, .. }))
    };
    let url = nodes.iter().all(is_text).then(|| collect_text(nodes)).filter(|text| is_bare_url(text))?;
    let wrapper = format!("<div class=\"wp-block-embed__wrapper\">\n{}\n</div>", escape_text(&url));
    Some(format_block("embed", json!({ "url": url }), &format!(r#"<figure class="wp-block-embed">{wrapper}</figure>"#)))
}

/// The editor's list items hold only text and lists. Any other block ends the list, whose numbering resumes after it.
fn render_interrupted_list(mut start: Option<u64>, items: &[Node]) -> Markup {
    let mut blocks = Vec::new();
    for items in items.split_inclusive(|item| !split_list_item(item)[2].is_empty()) {
        blocks.push(render_list(start, items)?);
        start = start.map(|start| start + items.len() as u64);
        for nodes in split_list_item(&items[items.len() - 1])[2].chunk_by(|a, b| a.is_inline() && b.is_inline()) {
            blocks.push(match nodes[0].is_inline() {
                true => format_block("paragraph", Value::Null, &format!("<p>{}</p>", render_inline(nodes)?)),
                false => render_block(&nodes[0])?,
            });
        }
    }
    Ok(blocks.join(BLOCK_SEPARATOR))
}

/// Returns the text at the start of an item, the lists that follow it, and the rest.
fn split_list_item<'a, 'b>(Node { children, .. }: &'a Node<'b>) -> [&'a [Node<'b>]; 3] {
    let is_text = |node: &&Node| node.is_inline() || matches!(node.event, Event::Start(Tag::Paragraph));
    let (text, rest) = children.split_at(children.iter().take_while(is_text).count());
    let is_list = |node: &&Node| matches!(node.event, Event::Start(Tag::List(_)));
    let (lists, rest) = rest.split_at(rest.iter().take_while(is_list).count());
    [text, lists, rest]
}

fn render_list(start: Option<u64>, items: &[Node]) -> Markup {
    let (element, custom_start) = (if start.is_some() { "ol" } else { "ul" }, start.filter(|start| *start != 1));
    let start_attribute = custom_start.map(|start| format!(r#" start="{start}""#)).unwrap_or_default();
    let items = join_blocks(items, render_list_item)?;
    let html = format!(r#"<{element}{start_attribute} class="wp-block-list">{items}</{element}>"#);
    Ok(format_block("list", json!({ "ordered": start.map(|_| true), "start": custom_start }), &html))
}

fn render_nested_list(Node { event, children }: &Node) -> Markup {
    match event {
        Event::Start(Tag::List(start)) if children.iter().all(|item| split_list_item(item)[2].is_empty()) => {
            render_list(*start, children)
        }
        _ => Err(BlockError::UnsupportedMarkdown("an item of a nested list can contain only text, then lists")),
    }
}

fn render_list_item(item: &Node) -> Markup {
    let [text, lists, _] = split_list_item(item);
    let render_paragraph = |nodes: &[Node]| match nodes {
        [Node { event: Event::Start(Tag::Paragraph), children }] => render_inline(children),
        _ => render_inline(nodes),
    };
    let paragraphs = text.chunk_by(|a, b| a.is_inline() && b.is_inline()).map(render_paragraph);
    let text = paragraphs.collect::<Result<Vec<_>, _>>()?.join("<br><br>");
    Ok(format_block("list-item", Value::Null, &format!("<li>{text}{}</li>", join_blocks(lists, render_nested_list)?)))
}

fn render_table(alignments: &[Alignment], rows: &[Node]) -> Markup {
    let render_row = |row: &Node, element: &str| {
        let render_cell = |(cell, alignment): (&Node, &Alignment)| {
            let side = match alignment {
                Alignment::None => None,
                Alignment::Left => Some("left"),
                Alignment::Center => Some("center"),
                Alignment::Right => Some("right"),
            };
            let attributes = side.map(|side| format!(r#" class="has-text-align-{side}" data-align="{side}""#));
            Ok(format!("<{element}{}>{}</{element}>", attributes.unwrap_or_default(), render_inline(&cell.children)?))
        };
        Ok(format!("<tr>{}</tr>", row.children.iter().zip(alignments).map(render_cell).collect::<Markup>()?))
    };
    let head = rows.iter().take(1).map(|row| render_row(row, "th")).collect::<Markup>()?;
    let body = rows.iter().skip(1).map(|row| render_row(row, "td")).collect::<Markup>()?;
    let body = if body.is_empty() { body } else { format!("<tbody>{body}</tbody>") };
    Ok(format!(r#"<figure class="wp-block-table"><table><thead>{head}</thead>{body}</table></figure>"#))
}

fn render_menu_item(Node { event, children }: &Node) -> Markup {
    let is_nested_list = |node: &Node| matches!(node.event, Event::Start(Tag::List(_)));
    match event {
        Event::Start(Tag::Link { dest_url, .. }) => {
            let attributes = json!({ "label": render_inline(children)?, "url": &**dest_url, "kind": "custom" });
            Ok(format_block("navigation-link", attributes, ""))
        }
        Event::Start(Tag::Paragraph | Tag::List(_) | Tag::Item) if !children.iter().any(is_nested_list) => {
            join_blocks(children, render_menu_item)
        }
        Event::SoftBreak => Ok(String::new()),
        _ => Err(BlockError::UnsupportedMarkdown("a menu takes only links, such as [About](/about/), without nesting")),
    }
}

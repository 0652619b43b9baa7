//! Traverses the DOM and maps each element to output.

use std::mem;

use super::{
    dom::{Dom, Node, ROOT},
    elements::{BLOCK_ELEMENTS, BOX_ELEMENTS, MEDIA_ELEMENTS, get_control_text, get_style_delimiters, is_hidden},
    escape::format_link_suffix,
    limits::{LimitError, MAX_DEPTH, SizeLimit},
    list::ListState,
    math::format_math,
    media::{find_background_url, find_media_url, find_url},
    references::{Reference, collect_references, find_label},
    table::{Layout, RowBuffer, TABLE_PARTS, collect_rows, count_columns},
    writer::{Format, Separator, Writer},
};

type Result<T = ()> = std::result::Result<T, LimitError>;
/// The opening and closing delimiter of a span.
type Delimiters<'a> = (&'static str, &'a str);

pub fn render_document(dom: &Dom, format: Format, size_limit: SizeLimit) -> Result<String> {
    let mut renderer = Renderer {
        writer: Writer::new(format, size_limit),
        depth: 0,
        list: None,
        context: Context::default(),
        picture_url: None,
        last_media_url: None,
        deferred_links: Vec::new(),
    };
    // The root's only child is the `html` element that the parser adds.
    dom.get_node(ROOT).iter_children().try_for_each(|html| renderer.render_children(html))?;
    Ok(renderer.writer.into_output())
}

/// What a node inherits from its ancestors.
#[derive(Clone, Copy, Default)]
struct Context {
    is_code: bool,
    is_preformatted: bool,
    is_heading: bool,
    is_noscript: bool,
    is_nested_table: bool,
}

struct Renderer<'a> {
    writer: Writer,
    depth: usize,
    list: Option<ListState<'a>>,
    context: Context,
    /// The URL that the enclosing `picture` offers, if its `img` has none.
    picture_url: Option<&'a str>,
    last_media_url: Option<&'a str>,
    /// A code block cannot contain links, so these follow it.
    deferred_links: Vec<Reference<'a>>,
}

impl<'a> Renderer<'a> {
    fn render_children(&mut self, parent: Node<'a>) -> Result {
        parent.iter_children().try_for_each(|child| self.render_node(child))
    }

    fn render_node(&mut self, node: Node<'a>) -> Result {
        if let Some(text) = node.get_text() {
            return self.render_text(text);
        }
        if is_hidden(node) {
            return Ok(());
        }
        if self.depth >= MAX_DEPTH {
            return Err(LimitError::Depth);
        }
        let outer_context = self.context;
        self.depth += 1;
        if let Some(url) = find_background_url(node) {
            self.render_separated(Separator::Space, |renderer| {
                renderer.write_reference(Reference::for_image(url, ""))
            })?;
        }
        let style = get_style_delimiters(node, self.writer.is_markdown());
        self.render_styled(style, |renderer| renderer.render_element(node))?;
        self.depth -= 1;
        self.context = outer_context;
        Ok(())
    }

    fn render_text(&mut self, text: &str) -> Result {
        match self.writer.format {
            _ if self.context.is_noscript => Ok(()),
            Format::CodeBlock => self.writer.write_inline(text),
            Format::TableCell if self.context.is_preformatted => text.split_inclusive('\n').try_for_each(|line| {
                let code = line.trim_end();
                if !code.is_empty() {
                    self.writer.write_code(&code.replace('\r', " "))?;
                }
                self.writer.write_text(&line[code.len()..], true)?;
                self.writer.request_separator(if line.ends_with('\n') { Separator::Line } else { Separator::None });
                Ok(())
            }),
            _ => self.writer.write_text(text, self.context.is_code),
        }
    }

    fn render_styled(&mut self, style: Option<Delimiters>, render: impl FnOnce(&mut Self) -> Result) -> Result {
        match style {
            Some(delimiters) => self.render_span(delimiters, render),
            None => render(self),
        }
    }

    fn render_element(&mut self, node: Node<'a>) -> Result {
        let (name, is_markdown) = (node.get_name(), self.writer.is_markdown());
        let has_blocks = self.writer.format == Format::Markdown;
        match name {
            "br" if self.writer.format == Format::CodeBlock => self.writer.write_inline("\n")?,
            "br" if self.context.is_heading => self.writer.request_separator(Separator::Space),
            "br" => self.writer.request_separator(Separator::HardBreak),
            "a" => self.render_link(node)?,
            "b" | "strong" if is_markdown => self.render_delimited(node, ("**", "**"))?,
            "i" | "em" if is_markdown => self.render_delimited(node, ("*", "*"))?,
            "q" => self.render_delimited(node, ("“", "”"))?,
            "rt" => self.render_delimited(node, ("(", ")"))?,
            "code" | "kbd" | "samp" | "tt" | "noscript" => {
                self.context.is_noscript |= name == "noscript";
                self.context.is_code |= name != "noscript";
                self.render_children(node)?;
            }
            "math" => self.render_text(&format_math(node, self.depth)?)?,
            "input" if node.get_attribute("type") == Some("image") => self.render_media(node)?,
            "input" | "meter" | "progress" => match get_control_text(node) {
                Some(text) => self.render_separated(Separator::Space, |renderer| renderer.render_text(&text))?,
                None => self.render_children(node)?,
            },
            _ if MEDIA_ELEMENTS.contains(&name) => self.render_media(node)?,
            "ol" | "ul" | "menu" if is_markdown => self.render_list(node)?,
            "li" if is_markdown => self.render_list_item(node)?,
            "dd" if is_markdown => {
                self.writer.replace_separator(Separator::Line);
                self.render_container(node, ": ".into(), "  ".into())?;
            }
            "table" if has_blocks => self.render_block(|renderer| renderer.render_table(node))?,
            _ if is_markdown && (name == "table" || self.context.is_nested_table && TABLE_PARTS.contains(&name)) => {
                self.context.is_nested_table = true;
                self.render_nested_table(node)?;
            }
            "tr" => self.render_separated(Separator::Line, |renderer| renderer.render_children(node))?,
            "pre" if has_blocks => self.render_block(|renderer| renderer.render_code_block(node))?,
            "blockquote" if has_blocks => {
                self.render_block(|renderer| renderer.render_container(node, "> ".into(), "> ".into()))?;
            }
            "hr" if has_blocks => self.render_block(|renderer| renderer.writer.write_markup("***"))?,
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" if has_blocks => {
                self.context.is_heading = true;
                self.writer.heading_marker = &"###### "[usize::from(b'6' - name.as_bytes()[1])..];
                self.render_block(|renderer| renderer.render_children(node))?;
                self.writer.heading_marker = "";
            }
            _ if BLOCK_ELEMENTS.contains(&name) => {
                self.context.is_preformatted |= name == "pre";
                self.render_block(|renderer| renderer.render_children(node))?;
            }
            _ if BOX_ELEMENTS.contains(&name) => {
                self.render_separated(Separator::Space, |renderer| renderer.render_children(node))?;
            }
            _ => self.render_children(node)?,
        }
        Ok(())
    }

    fn render_separated(&mut self, separator: Separator, render: impl FnOnce(&mut Self) -> Result) -> Result {
        self.writer.request_separator(separator);
        render(self)?;
        self.writer.request_separator(separator);
        Ok(())
    }

    fn render_block(&mut self, render: impl FnOnce(&mut Self) -> Result) -> Result {
        self.render_separated(Separator::Paragraph, render)
    }

    fn render_container(&mut self, node: Node<'a>, marker: String, indent: String) -> Result {
        self.writer.push_container(marker, indent);
        self.render_children(node)?;
        self.writer.pop_container();
        self.writer.request_separator(Separator::Paragraph);
        Ok(())
    }

    fn render_span(&mut self, delimiters: Delimiters, render: impl FnOnce(&mut Self) -> Result) -> Result {
        let (opening, closing) = delimiters;
        // Emphasis and links cannot nest in themselves.
        if (opening == closing || opening == "[") && self.writer.has_span(opening) {
            return render(self);
        }
        self.writer.push_span(opening, closing);
        render(self)?;
        self.writer.pop_span();
        Ok(())
    }

    fn render_delimited(&mut self, node: Node<'a>, delimiters: Delimiters) -> Result {
        self.render_span(delimiters, |renderer| renderer.render_children(node))
    }

    fn render_to_string(&mut self, format: Format, render: impl FnOnce(&mut Self) -> Result) -> Result<String> {
        let nested_writer = self.writer.create_nested(format);
        let outer_writer = mem::replace(&mut self.writer, nested_writer);
        render(self)?;
        Ok(mem::replace(&mut self.writer, outer_writer).into_output())
    }

    fn render_link(&mut self, node: Node<'a>) -> Result {
        let Some(url) = find_url(node, &["href"]) else { return self.render_children(node) };
        let reference = Reference::for_link(url, find_label(node).unwrap_or("link"));
        let initial_count = self.writer.content_count;
        let suffix = format_link_suffix(url, node.find_attribute(&["title"]));
        if !self.writer.is_markdown() || self.writer.has_span("[") {
            self.render_children(node)?;
            return self.write_reference(reference);
        }
        self.render_delimited(node, ("[", &suffix))?;
        // An icon link has no text. A heading's empty link to its own fragment is noise.
        let is_empty = self.writer.content_count == initial_count;
        if is_empty && !url.starts_with('#') { self.write_reference(reference) } else { Ok(()) }
    }

    fn render_media(&mut self, node: Node<'a>) -> Result {
        if node.get_name() == "picture" {
            self.picture_url = node.iter_children_named(&["source"]).find_map(find_media_url);
            self.render_children(node)?;
            self.picture_url = None;
            return Ok(());
        }
        let references = collect_references(node, self.picture_url.take());
        if references.is_empty() && self.writer.is_markdown() {
            let label = find_label(node).unwrap_or_default();
            self.render_text(label)?;
        }
        references.into_iter().try_for_each(|reference| self.write_reference(reference))?;
        // The content of an `iframe` is unparsed, and never displayed.
        if node.get_name() == "iframe" { Ok(()) } else { self.render_children(node) }
    }

    fn write_reference(&mut self, reference: Reference<'a>) -> Result {
        // A lazy loader repeats each image inside `noscript`.
        let is_repeated = self.last_media_url.replace(reference.url) == Some(reference.url) && self.context.is_noscript;
        match self.writer.format {
            _ if is_repeated => {}
            Format::PlainText => {}
            Format::CodeBlock => self.deferred_links.push(reference),
            _ if reference.is_image => self.writer.write_inline(&reference.format_markdown())?,
            _ => self.render_separated(Separator::Space, |renderer| {
                renderer.writer.write_link(&reference.format_markdown())
            })?,
        }
        Ok(())
    }

    fn render_list(&mut self, node: Node<'a>) -> Result {
        let outer_list = self.list.replace(ListState::new(node));
        let can_interrupt_text = self.list.as_ref().is_some_and(ListState::can_interrupt_text);
        let is_tight = outer_list.is_some() && can_interrupt_text;
        self.writer.request_separator(if is_tight { Separator::Line } else { Separator::Paragraph });
        for child in node.iter_children() {
            // Editors nest a list directly in a list, and browsers show it under the previous item.
            let indent_width = self.list.as_ref().map_or(0, |list| list.last_indent_width);
            if indent_width > 0 && matches!(child.get_name(), "ol" | "ul") {
                self.writer.push_container(" ".repeat(indent_width), " ".repeat(indent_width));
                self.render_node(child)?;
                self.writer.pop_container();
            } else {
                self.render_node(child)?;
            }
        }
        self.list = outer_list;
        self.writer.request_separator(Separator::Paragraph);
        Ok(())
    }

    fn render_list_item(&mut self, node: Node<'a>) -> Result {
        let mut default_list = ListState::default();
        let list = self.list.as_mut().unwrap_or(&mut default_list);
        if list.last_indent_width > 0 {
            self.writer.replace_separator(Separator::Line);
        }
        self.writer.request_separator(Separator::Line);
        let marker = list.take_marker(node);
        self.render_container(node, marker.text, " ".repeat(marker.indent_width))
    }

    fn render_code_block(&mut self, node: Node<'a>) -> Result {
        let code = self.render_to_string(Format::CodeBlock, |renderer| renderer.render_children(node))?;
        let classes = node.iter_children_named(&["code"]).chain([node]).flat_map(Node::iter_classes);
        let mut languages = classes.filter_map(|class| class.strip_prefix("language-").or(class.strip_prefix("lang-")));
        if !code.trim().is_empty() {
            self.writer.write_code_block(&code, languages.find(|name| !name.contains('`')).unwrap_or_default())?;
        }
        self.writer.request_separator(Separator::Paragraph);
        mem::take(&mut self.deferred_links).into_iter().try_for_each(|reference| self.write_reference(reference))
    }

    fn render_table(&mut self, table: Node<'a>) -> Result {
        table.iter_children_named(&["caption"]).try_for_each(|caption| self.render_node(caption))?;
        let (rows, size_limit) = (collect_rows(table), self.writer.size_limit);
        let column_count = count_columns(&rows, size_limit)?;
        if column_count == 0 {
            return Ok(());
        }
        let delimiter_row = format!("|{}", " --- |".repeat(column_count));
        let (mut layout, mut buffer, mut content_bytes) = (Layout::default(), RowBuffer::new(column_count), 0);
        // Markdown requires a header row. An empty one keeps data from being read as column names.
        if !rows[0].is_header() {
            self.writer.write_line(&buffer.format_row(0, size_limit)?)?;
            self.writer.write_line(&delimiter_row)?;
        }
        for (row_index, row) in rows.iter().enumerate() {
            let row_style = get_style_delimiters(row.node, true);
            for cell in layout.position_cells(row_index, row) {
                let content = self.render_to_string(Format::TableCell, |renderer| {
                    renderer.render_styled(row_style, |renderer| renderer.render_node(cell.node))
                })?;
                content_bytes += content.len();
                size_limit.check_size(content_bytes)?;
                buffer.insert_cell(&cell, &content);
            }
            self.writer.write_line(&buffer.format_row(row_index, size_limit)?)?;
            if row_index == 0 && row.is_header() {
                self.writer.write_line(&delimiter_row)?;
            }
        }
        Ok(())
    }

    /// Markdown tables cannot nest, so a table in a cell remains HTML, with its spans only.
    fn render_nested_table(&mut self, node: Node<'a>) -> Result {
        let spans = ["colspan", "rowspan"].into_iter();
        let spans = spans.filter_map(|name| Some(format!(" {name}={}", node.parse_integer_attribute(name)?)));
        self.writer.write_tag(&format!("<{}{}>", node.get_name(), spans.collect::<String>()))?;
        self.render_children(node)?;
        self.writer.write_tag(&format!("</{}>", node.get_name()))
    }
}

//! Appends output. Separators, line prefixes and opening delimiters are deferred until content follows them, so an
//! empty element leaves nothing and no delimiter touches whitespace.

use std::{mem, ops::Range, rc::Rc};

use super::{
    escape::{append_escaped_word, build_fence, format_code_span},
    limits::{LimitError, SizeLimit},
    math::is_atom,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Markdown,
    /// Markdown on one line.
    TableCell,
    /// One line, unescaped.
    PlainText,
    /// Unescaped, with its whitespace.
    CodeBlock,
}

/// When several are requested in a row, the greatest is written.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Separator {
    None,
    Space,
    HardBreak,
    Line,
    Paragraph,
}

/// The delimiters around inline content. They are closed at the end of a block and reopened in the next.
#[derive(Clone)]
struct Span {
    opening: &'static str,
    closing: Rc<str>,
    /// The output offset after `opening`, while the span is open.
    content_start: Option<usize>,
}

/// A block quote, list item or definition.
struct Container {
    /// The prefix of the first line, until it is written.
    marker: Option<String>,
    indent: String,
}

pub struct Writer {
    pub format: Format,
    pub size_limit: SizeLimit,
    /// Written before the next inline content.
    pub heading_marker: &'static str,
    /// Increases whenever content is written.
    pub content_count: usize,
    output: String,
    line_start: usize,
    separator: Separator,
    /// Whether nothing precedes in this document or cell, so that separators are dropped.
    is_at_start: bool,
    containers: Vec<Container>,
    spans: Vec<Span>,
    /// Inline code is buffered, because its fence depends on all of it.
    pending_code: String,
    /// The opening delimiter of the span that was closed last, and the output offset after it.
    last_closed_span: Option<(&'static str, usize)>,
    /// The output range of the last superscript or subscript that was written without parentheses.
    bare_script: Option<Range<usize>>,
}

impl Writer {
    pub fn new(format: Format, size_limit: SizeLimit) -> Self {
        Self {
            format,
            size_limit,
            heading_marker: "",
            content_count: 0,
            output: String::new(),
            line_start: 0,
            separator: Separator::None,
            is_at_start: true,
            containers: Vec::new(),
            spans: Vec::new(),
            pending_code: String::new(),
            last_closed_span: None,
            bare_script: None,
        }
    }

    /// A table cell inherits the spans around its table.
    pub fn create_nested(&self, format: Format) -> Self {
        let inherited = self.spans.iter().filter(|_| format == Format::TableCell);
        let spans = inherited.map(|span| Span { content_start: None, ..span.clone() }).collect();
        Self { spans, ..Self::new(format, self.size_limit) }
    }

    pub fn into_output(mut self) -> String {
        self.close_spans(0);
        self.output
    }

    pub fn is_markdown(&self) -> bool {
        matches!(self.format, Format::Markdown | Format::TableCell)
    }

    pub fn request_separator(&mut self, separator: Separator) {
        let is_repeated_break = separator == Separator::HardBreak && self.separator == Separator::HardBreak;
        let separator = if is_repeated_break { Separator::Paragraph } else { separator };
        if separator > self.separator {
            self.replace_separator(separator);
        }
    }

    pub fn replace_separator(&mut self, separator: Separator) {
        // A container's first line follows the separator that was requested before the container.
        if self.containers.last().is_none_or(|container| container.marker.is_none()) {
            self.separator = separator;
        }
    }

    pub fn push_container(&mut self, marker: String, indent: String) {
        self.containers.push(Container { marker: Some(marker), indent });
    }

    pub fn pop_container(&mut self) {
        self.containers.pop();
    }

    pub fn has_span(&self, opening: &str) -> bool {
        self.spans.iter().any(|span| span.opening == opening)
    }

    pub fn push_span(&mut self, opening: &'static str, closing: &str) {
        self.flush_code();
        self.spans.push(Span { opening, closing: closing.into(), content_start: None });
    }

    pub fn pop_span(&mut self) {
        self.close_spans(self.spans.len().saturating_sub(1));
        self.spans.pop();
    }

    /// Collapses whitespace, as a browser does.
    pub fn write_text(&mut self, text: &str, is_code: bool) -> Result<(), LimitError> {
        for (index, word) in text.split(|c: char| c.is_ascii_whitespace()).enumerate() {
            if index > 0 {
                self.request_separator(Separator::Space);
            }
            if word.is_empty() {
                continue;
            }
            if is_code && self.is_markdown() {
                self.write_code(word)?;
            } else if self.is_markdown() {
                self.begin_inline_content()?;
                append_escaped_word(&mut self.output, self.line_start, word);
            } else {
                self.write_inline(word)?;
            }
        }
        Ok(())
    }

    pub fn write_code(&mut self, code: &str) -> Result<(), LimitError> {
        if self.pending_code.is_empty() || self.separator > Separator::Space {
            self.begin_inline_content()?;
        } else if mem::replace(&mut self.separator, Separator::None) == Separator::Space {
            self.pending_code.push(' ');
        }
        self.content_count += 1;
        self.pending_code.push_str(code);
        Ok(())
    }

    /// Writes `content` unescaped, inside the current spans.
    pub fn write_inline(&mut self, content: &str) -> Result<(), LimitError> {
        self.begin_inline_content()?;
        self.delimit_script_before(content);
        self.output.push_str(content);
        Ok(())
    }

    /// Writes `markup` unescaped, outside all spans.
    pub fn write_markup(&mut self, markup: &str) -> Result<(), LimitError> {
        self.close_spans(0);
        self.write_separator()?;
        self.output.push_str(markup);
        self.size_limit.check_size(self.output.len())
    }

    /// Writes a complete link. Links cannot nest, so an enclosing one is closed around it.
    pub fn write_link(&mut self, link: &str) -> Result<(), LimitError> {
        if self.has_span("[") { self.write_markup(link) } else { self.write_inline(link) }
    }

    pub fn write_line(&mut self, line: &str) -> Result<(), LimitError> {
        self.request_separator(Separator::Line);
        self.write_markup(line)
    }

    pub fn write_code_block(&mut self, code: &str, language: &str) -> Result<(), LimitError> {
        let fence = build_fence(code, 3);
        self.write_line(&format!("{fence}{language}"))?;
        code.lines().flat_map(|line| line.split('\r')).chain([&*fence]).try_for_each(|line| self.write_line(line))
    }

    /// Writes an HTML tag that makes the separators on both of its sides redundant.
    pub fn write_tag(&mut self, tag: &str) -> Result<(), LimitError> {
        self.separator = Separator::None;
        self.write_markup(tag)?;
        self.is_at_start = true;
        Ok(())
    }

    fn begin_inline_content(&mut self) -> Result<(), LimitError> {
        self.flush_code();
        self.write_separator()?;
        self.output.push_str(mem::take(&mut self.heading_marker));
        let open_count = self.spans.iter().rposition(|span| span.content_start.is_some()).map_or(0, |index| index + 1);
        for span in &mut self.spans[open_count..] {
            let is_symmetric = *span.closing == *span.opening;
            if is_symmetric && self.last_closed_span.take() == Some((span.opening, self.output.len())) {
                // `**a****b**` would not parse as two spans.
                self.output.truncate(self.output.len() - span.closing.len());
            } else {
                if span.opening == "[" && self.output.ends_with('!') {
                    self.output.insert(self.output.len() - 1, '\\');
                }
                self.output.push_str(span.opening);
            }
            span.content_start = Some(self.output.len());
        }
        Ok(())
    }

    fn write_separator(&mut self) -> Result<(), LimitError> {
        self.content_count += 1;
        let requested = mem::replace(&mut self.separator, Separator::None);
        let is_at_start = mem::take(&mut self.is_at_start);
        let separator = if is_at_start { Separator::None } else { requested };
        if separator > Separator::HardBreak && self.is_markdown() {
            self.close_spans(0);
        }
        match (separator, self.format) {
            (Separator::None, _) => {}
            (Separator::Space, _) | (_, Format::PlainText) => self.output.push(' '),
            (_, Format::TableCell) => self.output.push_str("<br>"),
            (_, Format::CodeBlock) => self.output.extend((!self.output.ends_with('\n')).then_some('\n')),
            (Separator::HardBreak, _) => self.output.push_str("  \n"),
            (Separator::Line, _) => self.output.push('\n'),
            (Separator::Paragraph, _) => {
                let started = self.containers.iter().filter(|container| container.marker.is_none());
                let prefix: String = started.map(|container| &*container.indent).collect();
                self.output.extend(["\n", prefix.trim_end(), "\n"]);
            }
        }
        if is_at_start || separator > Separator::Space {
            for container in &mut self.containers {
                self.output.push_str(container.marker.take().as_ref().unwrap_or(&container.indent));
            }
            self.line_start = self.output.len();
        }
        self.size_limit.check_size(self.output.len())
    }

    fn flush_code(&mut self) {
        if !self.pending_code.is_empty() {
            // Adjacent fences would parse as one longer fence.
            self.output.extend(self.output.ends_with('`').then_some(' '));
            self.output += &format_code_span(&mem::take(&mut self.pending_code));
        }
    }

    /// Closes `spans[first_index..]`, innermost first.
    fn close_spans(&mut self, first_index: usize) {
        self.flush_code();
        for span in self.spans[first_index..].iter_mut().rev() {
            let Some(content_start) = span.content_start.take() else { continue };
            if matches!(span.opening, "^(" | "_(") && is_atom(&self.output[content_start..]) {
                self.output.remove(content_start - 1);
                self.bare_script = Some(content_start - 1..self.output.len());
            } else {
                self.output.push_str(&span.closing);
                self.last_closed_span = Some((span.opening, self.output.len()));
            }
        }
    }

    /// Restores the parentheses of `10^2` if `next_text` would extend the exponent.
    fn delimit_script_before(&mut self, next_text: &str) {
        let Some(script) = self.bare_script.take().filter(|script| script.end == self.output.len()) else { return };
        let classes = [char::is_numeric, char::is_alphabetic];
        if classes.into_iter().any(|class| self.output.ends_with(class) && next_text.starts_with(class)) {
            self.output.insert(script.start, '(');
            self.output.push(')');
        }
    }
}

//! Builds a [`Dom`] with `html5ever`, within the depth and size limits.

use std::{
    borrow::Cow,
    cell::{Cell, RefCell},
    mem,
};

use html5ever::{
    Attribute, ExpandedName, ParseOpts, QualName,
    interface::{ElementFlags, NodeOrText, QuirksMode, Tracer, TreeSink},
    local_name, ns,
    tendril::{StrTendril, TendrilSink},
};

use super::{
    attribute_counter::AttributeCounter,
    dom::{Dom, NodeId, ROOT},
    limits::{LimitError, MAX_ATTRIBUTE_COUNT, MAX_DEPTH, SizeLimit},
    table::TABLE_PARTS,
};

/// The limits are checked after each chunk.
const CHUNK_BYTES: usize = 2048;

pub fn parse_html(html: &str) -> Result<Dom, LimitError> {
    let sink = DomSink { dom: RefCell::new(Dom::new()), size_limit: SizeLimit::for_dom(html.len()) };
    let mut options = ParseOpts::default();
    // Parses the content of `noscript`, where lazy loaders put the real image.
    options.tree_builder.scripting_enabled = false;
    let context = QualName::new(None, ns!(html), local_name!("body"));
    let mut parser = html5ever::parse_fragment(sink, options, context, Vec::new(), false);
    if starts_with_table_part(html) {
        // Outside a table the parser ignores these tags, which would concatenate the cells.
        parser.process("<table>".into());
    }
    let (mut remaining, mut dom_bytes) = (html, 0);
    let (mut attribute_counter, mut unscanned_chunk) = (AttributeCounter::default(), "");
    while !remaining.is_empty() {
        let (chunk, rest) = remaining.split_at(remaining.floor_char_boundary(CHUNK_BYTES));
        parser.process(chunk.into());
        // A tag costs time in proportion to the open elements. A formatting element is counted twice.
        let open_elements = HandleCounter::default();
        parser.tokenizer.sink.trace_handles(&open_elements);
        if open_elements.0.get() > 2 * MAX_DEPTH {
            return Err(LimitError::Depth);
        }
        let sink = &parser.tokenizer.sink.sink;
        sink.check_size()?;
        // A chunk that adds nothing to the DOM may be inside a tag that began in the previous chunk.
        if mem::replace(&mut dom_bytes, sink.dom.borrow().count_bytes()) != dom_bytes {
            (attribute_counter, unscanned_chunk) = (AttributeCounter::default(), chunk);
        } else {
            attribute_counter.scan_chunk(mem::take(&mut unscanned_chunk));
            if attribute_counter.scan_chunk(chunk) > MAX_ATTRIBUTE_COUNT {
                return Err(LimitError::AttributeCount);
            }
        }
        remaining = rest;
    }
    parser.finish()
}

fn starts_with_table_part(html: &str) -> bool {
    let name = html.trim_start().strip_prefix('<').and_then(|tag| tag.split(|c: char| !c.is_alphanumeric()).next());
    name.is_some_and(|name| TABLE_PARTS.iter().any(|part| name.eq_ignore_ascii_case(part)))
}

#[derive(Default)]
struct HandleCounter(Cell<usize>);

impl Tracer for HandleCounter {
    type Handle = Handle;

    fn trace_handle(&self, _: &Handle) {
        self.0.update(|count| count + 1);
    }
}

#[derive(Clone)]
struct Handle {
    /// `None` for a comment, which is not stored.
    id: Option<NodeId>,
    name: QualName,
}

impl Handle {
    fn create_unnamed(id: Option<NodeId>) -> Self {
        Self { id, name: QualName::new(None, ns!(), local_name!("")) }
    }
}

struct DomSink {
    dom: RefCell<Dom>,
    size_limit: SizeLimit,
}

impl DomSink {
    fn check_size(&self) -> Result<(), LimitError> {
        self.size_limit.check_size(self.dom.borrow().count_bytes())
    }

    fn get_parent_id(&self, node: &Handle) -> Option<NodeId> {
        self.dom.borrow().get_parent_id(node.id?)
    }

    fn insert_child(&self, parent: Option<NodeId>, next: Option<NodeId>, child: NodeOrText<Handle>) {
        let mut dom = self.dom.borrow_mut();
        match (parent, child) {
            (Some(parent), NodeOrText::AppendText(text)) => dom.insert_text(parent, next, &text),
            (Some(parent), NodeOrText::AppendNode(Handle { id: Some(id), .. })) => dom.insert_node(parent, next, id),
            _ => {}
        }
    }
}

impl TreeSink for DomSink {
    type Handle = Handle;
    type Output = Result<Dom, LimitError>;
    type ElemName<'a> = ExpandedName<'a>;

    fn finish(self) -> Self::Output {
        self.check_size().map(|()| self.dom.into_inner())
    }

    fn get_document(&self) -> Handle {
        Handle::create_unnamed(Some(ROOT))
    }

    fn elem_name<'a>(&'a self, target: &'a Handle) -> ExpandedName<'a> {
        target.name.expanded()
    }

    fn create_element(&self, name: QualName, attributes: Vec<Attribute>, _: ElementFlags) -> Handle {
        // The parser repairs misnested tags by cloning elements, so one chunk can copy a long attribute many times.
        let attributes = if self.check_size().is_ok() { &attributes[..] } else { &[] };
        Handle { id: Some(self.dom.borrow_mut().create_element(name.local.clone(), attributes)), name }
    }

    fn create_comment(&self, _: StrTendril) -> Handle {
        Handle::create_unnamed(None)
    }

    fn create_pi(&self, _: StrTendril, _: StrTendril) -> Handle {
        Handle::create_unnamed(None)
    }

    fn append(&self, parent: &Handle, child: NodeOrText<Handle>) {
        self.insert_child(parent.id, None, child);
    }

    fn append_before_sibling(&self, sibling: &Handle, child: NodeOrText<Handle>) {
        self.insert_child(self.get_parent_id(sibling), sibling.id, child);
    }

    fn append_based_on_parent_node(&self, element: &Handle, previous_element: &Handle, child: NodeOrText<Handle>) {
        match self.get_parent_id(element) {
            Some(_) => self.append_before_sibling(element, child),
            None => self.append(previous_element, child),
        }
    }

    fn get_template_contents(&self, target: &Handle) -> Handle {
        target.clone()
    }

    fn same_node(&self, first: &Handle, second: &Handle) -> bool {
        first.id == second.id
    }

    fn remove_from_parent(&self, target: &Handle) {
        if let Some(id) = target.id {
            self.dom.borrow_mut().detach_node(id);
        }
    }

    fn reparent_children(&self, old_parent: &Handle, new_parent: &Handle) {
        if let Some((old_parent, new_parent)) = old_parent.id.zip(new_parent.id) {
            self.dom.borrow_mut().move_children(old_parent, new_parent);
        }
    }

    // None of these affects the output.
    fn parse_error(&self, _: Cow<'static, str>) {}
    fn append_doctype_to_document(&self, _: StrTendril, _: StrTendril, _: StrTendril) {}
    fn set_quirks_mode(&self, _: QuirksMode) {}
    fn add_attrs_if_missing(&self, _: &Handle, _: Vec<Attribute>) {}
}

//! A compact DOM: nodes are entries of one vector, and all text shares one buffer.

use std::{iter::successors, num::NonZeroU32, ops::Range};

use html5ever::{Attribute, LocalName};

#[derive(Clone, Copy, PartialEq)]
pub struct NodeId(NonZeroU32);

/// Entry 0 of `Dom::nodes` is unused, so that `Option<NodeId>` takes four bytes.
pub const ROOT: NodeId = NodeId(NonZeroU32::MIN);

#[derive(Default)]
struct NodeData {
    /// Empty for a text node.
    name: LocalName,
    /// A range of `Dom::text` for a text node, and of `Dom::attributes` for an element.
    content: Range<u32>,
    parent: Option<NodeId>,
    previous_sibling: Option<NodeId>,
    next_sibling: Option<NodeId>,
    first_child: Option<NodeId>,
    last_child: Option<NodeId>,
}

pub struct Dom {
    nodes: Vec<NodeData>,
    attributes: Vec<(LocalName, Range<u32>)>,
    text: String,
}

impl Dom {
    pub fn new() -> Self {
        let mut dom = Self { nodes: vec![NodeData::default()], attributes: Vec::new(), text: String::new() };
        dom.create_element("#document".into(), &[]);
        dom
    }

    pub fn get_node(&self, id: NodeId) -> Node<'_> {
        Node { dom: self, data: &self.nodes[id.0.get() as usize] }
    }

    pub fn count_bytes(&self) -> usize {
        size_of_val(&*self.nodes) + size_of_val(&*self.attributes) + self.text.len()
    }

    pub fn create_element(&mut self, name: LocalName, attributes: &[Attribute]) -> NodeId {
        let start = self.attributes.len() as u32;
        for attribute in attributes {
            let value = self.store_text(&attribute.value);
            self.attributes.push((attribute.name.local.clone(), value));
        }
        self.add_node(NodeData { name, content: start..self.attributes.len() as u32, ..NodeData::default() })
    }

    /// Inserts `text` before the child `next` of `parent`, or at the end.
    pub fn insert_text(&mut self, parent: NodeId, next: Option<NodeId>, text: &str) {
        let content = self.store_text(text);
        // The tokenizer splits text at entities and line breaks.
        if let Some(previous) = *self.get_backward_link(parent, next)
            && let previous = self.get_data(previous)
            && previous.name.is_empty()
            && previous.content.end == content.start
        {
            previous.content.end = content.end;
        } else {
            let node = self.add_node(NodeData { content, ..NodeData::default() });
            self.insert_node(parent, next, node);
        }
    }

    /// Moves `node` before the child `next` of `parent`, or to the end.
    pub fn insert_node(&mut self, parent: NodeId, next: Option<NodeId>, node: NodeId) {
        self.detach_node(node);
        let previous = self.get_backward_link(parent, next).replace(node);
        *self.get_forward_link(parent, previous) = Some(node);
        let data = self.get_data(node);
        (data.parent, data.previous_sibling, data.next_sibling) = (Some(parent), previous, next);
    }

    pub fn detach_node(&mut self, node: NodeId) {
        let data = self.get_data(node);
        let (previous, next) = (data.previous_sibling.take(), data.next_sibling.take());
        if let Some(parent) = data.parent.take() {
            *self.get_forward_link(parent, previous) = next;
            *self.get_backward_link(parent, next) = previous;
        }
    }

    pub fn move_children(&mut self, old_parent: NodeId, new_parent: NodeId) {
        while let Some(child) = self.get_data(old_parent).first_child {
            self.insert_node(new_parent, None, child);
        }
    }

    pub fn get_parent_id(&self, node: NodeId) -> Option<NodeId> {
        self.get_node(node).data.parent
    }

    fn get_forward_link(&mut self, parent: NodeId, previous: Option<NodeId>) -> &mut Option<NodeId> {
        match previous {
            Some(previous) => &mut self.get_data(previous).next_sibling,
            None => &mut self.get_data(parent).first_child,
        }
    }

    fn get_backward_link(&mut self, parent: NodeId, next: Option<NodeId>) -> &mut Option<NodeId> {
        match next {
            Some(next) => &mut self.get_data(next).previous_sibling,
            None => &mut self.get_data(parent).last_child,
        }
    }

    fn get_data(&mut self, id: NodeId) -> &mut NodeData {
        &mut self.nodes[id.0.get() as usize]
    }

    fn add_node(&mut self, data: NodeData) -> NodeId {
        let id =
            NonZeroU32::new(self.nodes.len() as u32).expect("entry 0 exists, and the size limit prevents overflow");
        self.nodes.push(data);
        NodeId(id)
    }

    fn store_text(&mut self, text: &str) -> Range<u32> {
        let start = self.text.len() as u32;
        self.text.push_str(text);
        start..self.text.len() as u32
    }
}

#[derive(Clone, Copy)]
pub struct Node<'a> {
    dom: &'a Dom,
    data: &'a NodeData,
}

impl<'a> Node<'a> {
    /// Returns the tag name, which is empty for a text node.
    pub fn get_name(self) -> &'a str {
        &self.data.name
    }

    /// Returns `None` for an element.
    pub fn get_text(self) -> Option<&'a str> {
        self.data.name.is_empty().then(|| &self.dom.text[widen_range(&self.data.content)])
    }

    pub fn get_attribute(self, name: &str) -> Option<&'a str> {
        let range = if self.data.name.is_empty() { 0..0 } else { widen_range(&self.data.content) };
        let (_, value) = self.dom.attributes[range].iter().find(|(key, _)| &**key == name)?;
        Some(self.dom.text[widen_range(value)].trim_ascii())
    }

    /// Returns the value of the first of `names` that is present and not empty.
    pub fn find_attribute(self, names: &[&str]) -> Option<&'a str> {
        names.iter().filter_map(|name| self.get_attribute(name)).find(|value| !value.is_empty())
    }

    /// Parses as browsers do, which ignore text after the digits.
    pub fn parse_integer_attribute(self, name: &str) -> Option<i64> {
        let value = self.get_attribute(name)?;
        let suffix = value.trim_start_matches(['+', '-']).trim_start_matches(|c: char| c.is_ascii_digit());
        value[..value.len() - suffix.len()].parse().ok()
    }

    pub fn iter_classes(self) -> impl Iterator<Item = &'a str> {
        self.get_attribute("class").unwrap_or_default().split_ascii_whitespace()
    }

    pub fn iter_children(self) -> impl Iterator<Item = Self> {
        let get_node = move |id: Option<NodeId>| id.map(|id| self.dom.get_node(id));
        successors(get_node(self.data.first_child), move |child| get_node(child.data.next_sibling))
    }

    pub fn iter_children_named(self, names: &'static [&str]) -> impl Iterator<Item = Self> {
        self.iter_children().filter(|child| names.contains(&child.get_name()))
    }
}

fn widen_range(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

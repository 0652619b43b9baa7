//! The block parser loses no byte, edits touch only their target, and Markdown becomes balanced blocks.

#![no_main]

use mcpman_fuzz::transform::blocks::{
    Edit, apply_edits, build_outline, check_html, convert_markdown, get_block_source, list_tags,
};

const MAX_CHECKED_BLOCK_COUNT: usize = 20;

libfuzzer_sys::fuzz_target!(|source: &str| {
    if let Ok(markup) = convert_markdown(source) {
        assert_eq!(check_html(&markup), Ok(()), "{markup}");
    }
    let Ok(outline) = build_outline(source) else { return };
    let get_range = |path: &str| {
        let block = get_block_source(source, path).unwrap().1;
        let start = block.as_ptr().addr() - source.as_ptr().addr();
        start..start + block.len()
    };

    // Only whitespace is outside the top-level blocks.
    let mut offset = 0;
    for range in outline.iter().filter(|entry| !entry.path.contains('.')).map(|entry| get_range(&entry.path)) {
        assert!(source[offset..range.start].trim_ascii().is_empty());
        offset = range.end;
    }
    assert!(source[offset..].trim_ascii().is_empty());

    for entry in outline.iter().take(MAX_CHECKED_BLOCK_COUNT) {
        if let Ok(edited) = apply_edits(source, &[Edit::Delete { path: entry.path.clone() }], None) {
            let range = get_range(&entry.path);
            assert_eq!(edited, [&source[..range.start], &source[range.end..]].concat());
        }
    }

    // A text edit changes no tag. Only the label of a menu item is inside a comment.
    let find: String = source.chars().rev().take(3).collect();
    let edit = Edit::ReplaceText { replace: format!("1 {}<", find.to_uppercase()), find, all: true };
    if let Ok(edited) = apply_edits(source, &[edit], None) {
        assert!(list_tags(source).eq(list_tags(&edited)) || source.contains("label"), "{edited}");
    }
});

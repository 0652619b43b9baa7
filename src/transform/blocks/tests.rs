use serde_json::{Value, json};

use super::{error::BlockError, parser::Document, *};

fn format_paragraph(html: &str) -> String {
    format!("<!-- wp:paragraph -->\n<p>{html}</p>\n<!-- /wp:paragraph -->")
}

fn edit_source(source: &str, edits: Value) -> Result<String, BlockError> {
    apply_edits(source, &serde_json::from_value::<Vec<Edit>>(edits).unwrap(), None).map_err(|error| match error {
        BlockError::InEdit { cause, .. } => *cause,
        other => other,
    })
}

fn replace_text(source: &str, find: &str, replace: &str) -> Result<String, BlockError> {
    edit_source(source, json!([{ "op": "replace_text", "find": find, "replace": replace }]))
}

fn list_paths(source: &str) -> Vec<String> {
    build_outline(source).unwrap().into_iter().map(|entry| format!("{} {}", entry.path, entry.name)).collect()
}

#[test]
fn the_outline_has_nested_void_unknown_and_freeform_blocks() {
    let source = r#"Intro <!-- wp:group {"a":"} b"} --><div><!-- wp:acme/map {"x":1} /--><!--  wp:core/html
        --><i>Hi</i><!-- /wp:html --></div><!-- /wp:group --> <!-- wp:Not --><!--wp:a-->"#;
    assert_eq!(list_paths(source), ["0 freeform", "1 group", "1.0 acme/map", "1.1 html", "2 freeform"]);
    assert_eq!(get_block_source(source, "1.0"), Ok(("acme/map", r#"<!-- wp:acme/map {"x":1} /-->"#)));
    assert_eq!(get_block_source(source, "1.2"), Err(BlockError::UnknownPath("1.2".into())));
}

#[test]
fn unbalanced_markup_allows_only_text_edits() {
    for source in ["<!-- wp:a -->old", "old<!-- /wp:a -->", "<!-- wp:a -->old<!-- /wp:b -->"] {
        assert_eq!(edit_source(source, json!([{ "op": "delete", "path": "0" }])), Err(BlockError::UnbalancedDocument));
        assert_eq!(replace_text(source, "old", "new").unwrap(), source.replace("old", "new"));
    }
}

#[test]
fn pathological_input_is_parsed_in_linear_time_or_rejected() {
    assert!(Document::parse(&"<!-- wp:a { -->".repeat(50_000)).unwrap().is_classic());
    assert_eq!(build_outline(&"<!-- wp:a -->".repeat(101)).err(), Some(BlockError::TooDeep { max_depth: 100 }));
    assert!(matches!(convert_markdown(&"*a* ".repeat(1 << 20)), Err(BlockError::InvalidEdit(_))));
    assert_eq!(convert_markdown(&">".repeat(101)), Err(BlockError::TooDeep { max_depth: 100 }));
}

#[test]
fn replace_text_matches_rendered_text_and_changes_only_what_differs() {
    for (source, find, replace, expected) in [
        ("It's teh \"end\" -- a...", "It’s teh “end” — a…", "It’s the “end” — a…", "It's the \"end\" -- a..."),
        ("R&amp;D&nbsp;teh &#8217;", "R&D teh '", "R&D the '", "R&amp;D&nbsp;the &#8217;"),
        ("teh <b>big</b> wrod", "teh big wrod", "the big word", "the <b>big</b> word"),
        ("teh <b>big</b> a_b", r"teh **big** a\_b", r"the **big** a\_b", "the <b>big</b> a_b"),
        ("<a href=\"/teh\">teh</a>", "[teh](/teh)", "[the](/teh)", "<a href=\"/teh\">the</a>"),
        ("<b>Tool</b>를 쓴다", "Tool를", "Tool을", "<b>Tool</b>을 쓴다"),
        ("<b>big</b>.", "big", "a big dog", "a <b>big</b> dog."),
        ("<b>dog</b>.", "dog", "dogs", "<b>dogs</b>."),
        ("one", "one", "<i> & $1", "&lt;i&gt; &amp; $1"),
        ("<p>a</p>\n<p>b</p>", "a b", "a new b", "<p>a</p>\n<p>new b</p>"),
        ("<img alt='a > x'>x<script>x</script>[x_y x=1]", "x", "z", "<img alt='a > x'>z<script>x</script>[x_y x=1]"),
        ("<td>a | teh</td><td>b</td>", r"| a \| teh | b |", r"| a \| the | b |", "<td>a | the</td><td>b</td>"),
        ("<q>teh</q> <img alt=a> b", "“teh” ![a](/a) b", "“the” ![a](/a) b", "<q>the</q> <img alt=a> b"),
        ("<dd>teh</dd>", ": teh", ": the", "<dd>the</dd>"),
        ("[sic]", "[sic]", "[so]", "[so]"),
    ] {
        assert_eq!(replace_text(source, find, replace).unwrap(), expected);
    }
}

#[test]
fn replace_text_refuses_rather_than_guesses() {
    let source = format_paragraph(r#"a <a href="/x">b</a> c c"#);
    assert_eq!(replace_text(&source, "paragraph", "x"), Err(BlockError::NoMatch));
    assert_eq!(replace_text(&source, "c", "x"), Err(BlockError::AmbiguousMatch { match_count: 2 }));
    assert_eq!(replace_text(&source, "a b", "z"), Err(BlockError::CrossesMarkup(r#"<a href="/x">"#.into())));
    for (find, replace) in [("| c c |", "| c c | d |"), ("| c c |", "| c c |\n| d |"), ("![a](/a) c c", "![b](/a) c c")]
    {
        assert!(matches!(replace_text(&source, find, replace), Err(BlockError::InvalidEdit(_))), "{replace}");
    }
    assert_eq!(replace_text("a <1", "1", "b"), Err(BlockError::CrossesMarkup("<".into())));
    assert!(matches!(replace_text(&source, "[b](/x)", "[b](/y)"), Err(BlockError::InvalidEdit(_))));
}

#[test]
fn markdown_in_a_replacement_is_never_written_literally_outside_code() {
    let source = format_paragraph("see docs <code>x</code>");
    for replace in ["**docs**", "[docs](/docs)", "`docs`", "docs\n\nMore", "docs\n- item", "### docs"] {
        assert!(matches!(replace_text(&source, "docs", replace), Err(BlockError::InvalidEdit(_))), "{replace}");
    }
    assert_eq!(replace_text(&source, "docs", r"2\*3\*4 in C:\a").unwrap(), source.replace("docs", r"2*3*4 in C:\a"));
    assert_eq!(replace_text(&source, "x", r"__init__ \*").unwrap(), source.replace('x', r"__init__ \*"));
    assert_eq!(replace_text("Classic", "Classic", "Classic\n\nMore").unwrap(), "Classic\n\nMore");
}

#[test]
fn text_that_a_plugins_attributes_repeat_is_not_changed_alone() {
    let attributes = r#"{"align":"left","items":[{"answer":"R\u0026D is \u003cb\u003eteh\u003c/b\u003e best"}]}"#;
    let source =
        format!("<!-- wp:acme/faq {attributes} --><p>R&amp;D is <b>teh</b> best</p>Turn left<!-- /wp:acme/faq -->");
    for (find, replace) in [("teh", "the"), ("R&D", "Q&A"), ("best", "best ever")] {
        assert!(matches!(replace_text(&source, find, replace), Err(BlockError::InvalidEdit(_))), "{find}");
    }
    assert_eq!(replace_text(&source, "left", "right").unwrap(), source.replace("Turn left", "Turn right"));
}

#[test]
fn html_that_would_swallow_the_rest_of_the_post_is_refused() {
    for html in ["<!-- note >", "<!-- wp:a {1 -->", "<script>a()</script ><p>b</p><script>", "<div title=\"a>"] {
        assert_eq!(check_html(html), Err(BlockError::UnbalancedFragment), "{html}");
        assert_eq!(convert_markdown(html), Err(BlockError::UnbalancedFragment), "{html}");
    }
}

#[test]
fn edits_cannot_together_multiply_the_size_of_a_post() {
    let edit = json!({ "op": "replace_text", "find": "a", "replace": format!("a {}", "b".repeat(900)), "all": true });
    let source = "a ".repeat(1000);
    assert!(edit_source(&source, json!([edit])).is_ok());
    assert!(matches!(edit_source(&source, vec![edit; 100].into()), Err(BlockError::InvalidEdit(_))));
}

#[test]
fn a_menu_has_editable_labels_and_takes_links() {
    let source = r#"<!-- wp:navigation-link {"label":"Q\u0026amp;A","url":"\/qa"} /-->"#;
    assert_eq!(build_outline(source).unwrap()[0].text, "Q&A");
    assert_eq!(replace_text(source, "Q&A", "Q&As").unwrap(), source.replace(";A", ";As"));
    let edits = [serde_json::from_value(json!({ "op": "insert", "markdown": "[Shop](/shop)" })).unwrap()];
    let added = r#"<!-- wp:navigation-link {"label":"Shop","url":"/shop","kind":"custom"} /-->"#;
    assert_eq!(apply_edits(source, &edits, Some("navigation")).unwrap(), format!("{source}\n\n{added}"));
}

#[test]
fn new_content_takes_the_form_that_its_destination_needs() {
    let list = convert_markdown("- a").unwrap();
    let edited = edit_source(&list, json!([{ "op": "insert", "after": "0.0", "markdown": "b" }]));
    assert_eq!(edited, convert_markdown("- a\n- b"));
    let error = edit_source(&list, json!([{ "op": "insert", "after": "0.0", "markdown": "# b" }]));
    assert_eq!(error, Err(BlockError::WrongChild { parent: "list", child: "list-item" }));
    let edited = edit_source(&list, json!([{ "op": "insert", "html": "<hr>" }])).unwrap();
    assert_eq!(list_paths(&edited), ["0 list", "0.0 list-item", "1 html"]);
    assert_eq!(
        edit_source("Classic", json!([{ "op": "insert", "markdown": "*b*" }])).unwrap(),
        "Classic\n\n<p><em>b</em></p>"
    );
}

#[test]
fn conflicting_edits_are_refused() {
    let source = convert_markdown("> a\n\nb").unwrap();
    let edits = json!([{ "op": "delete", "path": "0" }, { "op": "replace", "path": "0.0", "markdown": "x" }]);
    assert_eq!(edit_source(&source, edits), Err(BlockError::Overlap { other_index: 0 }));
    let edits = json!([{ "op": "move", "path": "0", "after": "0.0" }]);
    assert!(matches!(edit_source(&source, edits), Err(BlockError::InvalidEdit(_))));
}

#[test]
fn markdown_text_stays_text_and_unrepresentable_markdown_is_refused() {
    assert_eq!(
        convert_markdown("Vec<String> & `[a]`").unwrap(),
        format_paragraph("Vec&lt;String&gt; &amp; <code>&#91;a]</code>")
    );
    assert_eq!(convert_markdown("a <img src=\"b\">").unwrap(), format_paragraph("a <img src=\"b\">"));
    assert_eq!(list_paths(&convert_markdown("a <img alt='<!-- wp:a /-->'>").unwrap()), ["0 paragraph"]);
    for markdown in ["- a\n  - b\n\n    > c", "a[^1]\n\n[^1]: b", "a <b>c", "<!-- wp:separator /-->"] {
        assert!(matches!(convert_markdown(markdown), Err(BlockError::UnsupportedMarkdown(_))), "{markdown}");
    }
    assert!(check_html("## Hello").is_err() && check_html("<p>## Hello</p>").is_ok() && check_html("Hello").is_ok());
}

#[test]
fn a_block_in_a_list_item_interrupts_the_list() {
    let expected = convert_markdown("1. a\n2. b\n\n```\nc\n```\n\nd\n\n3. e").unwrap();
    assert_eq!(convert_markdown("1. a\n2. b\n   ```\n   c\n   ```\n   d\n3. e").unwrap(), expected);
}

#[test]
fn the_outline_names_a_container_but_omits_its_styles() {
    let source = r#"<!-- wp:group {"align":"wide","metadata":{"name":"Hero"}} --><!-- wp:group {"align":"wide"} -->
        <!-- wp:spacer {"height":1} /--><!-- /wp:group --><!-- /wp:group -->"#;
    let texts: Vec<_> = build_outline(source).unwrap().into_iter().map(|entry| entry.text).collect();
    assert_eq!(texts, ["Hero", "", r#"{"height":1}"#]);
}

#[test]
fn shortcodes_are_stripped_from_an_excerpt() {
    assert_eq!(strip_shortcodes("[vc_row][box]We open [sic] at a[i_j].[/box][/vc_row]"), "We open [sic] at a[i_j].");
}

/// Appends irregularly spaced blocks. Records the path, range and unique word of each.
fn generate_blocks(
    random: &mut fastrand::Rng,
    path_prefix: &str,
    source: &mut String,
    blocks: &mut Vec<(String, std::ops::Range<usize>, String)>,
) {
    for index in 0..random.usize(1..5) {
        *source += random.choice(["", "\n", "\r\n\r\n", " \t"]).unwrap();
        let (path, start, word) = (format!("{path_prefix}{index}"), source.len(), format!("w{}w", source.len()));
        let name = random.choice(["group", "acme/box", "core/quote"]).unwrap();
        let attributes = random.choice(["", r#"{"a":"}\u002d 한"}  "#, "{ \"b\" : {} }\n"]).unwrap();
        *source += &format!("<!--  wp:{name} {attributes}--><div class='a>b'>It's&nbsp;{word} 글");
        if path.len() < 5 && random.bool() {
            generate_blocks(random, &format!("{path}."), source, blocks);
        }
        *source += &format!("</div><!-- /wp:{name}\t-->");
        blocks.push((path, start..source.len(), word));
    }
}

#[test]
fn bytes_outside_the_edited_blocks_never_change() {
    let (mut random, new_block) = (fastrand::Rng::with_seed(1), format_paragraph("new"));
    for _ in 0..500 {
        let (mut source, mut blocks) = (String::new(), Vec::new());
        generate_blocks(&mut random, "", &mut source, &mut blocks);
        let (path, range, word) = random.choice(&blocks).unwrap();
        let (before, block, after) = (&source[..range.start], &source[range.clone()], &source[range.end..]);
        let (edit, expected) = match random.u8(..6) {
            0 => (json!({ "op": "delete", "path": path }), format!("{before}{after}")),
            1 => (json!({ "op": "replace", "path": path, "markdown": "new" }), format!("{before}{new_block}{after}")),
            2 => (
                json!({ "op": "insert", "before": path, "html": new_block }),
                format!("{before}{new_block}\n\n{block}{after}"),
            ),
            3 => (
                json!({ "op": "insert", "after": path, "markdown": "new" }),
                format!("{before}{block}\n\n{new_block}{after}"),
            ),
            4 => (
                json!({ "op": "replace_text", "find": format!("It’s {word}"), "replace": "It’s x" }),
                source.replace(word, "x"),
            ),
            _ => {
                let (head, rest) = before.split_at(source.find('<').unwrap());
                (json!({ "op": "move", "path": path, "before": "0" }), format!("{head}{block}\n\n{rest}{after}"))
            }
        };
        assert_eq!(edit_source(&source, json!([edit])).unwrap(), expected, "{edit}");
    }
}

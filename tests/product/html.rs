//! The `markdown` and `text` filters: no cell, number, link or medium is lost or changes meaning.

use std::{
    io::{Read, Write},
    process::Stdio,
};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::support::*;

/// Returns an environment whose tool `convert` applies `filter` to each of `documents`.
fn create_environment(filter: &str, documents: &[impl AsRef<str>]) -> (TestEnvironment, MockUpstream) {
    let body = documents.iter().map(AsRef::as_ref).collect::<Value>().to_string();
    let upstream = MockUpstream::start(move |_: &RecordedRequest, output: &mut dyn Write| {
        write_response(output, 200, JSON, &body)
    });
    let keys = format!("path = 'x'\nselect = 'map({filter})'\ntimeout = '60s'\n[limits]\nresponse_size = '8MB'");
    (TestEnvironment::new(&(build_basic_config(&upstream) + &declare_tool("convert", &keys))), upstream)
}

fn convert_all(filter: &str, documents: &[impl AsRef<str>]) -> Vec<String> {
    let (environment, _upstream) = create_environment(filter, documents);
    let mut result: Value = serde_json::from_str(&environment.run_expect_success(&["call", "convert"])).unwrap();
    serde_json::from_value(result["items"].take()).unwrap()
}

#[track_caller]
fn assert_conversions(filter: &str, cases: &[(&str, &str)]) {
    let outputs = convert_all(filter, &Vec::from_iter(cases.iter().map(|(html, _)| html)));
    let mismatches: Vec<_> = cases.iter().zip(outputs).filter(|((_, expected), output)| output != expected).collect();
    assert!(mismatches.is_empty(), "((html, expected), actual): {mismatches:#?}");
}

fn parse_markdown(markdown: &str) -> Parser<'_> {
    Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)
}

/// Returns the text of each cell by row, starting with the header row.
fn parse_table(markdown: &str) -> Vec<Vec<String>> {
    let (mut rows, mut text) = (Vec::<Vec<String>>::new(), String::new());
    for event in parse_markdown(markdown) {
        match event {
            Event::Start(Tag::TableHead | Tag::TableRow) => rows.push(Vec::new()),
            Event::Start(Tag::TableCell) => text.clear(),
            Event::End(TagEnd::TableCell) => rows.last_mut().unwrap().push(text.clone()),
            Event::Text(part) | Event::Code(part) => text += &part,
            Event::InlineHtml(tag) if &*tag == "<br>" => text.push('\n'),
            _ => {}
        }
    }
    rows
}

#[test]
fn a_row_header_keeps_its_column() {
    assert_conversions(
        "markdown",
        &[
            (
                "<table><tr><th>Plan<th>Price<th>Seats<tr><th>Basic</th><td>$10</td><td>1</td></tr></table>",
                "| Plan | Price | Seats |\n| --- | --- | --- |\n| Basic | $10 | 1 |",
            ),
            ("<table><tr><td><th>A<tr><th>B<td>1</table>", "|  | A |\n| --- | --- |\n| B | 1 |"),
        ],
    );
}

#[test]
fn a_table_of_key_value_rows_keeps_all_cells() {
    let rows = "<tr><th>Weight</th><td>2 kg</td></tr><tr><th>Colour</th><td>Red</td></tr>";
    let expected = "|  |  |\n| --- | --- |\n| Weight | 2 kg |\n| Colour | Red |";
    assert_conversions("markdown", &[(&format!("<table>{rows}</table>"), expected), (rows, expected)]);
}

#[test]
fn a_table_without_a_header_row_is_a_table() {
    assert_conversions(
        "markdown",
        &[(
            "<figure><table><tbody><tr><td>a<td>b<tr><td>c</table><figcaption>Note</figcaption></figure>",
            "|  |  |\n| --- | --- |\n| a | b |\n| c |  |\n\nNote",
        )],
    );
}

#[test]
fn a_spanning_cell_is_repeated_in_each_position() {
    let long_text = "x".repeat(201);
    assert_conversions(
        "markdown",
        &[
            (
                "<table><tr><th>A<th colspan=2>B<tr><td rowspan=2>1<td>2<td>3<tr><td>4<td>5</table>",
                "| A | B | B |\n| --- | --- | --- |\n| 1 | 2 | 3 |\n| 1 | 4 | 5 |",
            ),
            (
                "<table><tr><th>A<th>B<tbody><tr><td rowspan=99999999999>1<td colspan=99999999999>2<tr><td>3\
                 <tbody><tr><td>4",
                "| A | B |\n| --- | --- |\n| 1 | 2 |\n| 1 | 3 |\n| 4 |  |",
            ),
            (
                &format!("<table><tr><th>A<th>B<tr><td colspan=2 rowspan=0>{long_text}<tr>"),
                &format!(
                    "| A | B |\n| --- | --- |\n| {long_text} | (same as left) |\n| (same as above) | (same as above) |"
                ),
            ),
        ],
    );
}

#[test]
fn captions_footers_nested_tables_and_blocks_in_cells_are_kept() {
    assert_conversions(
        "markdown",
        &[
            (
                "<table><caption>Costs</caption><tfoot><tr><td>Sum<tbody><tr><td>1<thead><tr><td>Item</table>After",
                "Costs\n\n| Item |\n| --- |\n| 1 |\n| Sum |\n\nAfter",
            ),
            (
                "<table><tr><th>A<th>B<tr><td><table><tr><td colspan=2>1|<tr><td>2<td>3</table><td>4</table>",
                "| A | B |\n| --- | --- |\n\
             | <table><tbody><tr><td colspan=2>1\\|</td></tr><tr><td>2</td><td>3</td></tr></tbody></table> | 4 |",
            ),
            (
                "<table><tr><th><ol start=4><li>a<li>b</ol><th><pre>c\n d</pre></table>",
                "| 4. a<br>5. b | `c`<br>` d` |\n| --- | --- |",
            ),
            ("<table><tr style='text-decoration:line-through'><th>$1</table>", "| ~~$1~~ |\n| --- |"),
        ],
    );
}

#[test]
fn superscripts_subscripts_and_formulas_keep_their_notation() {
    let fraction = "<math><mfrac><mn>1</mn><mn>2</mn></mfrac></math>";
    let formula = "<math><semantics><mrow><mn>3</mn><mfrac><mrow><mi>a</mi><mo>+</mo><mn>1</mn></mrow>\
        <msqrt><msup><mi>x</mi><mn>2</mn></msup></msqrt></mfrac></mrow><annotation>tex</annotation></semantics></math>";
    assert_conversions(
        "markdown",
        &[
            ("10<sup>6</sup> $5<sup>1</sup> H<sub>2</sub>O", "10<sup>6</sup> $5<sup>1</sup> H<sub>2</sub>O"),
            ("$5<span style='vertical-align: super'>99</span>", "$5<sup>99</sup>"),
            (fraction, "1/2"),
            (formula, "3 ((a+1)/(sqrt(x^2)))"),
        ],
    );
    assert_conversions(
        "text",
        &[
            ("10<sup>6</sup> $5<sup>1</sup> H<sub>2</sub>O", "10^6 $5^1 H_2O"),
            ("2<sup>n+1</sup> 2<sup>3</sup>4 2<sup>3<sup>4</sup></sup>", "2^(n+1) 2^(3)4 2^(3^4)"),
            (fraction, "1/2"),
        ],
    );
}

#[test]
fn deleted_text_is_struck_through() {
    for filter in ["markdown", "text"] {
        assert_conversions(
            filter,
            &[
                ("<del>$20</del> <ins>$15</ins>", "~~$20~~ $15"),
                ("<s>$20 </s>$15 <strike>a</strike><del></del>", "~~$20~~ $15 ~~a~~"),
            ],
        );
    }
    assert_conversions("markdown", &[("<del><p>a</p><p>b</p></del>", "~~a~~\n\n~~b~~")]);
}

#[test]
fn embedded_media_become_links() {
    assert_conversions(
        "markdown",
        &[
            ("<iframe src='/map' title='Our [shop]'><p>raw</p></iframe>", "[Our \\[shop\\]](/map)"),
            ("<iframe src='about:blank' data-src='/v'></iframe>", "[iframe](/v)"),
            ("<video src='/a.mp4' poster='/a.jpg'></video>", "[video](/a.mp4) ![poster](/a.jpg)"),
            (
                "<audio><source src='/a.ogg'><source src='/a.mp3'><track src='/a.vtt' label='English'></audio>",
                "[audio](/a.ogg) [audio](/a.mp3) [English](/a.vtt)",
            ),
            ("<object data='/a b.pdf'></object><embed src='/(1).svg'>", "[object](/a%20b.pdf) [embed](/\\(1\\).svg)"),
            ("<a href='/page'>See <video src='/a.mp4'></video></a>", "[See](/page) [video](/a.mp4)"),
        ],
    );
}

#[test]
fn an_image_has_its_real_url_or_only_its_alt_text() {
    let placeholder = "src='data:image/gif;base64,R0lG'";
    assert_conversions(
        "markdown",
        &[
            (&format!("<img {placeholder} data-src='https://example.test/a.jpg'>"), "![](https://example.test/a.jpg)"),
            (&format!("<img alt='Chart' src='data:image/png;base64,{}'>", "A".repeat(200_000)), "Chart"),
            ("<img src='/blank.gif' data-srcset='/s.jpg 300w, /l.jpg 900w' alt='A'>", "![A](/l.jpg)"),
            (&format!("<picture><source srcset='/a.webp'><img {placeholder}></picture>"), "![](/a.webp)"),
            (&format!("<img {placeholder} data-lazy-src='/a'><noscript><img src='/a'></noscript>"), "![](/a)"),
            (&format!("<img {placeholder}><noscript>Enable scripts<img src='/a'></noscript>"), "![](/a)"),
            ("<div style='background-image:url(\"/a.jpg\")'>Cover</div>", "![](/a.jpg)\n\nCover"),
            ("<a href='data:text/plain,abc'>Save</a>", "Save"),
        ],
    );
}

#[test]
fn a_link_survives_in_every_context() {
    assert_conversions(
        "markdown",
        &[
            ("<a href='/a'><h2>Title</h2><p>Text</p></a>", "## [Title](/a)\n\n[Text](/a)"),
            ("<a href='/a' aria-label='Feed'><i class='icon'></i></a>", "[Feed](/a)"),
            ("New!<a href='/a' title='A \"b\"'><img src='/i' alt='I'></a>", "New\\![![I](/i)](/a \"A \\\"b\\\"\")"),
            ("<code>f(<a href='/t'>T</a>)</code>", "`f(`[`T`](/t)`)`"),
            ("<pre>use <a href='/t'>T</a>;</pre>", "```\nuse T;\n```\n\n[link](/t)"),
            ("<a href='/a'><table><tr><th>A</table></a>", "| [A](/a) |\n| --- |"),
        ],
    );
}

#[test]
fn code_keeps_its_line_breaks() {
    assert_conversions(
        "markdown",
        &[
            ("<code>a<br>b</code>", "`a`  \n`b`"),
            ("<pre><code class='language-sh'>a<br>  b\n\n```\n</code></pre>", "````sh\na\n  b\n\n```\n````"),
            ("<blockquote><pre><div>a</div><div>10<sup>6</sup></div></pre></blockquote>", "> ```\n> a\n> 10^6\n> ```"),
        ],
    );
}

#[test]
fn lists_keep_their_numbers_and_structure() {
    assert_conversions(
        "markdown",
        &[
            ("<ol reversed><li>a<li>b<li>c</ol>", "3. a\n2. b\n1. c"),
            ("<ol start=9><li>a<li><p>b<p>c<li value=20>d<li><li>e</ol>", "9. a\n10. b\n\n    c\n20. d\n22. e"),
            ("<ol type=a start=2><li>x<li>y</ol>", "- b. x\n- c. y"),
            ("<ul><li>a<ul><li>b</ul>c<li>d<ol start=5><li>e</ol></ul>", "- a\n  - b\n\n  c\n- d\n\n  5. e"),
            ("<ol><li>a</li><ol><li>b</li></ol><li>c</li></ol>", "1. a\n\n   1. b\n2. c"),
            ("<dl><dt>Size<dd>1<dd>2<dt>Weight<dd>3</dl>", "Size\n: 1\n: 2\n\nWeight\n: 3"),
            ("<ul><li><input type=checkbox checked>a<li><input type=checkbox>b</ul>", "- ☑ a\n- ☐ b"),
        ],
    );
}

#[test]
fn adjacent_values_are_not_concatenated() {
    for filter in ["markdown", "text"] {
        assert_conversions(
            filter,
            &[
                ("<select><option>1<option>2</select><button>3</button><progress value=4 max=5>", "1 2 3 4/5"),
                ("<ruby>1<rp>(</rp><rt>2</rt><rp>)</rp></ruby>", "1(2)"),
            ],
        );
    }
}

#[test]
fn random_text_is_parsed_back_literally() {
    const TOKENS: [&str; 25] = [
        "a", "1", "한", " ", "\\", "*", "_", "`", "[", "]", "(", ")", "<", ">", "&", "lt;", "#", "-", "+", "=", ".",
        "~", "|", ":", "!",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut generate_line = || {
        let line: String = (0..random.usize(1..7)).map(|_| random.choice(TOKENS).unwrap()).collect();
        Some(line.split_whitespace().collect::<Vec<_>>().join(" "))
            .filter(|line| !line.is_empty())
            .unwrap_or("a".into())
    };
    let texts: Vec<_> = (0..2000).map(|_| format!("{}\n{}", generate_line(), generate_line())).collect();
    let encode_text = |text: &String| text.replace('&', "&amp;").replace('<', "&lt;").replace('\n', "<br>");
    for (text, markdown) in texts.iter().zip(convert_all("markdown", &Vec::from_iter(texts.iter().map(encode_text)))) {
        let parsed = parse_markdown(&markdown).map(|event| match event {
            Event::Text(part) => part.to_string(),
            Event::HardBreak => "\n".into(),
            Event::Start(Tag::Paragraph) | Event::End(TagEnd::Paragraph) => String::new(),
            other => panic!("{markdown:?} contains {other:?}"),
        });
        assert_eq!(&parsed.collect::<String>(), text, "{markdown:?}");
    }
}

/// Tiles a grid with random rectangles. Returns its HTML and the expected text at each position.
fn generate_table(random: &mut fastrand::Rng) -> (String, Vec<Vec<String>>) {
    const CONTENTS: [(&str, &str); 10] = [
        ("#", "#"),
        ("a|#|", "a|#|"),
        ("#\\|\\", "#\\|\\"),
        ("#<br>b", "#\nb"),
        ("<p>#</p>\n<p>b</p>", "#\nb"),
        ("<code>#|`</code>", "#|`"),
        ("<a href='/a|b'><b>#</b></a>", "#"),
        ("\n *#* &lt;td&gt;\n", "*#* <td>"),
        ("<table><tr><td>#<td>|</table>", "#|"),
        ("", ""),
    ];
    let (row_count, column_count) = (random.usize(1..7), random.usize(1..7));
    let mut grid = vec![vec![None; column_count]; row_count];
    let head_end = random.usize(0..=row_count);
    let foot_start = random.usize(head_end..=row_count);
    let mut groups = Vec::new();
    for (tag, rows) in [("thead", 0..head_end), ("tbody", head_end..foot_start), ("tfoot", foot_start..row_count)] {
        let mut html = format!("<{tag}>");
        for row in rows.clone() {
            html += "<tr>";
            for column in 0..column_count {
                let free_count = grid[row][column..].iter().take_while(|text| text.is_none()).count();
                if free_count == 0 {
                    continue;
                }
                let mut choose_span = |max| if random.u8(0..4) == 0 { random.usize(1..=max) } else { 1 };
                // A cell starts in the last column, since trailing columns without one are omitted.
                let max_width = if row == 0 { (free_count - 1).max(1) } else { free_count };
                let (width, height) = (choose_span(max_width), choose_span(rows.end - row));
                let (content, text) = random.choice(CONTENTS).unwrap();
                let (name, id) = (random.choice(["td", "th"]).unwrap(), format!("r{row}c{column}"));
                html += &format!("<{name} colspan={width} rowspan={height}>{}</{name}>", content.replace('#', &id));
                for spanned_row in &mut grid[row..row + height] {
                    spanned_row[column..column + width].fill(Some(text.replace('#', &id)));
                }
            }
        }
        groups.push(html + &format!("</{tag}>"));
    }
    random.shuffle(&mut groups);
    let container = random.choice(["", "<blockquote>", "<ol><li>Item"]).unwrap();
    let expected = grid.into_iter().map(|row| row.into_iter().flatten().collect()).collect();
    (format!("{container}<table>{}</table>After", groups.concat()), expected)
}

#[test]
fn every_cell_of_a_random_table_is_in_its_own_row_and_column() {
    let mut random = fastrand::Rng::with_seed(1);
    let (documents, grids): (Vec<_>, Vec<_>) = (0..300).map(|_| generate_table(&mut random)).unzip();
    for ((html, expected), markdown) in documents.iter().zip(grids).zip(convert_all("markdown", &documents)) {
        let mut rows = parse_table(&markdown);
        if rows.len() == expected.len() + 1 && rows[0].iter().all(String::is_empty) {
            rows.remove(0);
        }
        assert_eq!(rows, expected, "{html}\n{markdown}");
    }
}

#[test]
fn converting_two_megabytes_adds_less_than_25_megabytes_of_peak_memory() {
    let section = "<h2>Step</h2>\n<p class=\"note\">Set <b>one</b> value, and see <a href=\"/a\">the list</a>.</p>\n\
        <ul><li>48 kHz</li><li>24 bit</li></ul><table><tr><th>Codec</th><td>8</td></tr></table>\n";
    let html = section.repeat(2_000_000 / section.len());
    let measure_peak_kilobytes = |filter| {
        let (environment, _upstream) = create_environment(filter, &[&html]);
        let mut child = environment.build_command(&["call", "convert"]).stdout(Stdio::piped()).spawn().unwrap();
        // The result exceeds the pipe's capacity, so the process is still running after the first byte.
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        assert!(child.wait_with_output().unwrap().status.success());
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse::<i64>().unwrap()
    };
    let added_kilobytes = measure_peak_kilobytes("markdown") - measure_peak_kilobytes(".");
    println!("{added_kilobytes} kB");
    assert!(added_kilobytes < 25_000, "{added_kilobytes} kB");
}

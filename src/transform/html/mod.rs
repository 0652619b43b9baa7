//! Converts HTML to Markdown or to plain text, in time and memory linear in the input size.
//!
//! `html5ever` parses. The output is generated here, because a lost cell or superscript changes what a number means.

mod attribute_counter;
mod dom;
mod elements;
mod escape;
mod limits;
mod list;
mod math;
mod media;
mod parser;
mod references;
mod renderer;
mod table;
mod writer;

use std::io;

use self::{limits::SizeLimit, writer::Format};

/// Returns GitHub Flavored Markdown.
pub fn convert_to_markdown(html: &str) -> io::Result<String> {
    convert_html(html, Format::Markdown)
}

/// Returns one line of text, with entities decoded.
pub fn convert_to_text(html: &str) -> io::Result<String> {
    if !html.contains(['<', '&']) {
        return Ok(html.split_ascii_whitespace().collect::<Vec<_>>().join(" "));
    }
    convert_html(html, Format::PlainText)
}

fn convert_html(html: &str, format: Format) -> io::Result<String> {
    parser::parse_html(html)
        .and_then(|dom| renderer::render_document(&dom, format, SizeLimit::for_output(html.len())))
        .map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use super::{limits::LimitError, *};

    fn get_limit_error(html: &str) -> LimitError {
        convert_to_markdown(html).unwrap_err().downcast().unwrap()
    }

    #[test]
    fn input_that_would_cost_quadratic_time_or_space_is_rejected() {
        for html in [
            format!("<table><tr>{}{}", "<td colspan=1000 rowspan=0>a".repeat(2000), "<tr>".repeat(2000)),
            format!("<a href='/{}'>{}", "x".repeat(50_000), "<p>a".repeat(5000)),
            format!("<p><b title='{}'>{}", "x".repeat(50_000), "<p>a".repeat(5000)),
        ] {
            assert_eq!(get_limit_error(&html), LimitError::Expansion { factor: 32 });
        }
        let attributes: String = (0..20_000).map(|index| format!("a{index} ")).collect();
        assert_eq!(get_limit_error(&format!("<p {attributes}>")), LimitError::AttributeCount);
        assert_eq!(convert_to_markdown(&format!("<p title='{attributes}'>a")).unwrap(), "a");
    }

    #[test]
    fn nesting_is_limited_to_200_levels() {
        for tag in ["<span>", "<blockquote>", "<sup>"] {
            assert!(convert_to_markdown(&(tag.repeat(200) + "a")).unwrap().contains('a'));
            assert_eq!(get_limit_error(&tag.repeat(201)), LimitError::Depth);
        }
        assert_eq!(get_limit_error(&format!("<math>{}", "<mrow>".repeat(201))), LimitError::Depth);
    }

    #[test]
    fn randomly_misnested_tags_lose_no_word() {
        let tags = "a href=/a,b,i,del,sup,sub,code,pre,p,br,h2,ul,ol,li,dd,blockquote,table,tr,td rowspan=2,\
            th colspan=2,caption,tfoot,video src=/v,math,mfrac,svg,q,hr";
        let tags: Vec<_> = tags.split(',').collect();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut generate_tag =
                || format!("<{}{}>", ["", "", "/"][random.usize(..3)], tags[random.usize(..tags.len())]);
            let html: String = (10..30).map(|index| format!("{}{}한{index}", generate_tag(), generate_tag())).collect();
            for output in [convert_to_markdown(&html).unwrap(), convert_to_text(&html).unwrap()] {
                assert!((10..30).all(|index| output.contains(&format!("한{index}"))), "{html}\n{output}");
            }
        }
    }
}

//! MathML in linear notation, such as `(a+b)/2` and `x^2`.

use super::{
    dom::Node,
    limits::{LimitError, MAX_DEPTH},
};

/// Not displayed. An annotation repeats the formula in another notation.
const HIDDEN_ELEMENTS: [&str; 3] = ["annotation", "annotation-xml", "mphantom"];

pub fn format_math(node: Node, depth: usize) -> Result<String, LimitError> {
    if depth > MAX_DEPTH {
        return Err(LimitError::Depth);
    }
    if let Some(text) = node.get_text() {
        return Ok(text.trim_ascii().into());
    }
    let is_displayed = |child: &Node| {
        !HIDDEN_ELEMENTS.contains(&child.get_name()) && child.get_text().is_none_or(|text| !text.trim().is_empty())
    };
    let children: Vec<_> = node.iter_children().filter(is_displayed).collect();
    let operands = children.iter().map(|child| format_math(*child, depth + 1)).collect::<Result<Vec<_>, _>>()?;
    let group = |index: usize| parenthesize_compound(&operands[index]);
    Ok(match (node.get_name(), operands.len()) {
        // Without a bar it is a binomial coefficient.
        ("mfrac", 2) if matches!(node.get_attribute("linethickness"), Some("0" | "0px" | "0pt" | "0em")) => {
            format!("{} choose {}", group(0), group(1))
        }
        ("mfrac", 2) => format!("{}/{}", group(0), group(1)),
        ("msup" | "mover", 2) => format!("{}^{}", group(0), group(1)),
        ("msub" | "munder", 2) => format!("{}_{}", group(0), group(1)),
        ("msubsup" | "munderover", 3) => format!("{}_{}^{}", group(0), group(1), group(2)),
        ("mroot", 2) => format!("{}^(1/{})", group(0), group(1)),
        ("msqrt", _) => format!("sqrt({})", join_operands(&children, &operands)),
        ("mtable", _) => format!("[{}]", operands.join("; ")),
        ("mtr" | "mlabeledtr", _) => operands.join(", "),
        ("mfenced", _) => {
            let get_delimiter = |name, default| node.get_attribute(name).unwrap_or(default);
            format!("{}{}{}", get_delimiter("open", "("), operands.join(", "), get_delimiter("close", ")"))
        }
        ("mmultiscripts", 1..) => {
            let prescripts_index = children.iter().position(|child| child.get_name() == "mprescripts");
            let prescripts_index = prescripts_index.unwrap_or(operands.len()).max(1);
            let prescripts = format_script_pairs(operands.get(prescripts_index + 1..).unwrap_or_default());
            format!("{prescripts}{}{}", group(0), format_script_pairs(&operands[1..prescripts_index]))
        }
        _ => join_operands(&children, &operands),
    })
}

/// `scripts` alternates subscripts and superscripts.
fn format_script_pairs(scripts: &[String]) -> String {
    let scripts = scripts.iter().zip(['_', '^'].into_iter().cycle()).filter(|(script, _)| !script.is_empty());
    scripts.map(|(script, operator)| format!("{operator}({script})")).collect()
}

fn join_operands(children: &[Node], operands: &[String]) -> String {
    let (mut output, mut previous_name) = (String::new(), "");
    for (child, operand) in children.iter().zip(operands) {
        let name = child.get_name();
        // Only a number or an identifier followed by an identifier, as in `2x`, is unambiguous without a space.
        let is_product = matches!(previous_name, "mn" | "mi") && name == "mi";
        if !(output.is_empty() || is_product || previous_name == "mo" || name == "mo") {
            output.push(' ');
        }
        output += &if name == "mfrac" && children.len() > 1 { format!("({operand})") } else { operand.clone() };
        previous_name = name;
    }
    output
}

/// Whether `text` is one number, word or symbol, and so needs no parentheses as an operand.
pub fn is_atom(text: &str) -> bool {
    text.chars().nth(1).is_none() || text.chars().all(|c| c.is_ascii_digit()) || text.chars().all(char::is_alphabetic)
}

fn parenthesize_compound(operand: &str) -> String {
    // `ab` is a product here.
    let is_single_term = is_atom(operand) && operand.chars().filter(|c| c.is_alphabetic()).count() < 2;
    if is_single_term { operand.into() } else { format!("({operand})") }
}

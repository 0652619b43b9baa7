//! Results that must equal those of jq 1.7.

use super::support::{LIMITS, run_filter};
use crate::transform::{jq::compiler::FilterCompiler, limits::TransformError};

#[test]
fn filters_give_the_results_of_jq() {
    let cases = include_str!("compatibility.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let failures = cases.filter_map(|line| {
        let (filter, expected) = line.split_once("  =>  ").expect(line);
        let actual = match run_filter(&format!("[{filter}]"), "null", &LIMITS) {
            Ok(json) => json[1..json.len() - 1].to_owned(),
            Err(TransformError::Evaluation(_)) => "error".into(),
            Err(error) => error.to_string(),
        };
        (actual != expected.replace("(none)", "")).then(|| format!("{line}, but got {actual}\n"))
    });
    let failures: String = failures.collect();
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn the_input_keeps_its_key_order_and_spelling() {
    let input = r#"{"z":[1.50,{"b":"]\"\\","a":-0}],"k\n":1E3,"big":12345678901234567891,"e":[{},[],""]}"#;
    for filter in [".", "walk(.)", "tojson | fromjson", "with_entries(.)", "fromstream(tostream)"] {
        assert_eq!(run_filter(filter, input, &LIMITS).as_deref(), Ok(input), "{filter}");
    }
    let filter = r#"[.z[1].b == "]\"\\", .["k\n"] + 1, .big > 12345678901234567890, 1234567890123456789 + 1]"#;
    assert_eq!(run_filter(filter, input, &LIMITS).as_deref(), Ok("[true,1001,true,1234567890123456790]"));
}

#[test]
fn every_function_of_jaq_exists_unless_it_reaches_outside() {
    type Runtime = crate::transform::jq::runtime::Runtime;
    let natives =
        jaq_core::funs::<Runtime>().chain(jaq_std::funs()).map(|(name, arguments, _)| (name, arguments.len()));
    let definitions =
        jaq_core::defs().chain(jaq_std::defs()).map(|definition| (definition.name, definition.args.len()));
    let (withheld, available): (Vec<_>, Vec<_>) = natives
        .chain(definitions)
        .map(|(name, arity)| if arity == 0 { name.into() } else { format!("{name}({})", vec!["."; arity].join(";")) })
        .partition(|call: &String| ["env", "halt", "debug", "stderr"].iter().any(|prefix| call.starts_with(prefix)));
    let json_functions = "fromjson, tojson, tobytes, length, contains(.), has(.), indices(.), bsearch(.), totype(.;.), \
                          tonumber, toboolean, transpose, in(.), inside(.), index(.), rindex(.), @json";
    let mut compiler = FilterCompiler::default();
    compiler.compile_text(&format!("{}, {json_functions}", available.join(","))).unwrap();
    assert!(withheld.iter().all(|call| compiler.compile_text(call).is_err()));
}

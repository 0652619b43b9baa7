//! These run on a test thread's 2 MiB stack, as filters do in the daemon.

use std::time::{Duration, Instant};

use super::support::{LIMITS, run_filter};
use crate::transform::{
    jq::{compiler::FilterCompiler, filter::FilterInput},
    limits::{TransformError, TransformLimits},
};

/// 2^100 nodes, which share 100 allocations.
const SHARED_TREE: &str = "reduce range(100) as $i (0; [., .])";

#[track_caller]
fn assert_all_fail(filters: &[&str], expected: TransformError) {
    for filter in filters {
        assert_eq!(run_filter(filter, "null", &LIMITS), Err(expected.clone()), "{filter}");
    }
}

#[test]
fn growth_stops_at_the_memory_limit() {
    let filters = [
        r#"try ("-" * 1e10) catch 0"#,
        r#""a" | last(recurse(. + .))"#,
        "[1] | last(recurse(. + .))",
        r#""\"" | last(recurse(tojson))"#,
        r#""'" | last(recurse(@sh))"#,
        r#""&" * 900000 | @html"#,
        r#""%" * 900000 | @uri"#,
        "[range(1e9)]",
        "reduce range(1e9) as $i ({}; .[$i | tostring] = 1)",
        ".[1e15] = 1",
        "setpath([1e300]; 1)",
        "[1] | sort_by(range(1e9))",
        "[1] | max_by(range(1e9))",
        r#"("x" * 1e5) as $s | [range(1e3) | $s] | add"#,
        r#"[range(1e3)] | join("x" * 1e5)"#,
        r#""x" * 1e6 | explode"#,
        r#""x" * 1e6 | split("")"#,
        r#""x" * 1e3 | gsub("x"; "y" * 1e5)"#,
        r#""x" * 1e5 | [match("(x)"; "g")]"#,
        r#""x" | test("\\w" * 1e4)"#,
        r#"0 | strftime("%255Y" * 1e5)"#,
        r#""<i>" * 1e5 | markdown"#,
        "def f: f, 1; f",
        "reduce range(1e9) as $i (0, 1; .)",
        &format!("{SHARED_TREE} | tojson"),
        &format!("{SHARED_TREE} | tobytes"),
        "reduce range(12) as $i (0; [., ., ., .]) | flatten",
    ];
    assert_all_fail(&filters, TransformError::MemoryLimitExceeded { max_bytes: LIMITS.max_memory_bytes });
    let too_large = TransformError::OutputTooLarge { max_bytes: LIMITS.max_output_bytes };
    assert_all_fail(&[SHARED_TREE, r#"repeat("x" * 1000)"#], too_large);
}

#[test]
fn nesting_stops_at_the_depth_limit() {
    let filters = [
        "reduce range(40000) as $i (null; {id: $i, parent: .})",
        "reduce range(40000) as $i (null; [1] + [.])",
        "reduce range(40000) as $i ({}; .a = .)",
        "reduce range(40000) as $i ({}; {} * {a: .})",
        "def f: .a | f; f = 1",
        "del(recurse(.parent).id)",
        "path(until(false; .[1:]))",
        "path(while(true; .a))",
        "path(reduce range(40000) as $i (.; .a))",
        "path(getpath([range(40000)]))",
    ];
    assert_all_fail(&filters, TransformError::ValueTooDeep { max_depth: 256 });
    let trimmed = "reduce range(1000) as $i (null; {previous: .} | .previous = [1])";
    assert_eq!(run_filter(trimmed, "null", &LIMITS).as_deref(), Ok(r#"{"previous":[1]}"#));
}

#[test]
fn recursion_stops_before_the_stack_overflows() {
    let filters = [
        "def f: 1 + f; f",
        "def f(g): f(g); f(.)",
        "def f(g): def h: f(g | .); h; f(.)",
        "setpath([range(40000) | 0]; 1)",
        "reduce range(250) as $i (0; [.]) as $deep | def f: 1 + ($deep | tojson | fromjson | select(. == $deep) | f); f",
        r#"def f($n): 1 + ("a" | test("(a|" * 20 + "\($n)" + ")*" * 20) | f($n + 1)); f(0)"#,
        r#"def f: 1 + ("<ul><li>" * 95 | markdown | f); f"#,
    ];
    for filter in filters {
        let limits = TransformLimits { max_memory_bytes: 48 << 20, ..LIMITS };
        assert_eq!(run_filter(filter, "null", &limits), Err(TransformError::RecursionTooDeep), "{filter}");
    }
}

#[test]
fn a_deeply_nested_filter_does_not_overflow_the_compiler() {
    let nested = "[".repeat(5000) + &"]".repeat(5000);
    assert_eq!(run_filter(&nested, "null", &LIMITS), Err(TransformError::RecursionTooDeep));
    for filter in [".a".repeat(5000), format!(". as {} | 1", nested.replace("[]", "[$x]")), nested.repeat(4)] {
        assert!(FilterCompiler::default().compile_text(&filter).is_err());
    }
}

#[test]
fn a_long_operation_is_cancelled() {
    for filter in [
        "last(range(1e18))",
        "[range(1e18) | empty]",
        "0 | until(false; .)",
        &format!("{SHARED_TREE} | . == ."),
        &format!("{SHARED_TREE} | [., .] | sort"),
        &format!("{SHARED_TREE} | contains(.)"),
        &format!("{SHARED_TREE} | isempty(skip(1e18; ..))"),
        "[limit(30000; repeat(0))] | indices(.[:15000] + [1])",
    ] {
        let deadline = Instant::now() + Duration::from_millis(300);
        let limits = TransformLimits { is_cancelled: &|| Instant::now() > deadline, ..LIMITS };
        assert_eq!(run_filter(filter, "null", &limits), Err(TransformError::Cancelled), "{filter}");
    }
}

#[test]
fn an_operation_that_cannot_be_cancelled_is_rejected_if_too_long() {
    for filter in [r#""a" * 1e6 | test("(?:a{30}){30}b")"#, "jn(2000000000; 1)", &format!("{SHARED_TREE} | error")] {
        assert!(matches!(run_filter(filter, "null", &LIMITS), Err(TransformError::Evaluation(_))), "{filter}");
    }
}

#[test]
fn a_loop_releases_the_memory_of_each_iteration() {
    let limits = TransformLimits { max_memory_bytes: 200_000, ..LIMITS };
    for filter in [
        "0 | until(. == 5000; . + 1)",
        "reduce range(5000) as $i (0; . + ([$i] | length))",
        "last(foreach range(5000) as $i (0; . + 1))",
        "last(limit(5001; 0 | recurse(. + 1)))",
    ] {
        assert_eq!(run_filter(filter, "null", &limits).as_deref(), Ok("5000"), "{filter}");
    }
}

#[test]
fn ordinary_filters_stay_under_the_estimate() {
    let build_row = |id| format!(r#"{{"id":{id},"term":"t {id}","html":"<p>A <b>note</b>\n</p>","tags":[1,2]}}"#);
    let input = format!(r#"{{"notes":[{}]}}"#, (0..3000).map(build_row).collect::<Vec<_>>().join(","));
    for text in [
        ".notes |= map({term, html})",
        ".notes | map(.html |= markdown)",
        r#".notes | map(del(.tags) | .term |= gsub("\\s+"; "-")) | sort_by(-.id)"#,
        ".notes | group_by(.id % 7) | map(length)",
        r#"reduce .notes[] as $row ({}; .[$row.term] = $row)"#,
    ] {
        let filter = FilterCompiler::default().compile_text(text).unwrap();
        // Without the constant part, so that this also holds for larger inputs.
        let max_memory_bytes = filter.estimate_memory(input.len()) - (2 << 20);
        let output =
            filter.run(FilterInput::Json(&input), "null", "null", &TransformLimits { max_memory_bytes, ..LIMITS });
        assert_eq!(output.err(), None, "{text}");
    }
}

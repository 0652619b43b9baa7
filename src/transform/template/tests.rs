use minijinja::{Value, value::Serde};
use serde_json::json;

use super::render::{check_text, render_text};
use crate::transform::limits::{TransformError, TransformLimits};

const LIMITS: TransformLimits =
    TransformLimits { max_output_bytes: 1 << 20, max_memory_bytes: 8 << 20, is_cancelled: &|| false };

fn render(text: &str, limits: &TransformLimits) -> Result<String, TransformError> {
    check_text(text, &["long", "rows"]).expect(text);
    let variables =
        json!({ "long": "x".repeat(50_000), "rows": [{ "id": 1, "tag": "a b" }, { "id": 2, "tag": "a b" }] });
    render_text(text, Value::from(Serde(variables)), limits)
}

#[test]
fn the_inserted_checks_do_not_change_the_output() {
    for (text, expected) in [
        ("{{ rows[0] | tojson }} {{ rows[0].tag | urlencode }}", r#"{"id": 1, "tag": "a b"} a%20b"#),
        ("{{ rows | map(attribute='id') | list }} {{ range(3) | length }} {{ range(3)[-1] }}", "[1,2] 3 2"),
        (
            "{% set n = namespace(all=[]) %}{% for r in rows %}{% set n.all = n.all + [r] %}{% endfor %}{{ n.all[1].id }}",
            "2",
        ),
        ("{% for r in rows if r.id * 2 > 2 %}{{ r.id ~ '!' }}{% else %}none{% endfor %}", "2!"),
        ("{% for r in rows %}{{ loop.changed(r.tag) }}{{ loop.cycle('a', 'b') }}{% endfor %}", "trueafalseb"),
        ("{% for x in [[1], 2] recursive %}{{ '(' ~ loop(x) ~ ')' if x is sequence else x }}{% endfor %}", "(1)2"),
        ("{% for group in rows | groupby('tag') %}{{ group.grouper }}={{ group.list | length }}{% endfor %}", "a b=2"),
        ("{% set t %}a\nb c{% endset %}{{ t | lines | last | split | join('-') }}", "b-c"),
        ("{{ [1] | tojson(indent=2) }}", "[\n  1\n]"),
        ("{{ [dict(a=1) | chain({'b': rows[1].id})] }}", r#"[{"a":1,"b":2}]"#),
    ] {
        assert_eq!(render(text, &LIMITS).as_deref(), Ok(expected), "{text}");
    }
}

#[test]
fn an_unknown_name_or_an_oversized_tag_fails_the_check() {
    let long_chain = format!("{{{{ a{} }}}}", " ~ a".repeat(20_000));
    let deep_nesting = format!("{{{{ {}a{} }}}}", "[".repeat(190), "]".repeat(190));
    let long_branch = format!("{{% if a %}}{}{{% endif %}}", "{% elif a %}".repeat(20_000));
    for text in [
        "{{ a | nope }}",
        "{% if false %}{% filter nope %}x{% endfilter %}{% endif %}",
        "{{ a is nope }}",
        "{{ nope(a) }}",
        "{{ a() }}",
        "{{ a.upper() }}",
        "{{ a | map('nope') }}",
        "{{ a | reject('nope', 1) }}",
        "{{ a | selectattr('id', 'nope', a) }}",
        &long_chain,
        &deep_nesting,
        &long_branch,
        &"{% if a %}".repeat(20_000),
    ] {
        assert!(check_text(text, &["a"]).is_err(), "{text}");
    }
}

#[test]
fn the_largest_accepted_syntax_fits_the_stack() {
    let (branches, value) = ("{% elif not rows %}".repeat(100), "[".repeat(20) + "rows" + &"]".repeat(20));
    let blocks = "{% if rows %}".repeat(100) + "{% if not rows %}" + &branches;
    let text = format!("{blocks}{{% else %}}{{{{ {}{value} }}}}{}", "not ".repeat(350), "{% endif %}".repeat(101));
    assert_eq!(render(&text, &LIMITS).as_deref(), Ok("true"));
    assert_eq!(render(&format!("{{{{ rows[0].id{} }}}}", " + 1".repeat(195)), &LIMITS).as_deref(), Ok("196"));
}

#[test]
fn a_template_that_grows_without_bound_stops_at_a_limit() {
    let repeat = |step: &str| {
        format!("{{% set n = namespace(v=rows) %}}{{% for i in range(50000) %}}{{% set n.v = {step} %}}{{% endfor %}}")
    };
    for text in [
        "{{ long * 1900 }}",
        "{{ [long] * 100000 }}",
        "{{ ([long] * 100000) | upper }}",
        "{% for i in range(50000) %}{{ long }}{% endfor %}",
        "{% set all %}{% for i in range(50000) %}{{ long }}{% endfor %}{% endset %}",
        "{% for i in range(50000) %}{% for j in range(50000) %}{% endfor %}{% endfor %}",
        "{{ long | replace('x', long) }}",
        "{{ range(50000) | join(long) }}",
        "{{ ('a\n' * 100) | indent(1000000000) }}",
        "{{ '%2000000000s' | format('a') }}",
        "{{ rows | batch(1000000000, 0) }}",
        "{{ rows | slice(1000000000) }}",
        "{{ (['x'] * 20000) | map('replace', 'x', long) | list }}",
        "{{ ('\n' * 600000) | lines }}",
        &repeat("n.v ~ n.v"),
        &repeat("n.v + n.v"),
        &repeat("[n.v]"),
        &repeat("[n.v, n.v]"),
        &repeat("dict(a=n.v)"),
        &repeat("n.v[:] | reverse"),
        &repeat("n.v | zip(rows)"),
    ] {
        let error = render(text, &LIMITS).expect_err(text);
        assert!(!matches!(error, TransformError::Evaluation(_)), "{text}: {error}");
    }
}

#[test]
fn a_cyclic_value_or_a_huge_indent_is_an_error() {
    for text in [
        "{{ rows | tojson(indent=1000000000) }}",
        "{% set n = namespace() %}{% set n.v = n %}{{ n }}",
        "{% set n = namespace() %}{% set n.v = [n] %}{{ n }}",
        "{% for r in rows %}{{ loop.changed(loop) }}{% endfor %}",
    ] {
        assert!(matches!(render(text, &LIMITS), Err(TransformError::Evaluation(_))), "{text}");
    }
}

#[test]
fn cancellation_and_the_output_limit_apply() {
    let cancelled = TransformLimits { is_cancelled: &|| true, ..LIMITS };
    assert_eq!(render("{{ range(1000) | sum }}", &cancelled), Err(TransformError::Cancelled));
    let limits = TransformLimits { max_output_bytes: 49_999, ..LIMITS };
    assert_eq!(render("{{ long }}", &limits), Err(TransformError::OutputTooLarge { max_bytes: 49_999 }));
}

//! The shape and size of results.

use super::fixture::*;
use crate::support::*;

#[test]
fn values_of_every_type_are_preserved_under_unique_column_names() {
    let sql = "sql=SELECT 1 a, 2 a, 3 a_2, NULL n, -9223372036854775808 i, 0.1 + 0.2 r, 2.0 w, -9e999 inf, \
        '한\"' || char(0) s, x'00ff' b, CAST(x'ff' AS TEXT) bad";
    assert_contains(
        create_environment("").0.run_expect_success(&["call", "query", sql]),
        concat!(
            r#"[{"a":1,"a_3":2,"a_2":3,"n":null,"i":-9223372036854775808,"r":0.30000000000000004,"w":2.0,"#,
            r#""inf":{"type":"real","value":"-Inf"},"s":"한\"\u0000","b":{"type":"blob","bytes":2,"base64":"AP8="},"#,
            r#""bad":{"type":"text","bytes":1,"base64":"/w=="}}],"truncated":false}"#
        ),
    );
}

#[test]
fn a_large_result_is_truncated_with_a_continuation_hint() {
    let daemon = create_environment("").0.serve_without_auth();
    for (sql, count, hint) in [
        (format!("{INFINITE_CTE} SELECT i FROM n"), 500, "OFFSET"),
        (format!("{INFINITE_CTE} SELECT hex(zeroblob(5000)) FROM n"), 9, "OFFSET"),
        ("SELECT hex(zeroblob(5000000))".into(), 0, "substr()"),
        ("SELECT zeroblob(5000000)".into(), 1, "first 16384 bytes"),
    ] {
        let result = daemon.create_client().call_for_data("query", json!({ "sql": sql }));
        assert_eq!((result["rows"].as_array().unwrap().len(), &result["truncated"]), (count, &json!(true)));
        assert_contains(result["hint"].as_str().unwrap(), hint);
        assert!(result.to_string().len() <= 100_000);
    }
    assert_eq!(
        daemon
            .create_client()
            .call_for_data("query", json!({ "sql": format!("{INFINITE_CTE} SELECT i FROM n LIMIT 500") }))["truncated"],
        false
    );
}

#[test]
fn a_blob_is_a_preview_unless_it_is_the_only_value() {
    let (environment, database) = create_environment("");
    database
        .execute_batch(&format!("CREATE TABLE p AS {INFINITE_CTE} SELECT i, randomblob(300000) photo FROM n LIMIT 9"))
        .unwrap();
    let daemon = environment.serve_without_auth();
    for sql in ["SELECT * FROM p", "SELECT photo FROM p"] {
        let result = daemon.create_client().call_for_data("query", json!({ "sql": sql }));
        assert_eq!(
            (result["rows"].as_array().unwrap().len(), &result["rows"][8]["photo"]["bytes"]),
            (9, &json!(300_000))
        );
        assert!(result.to_string().len() < 2000);
        assert_contains(result["hint"].as_str().unwrap(), "one column of one row");
    }
    let single = daemon
        .create_client()
        .call_for_data("query", json!({ "sql": "SELECT substr(photo, 1, 3000) a FROM p WHERE i = 1" }));
    assert_eq!((single["rows"][0]["a"]["base64"].as_str().unwrap().len(), &single["truncated"]), (4000, &json!(false)));
}

#[test]
fn list_tables_filters_by_glob_and_pages_through_every_name() {
    let (environment, database) = create_environment("");
    let statements: String =
        (0..600).map(|index| format!("CREATE TABLE Shop_{index:03} ({});", "c".repeat(300))).collect();
    database.execute_batch(&format!("BEGIN; {statements} COMMIT")).unwrap();
    let daemon = environment.serve_without_auth();
    for (names_only, expected_page_count) in [(false, 3), (true, 2)] {
        let (mut names, mut page_count) = (Vec::new(), 0);
        loop {
            let page = daemon
                .create_client()
                .call_for_data("list_tables", json!({ "offset": names.len(), "names_only": names_only }));
            names.extend(page["rows"].as_array().unwrap().iter().map(|table| table["name"].to_string()));
            page_count += 1;
            let Some(hint) = page["hint"].as_str() else { break };
            assert_contains(hint, &format!("offset={};", names.len()));
        }
        names.dedup();
        assert_eq!((names.len(), page_count), (604, expected_page_count));
    }
    let matches = daemon.create_client().call_for_data("list_tables", json!({ "name": "shop_59[89]" }))["rows"].take();
    assert_eq!((matches.as_array().unwrap().len(), &matches[1]["name"]), (2, &json!("Shop_599")));
    assert_contains(matches[0]["sql"].as_str().unwrap(), "CREATE TABLE Shop_598");
}

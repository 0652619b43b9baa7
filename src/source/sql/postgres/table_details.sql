-- The further columns of `list_tables`, for the table t.
(
    SELECT string_agg(concat_ws(' ',
        quote_ident(a.attname),
        format_type(a.atttypid, a.atttypmod),
        (SELECT 'enum(' || string_agg(quote_literal(enumlabel), ',' ORDER BY enumsortorder) || ')'
            FROM pg_catalog.pg_enum WHERE enumtypid = a.atttypid),
        CASE WHEN a.attnotnull THEN 'NOT NULL' END,
        '/* ' || col_description(t.oid, a.attnum) || ' */'
    ), ', ' ORDER BY a.attnum)
    FROM pg_catalog.pg_attribute a
    WHERE a.attrelid = t.oid AND a.attnum > 0 AND NOT a.attisdropped AND has_column_privilege(t.oid, a.attnum, 'SELECT')
) AS columns,
(
    SELECT string_agg(pg_get_constraintdef(k.oid), ', ' ORDER BY strpos('puf', k.contype::text), k.conname)
    FROM pg_catalog.pg_constraint k WHERE k.conrelid = t.oid AND k.contype IN ('p', 'u', 'f') AND k.conparentid = 0
) AS keys,
obj_description(t.oid, 'pg_class') AS comment

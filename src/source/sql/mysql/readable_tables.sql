-- The tables and views that the account can see. `id` is binary, since names may differ only in case.
SELECT TABLE_SCHEMA, TABLE_NAME, CAST(CONCAT(TABLE_SCHEMA, '.', TABLE_NAME) AS BINARY) AS id,
    CONCAT(IF(TABLE_SCHEMA = DATABASE(), '', CONCAT(TABLE_SCHEMA, '.')), TABLE_NAME) AS table_path,
    IF(TABLE_TYPE = 'VIEW', 'view', 'table') AS table_kind,
    IF(TABLE_TYPE = 'VIEW', NULL, NULLIF(TABLE_COMMENT, '')) AS table_comment
FROM information_schema.TABLES
WHERE TABLE_SCHEMA NOT IN ('information_schema', 'performance_schema', 'mysql', 'sys')

-- The columns and keys of each table t. These are joins, because MariaDB rereads its catalog for each run of a subquery.
LEFT JOIN (
    SELECT CAST(CONCAT(TABLE_SCHEMA, '.', TABLE_NAME) AS BINARY) AS id, GROUP_CONCAT(CONCAT_WS(' ',
        CONVERT(COLUMN_NAME USING utf8mb4),
        CONVERT(COLUMN_TYPE USING utf8mb4),
        IF(IS_NULLABLE = 'NO', 'NOT NULL', NULL),
        CONCAT('/* ', NULLIF(CONVERT(COLUMN_COMMENT USING utf8mb4), ''), ' */')
    ) ORDER BY ORDINAL_POSITION SEPARATOR ', ') AS list
    FROM information_schema.COLUMNS
    WHERE TABLE_SCHEMA NOT IN ('information_schema', 'performance_schema', 'mysql', 'sys') GROUP BY 1
) c ON c.id = t.id
LEFT JOIN (
    SELECT id, GROUP_CONCAT(
        ELT(kind, 'PRIMARY KEY', 'UNIQUE', 'FOREIGN KEY'), ' (', names, ')', COALESCE(CONCAT(' REFERENCES ', target, '(', target_names, ')'), '')
        ORDER BY kind, CONSTRAINT_NAME SEPARATOR ', '
    ) AS list
    FROM (
        SELECT CAST(CONCAT(TABLE_SCHEMA, '.', TABLE_NAME) AS BINARY) AS id, CONSTRAINT_NAME,
            CASE WHEN REFERENCED_TABLE_NAME IS NOT NULL THEN 3 WHEN CONSTRAINT_NAME = 'PRIMARY' THEN 1 ELSE 2 END AS kind,
            GROUP_CONCAT(CONVERT(COLUMN_NAME USING utf8mb4) ORDER BY ORDINAL_POSITION SEPARATOR ', ') AS names,
            MAX(CONVERT(CONCAT(IF(REFERENCED_TABLE_SCHEMA = DATABASE(), '', CONCAT(REFERENCED_TABLE_SCHEMA, '.')), REFERENCED_TABLE_NAME) USING utf8mb4)) AS target,
            GROUP_CONCAT(CONVERT(REFERENCED_COLUMN_NAME USING utf8mb4) ORDER BY ORDINAL_POSITION SEPARATOR ', ') AS target_names
        FROM information_schema.KEY_COLUMN_USAGE GROUP BY 1, 2, 3
    ) constraints GROUP BY id
) k ON k.id = t.id

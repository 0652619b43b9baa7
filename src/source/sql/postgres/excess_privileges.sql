-- Selects grantee, privilege and object for what the account may do besides reading. A statement can switch to any role
-- of which the account is a member, so all of those count, inherited or not.
SET LOCAL jit = off;
WITH roles AS (
    SELECT * FROM pg_catalog.pg_roles
    WHERE CASE WHEN (SELECT rolsuper FROM pg_catalog.pg_roles WHERE rolname = session_user) THEN rolname = session_user
        ELSE pg_has_role(session_user, oid, 'MEMBER') END
), grantees AS (
    SELECT oid, rolname AS name, quote_ident(rolname) AS label FROM roles WHERE NOT rolsuper
    UNION ALL SELECT 0, 'public', 'PUBLIC'
), excess (rank, grantee, privilege, object) AS (
    SELECT 0, quote_ident(rolname), CASE WHEN rolsuper THEN 'SUPERUSER' WHEN rolcreaterole THEN 'CREATEROLE'
        WHEN rolcreatedb THEN 'CREATEDB' ELSE 'REPLICATION' END, ''
    FROM roles WHERE rolsuper OR rolcreaterole OR rolcreatedb OR rolreplication
    UNION ALL
    -- An allowlist, since each version adds predefined roles.
    SELECT 0, quote_ident(session_user), 'the role ' || rolname, '' FROM roles
    WHERE rolname ~ '^pg_' AND rolname NOT IN ('pg_read_all_data', 'pg_read_all_settings', 'pg_read_all_stats',
        'pg_stat_scan_tables', 'pg_monitor', 'pg_use_reserved_connections')
    UNION ALL
    SELECT 0, quote_ident(rolname), 'ADMIN OPTION', 'ROLE ' || m.roleid::regrole
    FROM roles JOIN pg_catalog.pg_auth_members m ON m.member = roles.oid WHERE m.admin_option
    UNION ALL
    -- An owner can grant itself any privilege.
    SELECT 0, quote_ident(rolname), 'objects of its own', '' FROM roles
    WHERE EXISTS (SELECT FROM pg_catalog.pg_shdepend WHERE refobjid = roles.oid AND deptype = 'o')
    UNION ALL
    SELECT 0, quote_ident(rolname), 'privileges on server parameters', '' FROM roles
    WHERE EXISTS (SELECT FROM pg_catalog.pg_shdepend WHERE refobjid = roles.oid
        AND classid = to_regclass('pg_parameter_acl'))
    UNION ALL
    SELECT 1, label, 'CREATE', 'DATABASE ' || quote_ident(current_database()) FROM grantees
    WHERE has_database_privilege(name, current_database(), 'CREATE')
    UNION ALL
    SELECT 1, label, 'CREATE', 'SCHEMA ' || quote_ident(nspname) FROM grantees, pg_catalog.pg_namespace n
    WHERE nspname !~ '^pg_(toast_)?temp_' AND has_schema_privilege(name, n.oid, 'CREATE')
    UNION ALL
    SELECT 1, label, a.privilege_type, acls.oid::regclass::text FROM (
        SELECT oid, relacl FROM pg_catalog.pg_class
        UNION ALL SELECT attrelid, attacl FROM pg_catalog.pg_attribute WHERE attacl IS NOT NULL AND NOT attisdropped
    ) acls, aclexplode(relacl) a JOIN grantees ON grantees.oid = a.grantee
    -- Updating pg_settings is the same as SET.
    WHERE a.privilege_type <> 'SELECT' AND acls.oid <> 'pg_catalog.pg_settings'::regclass
        -- An extension such as pg_cron grants PUBLIC privileges in a schema that PUBLIC cannot use. A sequence counts
        -- even there, since nextval also takes an OID.
        AND EXISTS (SELECT FROM grantees g, pg_catalog.pg_class c
            WHERE c.oid = acls.oid AND (c.relkind = 'S' OR has_schema_privilege(g.name, c.relnamespace, 'USAGE')))
    UNION ALL
    -- The functions that PostgreSQL or an extension reserves for administrators, such as pg_read_file and lo_export.
    SELECT 1, label, 'EXECUTE', 'FUNCTION ' || p.objoid::regprocedure FROM grantees, pg_catalog.pg_init_privs p
    WHERE CASE WHEN p.classoid = 'pg_catalog.pg_proc'::regclass
        THEN has_function_privilege(name, p.objoid, 'EXECUTE') END
        AND NOT EXISTS (SELECT FROM aclexplode(p.initprivs) a
            WHERE a.grantee = 0
                OR a.grantee::regrole::text IN ('pg_monitor', 'pg_read_all_stats', 'pg_stat_scan_tables'))
)
SELECT grantee, privilege, object FROM excess ORDER BY rank, grantee <> 'PUBLIC', privilege, object LIMIT 50

<?php
define('DB_NAME', 'wp');
define('DB_USER', 'root');
define('DB_PASSWORD', '');
define('DB_HOST', 'localhost:/run/wordpress/db.sock');
define('DB_CHARSET', 'utf8mb4');

// The site is served under any host name, and also from the subdirectory /blog.
$_SERVER['HTTP_HOST'] ??= 'wp.example.com:8443';
define('WP_HOME', "https://$_SERVER[HTTP_HOST]" . (str_starts_with($_SERVER['SCRIPT_NAME'], '/blog/') ? '/blog' : ''));
define('WP_SITEURL', WP_HOME);

define('WP_HTTP_BLOCK_EXTERNAL', true);
define('DISABLE_WP_CRON', true);
define('AUTOMATIC_UPDATER_DISABLED', true);
$table_prefix = 'wp_';
require_once ABSPATH . 'wp-settings.php';

#!/usr/bin/env bash
# A throw-away WordPress in DIR, from Debian's packages, with a MariaDB of its own on a Unix socket.
# It sends no mail, and no requests but to TEST_PROXY, which DIR/www/more-config.php may define. The login is admin, admin.
#   wordpress.sh DIR start PORT URL    serve on 127.0.0.1:PORT, with URL as the public address
#   wordpress.sh DIR eval PHP [ARG...] run PHP as the administrator
#   wordpress.sh DIR db-stop | db-start | stop
set -euo pipefail
PATH=$PATH:/usr/sbin

usage() {
  sed -n '2,6s/^# //p' "$0" >&2
  exit 2
}
[ $# -ge 2 ] || usage
dir=$(realpath "$1")
command=$2
shift 2

# The command line is checked too, as a process id may have been reused.
alive() { [ -f "$dir/$1.pid" ] && grep -qsaF "$dir" "/proc/$(cat "$dir/$1.pid")/cmdline"; }

halt() {
  alive "$1" || return 0
  kill "$(cat "$dir/$1.pid")"
  while alive "$1"; do sleep 0.1; done
}

launch() {
  local name=$1
  shift
  "$@" >>"$dir/$name.log" 2>&1 </dev/null &
  echo $! >"$dir/$name.pid"
}

await() {
  local name=$1
  shift
  for _ in $(seq 600); do
    "$@" >/dev/null 2>&1 && return
    sleep 0.1
  done
  cat "$dir/$name.log" >&2
  exit 1
}

run_php() {
  local code=$1
  shift
  (cd "$dir/www" && php -r "\$_SERVER['HTTP_HOST'] = '127.0.0.1'; $code" -- "$@")
}

as_admin() { run_php "require 'wp-load.php'; wp_set_current_user(1); $1" "${@:2}"; }

start_database() {
  local options=(--no-defaults --datadir="$dir/db" --user="$(id -un)" --innodb-log-file-size=8M)
  [ -d "$dir/db" ] ||
    mariadb-install-db "${options[@]}" --skip-test-db --skip-name-resolve \
      --auth-root-authentication-method=normal >"$dir/db.log"
  launch db mariadbd "${options[@]}" --socket="$dir/db.sock" --skip-networking --innodb-buffer-pool-size=32M
  await db mariadb --no-defaults -S "$dir/db.sock" -uroot -e 'create database if not exists wp'
}

install_site() {
  # Debian ships a few dangling links, which cp reports as errors.
  cp -rL /usr/share/wordpress "$dir/www" 2>"$dir/copy.log" || [ -f "$dir/www/wp-load.php" ]
  mkdir -p "$dir/www/wp-content/mu-plugins"
  cat >"$dir/www/wp-content/mu-plugins/offline.php" <<'PHP'
<?php
$allowed = fn($url) => defined('TEST_PROXY') && $url === TEST_PROXY;
add_filter('pre_http_request', fn($_, $args, $url) => $allowed($url) ? false : new WP_Error('offline', 'offline'), 10, 3);
add_filter('pre_wp_mail', '__return_true');
// The mail about a comment would look up the name of its author's address.
add_filter('notify_moderator', '__return_false');
add_filter('notify_post_author', '__return_false');
PHP
  # What the rewrite rules do under Apache.
  cat >"$dir/www/router.php" <<'PHP'
<?php
$path = parse_url($_SERVER['REQUEST_URI'], PHP_URL_PATH);
if (is_file(__DIR__ . $path) || ($path !== '/' && is_file(__DIR__ . $path . '/index.php'))) return false;
$_SERVER['SCRIPT_NAME'] = $_SERVER['PHP_SELF'] = '/index.php';
unset($_SERVER['PATH_INFO']);
require __DIR__ . '/index.php';
PHP
  cat >"$dir/www/wp-config.php" <<PHP
<?php
define('DB_NAME', 'wp');
define('DB_USER', 'root');
define('DB_PASSWORD', '');
define('DB_HOST', 'localhost:$dir/db.sock');
define('DB_CHARSET', 'utf8mb4');
define('WP_HOME', '$1');
define('WP_SITEURL', '$1');
define('WP_HTTP_BLOCK_EXTERNAL', true);
define('WP_ACCESSIBLE_HOSTS', '127.0.0.1');
define('DISABLE_WP_CRON', true);
define('AUTOMATIC_UPDATER_DISABLED', true);
\$table_prefix = 'wp_';
if (is_file(__DIR__ . '/more-config.php')) require __DIR__ . '/more-config.php';
require_once ABSPATH . 'wp-settings.php';
PHP
  run_php "define('WP_INSTALLING', true); require 'wp-load.php'; require 'wp-admin/includes/upgrade.php';
    wp_install('Test blog', 'admin', 'admin@example.invalid', true, '', 'admin');"
  as_admin "update_option('permalink_structure', '/%postname%/');"
  as_admin 'flush_rewrite_rules(false);'
}

case $command in
start)
  [ $# = 2 ] || usage
  start_database
  install_site "$2"
  launch php php -d opcache.enable_cli=1 -q -S "127.0.0.1:$1" -t "$dir/www" "$dir/www/router.php"
  await php curl -sf --noproxy '*' "http://127.0.0.1:$1/wp-login.php"
  ;;
eval) as_admin "$@" ;;
db-stop) halt db ;;
db-start) start_database ;;
stop)
  halt php
  halt db
  ;;
*) usage ;;
esac

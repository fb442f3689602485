<?php
// Polls URL with WordPress's copy of SimplePie, caching in FOLDER, and prints each item's id and text as JSON.
[, $url, $folder] = $argv;

error_reporting(E_ALL & ~E_DEPRECATED);
define('ABSPATH', '/usr/share/wordpress/');
define('WPINC', 'wp-includes');
require ABSPATH . WPINC . '/class-simplepie.php';

$feed = new SimplePie();
$feed->set_feed_url($url);
$feed->set_cache_location($folder);
// Always expired, so that each run asks.
$feed->set_cache_duration(-1);
$feed->init();

echo json_encode(array_map(fn ($item) => [$item->get_id(), $item->get_content()], $feed->get_items()));

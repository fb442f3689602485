"""WordPress on MariaDB, behind the proxy."""

import random
import re
from collections.abc import Iterator
from pathlib import Path

import pytest
import requests
from harness import Proxy
from subscriber import Subscriber, browser, get, titles
from waiting import until
from webservers import free_port
from wordpress import WordPress, short_folder

VERIFY = 2
POST_FEEDS = ["/feed/", "/feed/atom/", "/feed/rdf/", "/category/uncategorized/feed/"]
COMMENT_FEEDS = ["/comments/feed/", "/comments/feed/atom/", "/hello-world/feed/"]


class Blog(WordPress):
    def __init__(self, folder: str) -> None:
        super().__init__(folder)
        self.proxy_port = free_port()
        self.url = f"http://127.0.0.1:{self.proxy_port}"

    def direct(self, path: str) -> requests.Response:
        return get(self.origin + path, {"Host": f"127.0.0.1:{self.proxy_port}"})

    def subscribe(self, paths: list[str]) -> list[Subscriber]:
        readers = [Subscriber(self.url + path) for path in paths]
        for reader in readers:
            assert reader.poll().status_code == 200
        return readers

    def await_feeds(self, paths: list[str]) -> None:
        """WordPress's validators miss many changes, so the proxy may take `verify` to have its bytes."""
        wanted = {path: self.direct(path).content for path in paths}
        until(lambda: all(get(self.url + path).content == body for path, body in wanted.items()), VERIFY)


@pytest.fixture(scope="module")
def wordpress() -> Iterator[Blog]:
    with short_folder() as folder, (blog := Blog(folder)).started(blog.url):
        yield blog


@pytest.fixture
def blog(wordpress: Blog, tmp_path: Path) -> Iterator[Blog]:
    """A fresh proxy, and a blog with only WordPress's sample post."""
    wordpress.run("eval", "$wpdb->query(\"delete from wp_posts where post_type = 'post' and ID > 1\");")
    settings = f'refresh = "0s"\nverify = "{VERIFY}s"\nstale_wait = "30s"'
    with Proxy(tmp_path, wordpress.origin, settings, port=wordpress.proxy_port):
        yield wordpress


@pytest.fixture
def admin(blog: Blog) -> Iterator[requests.Session]:
    with browser() as session:
        session.get(f"{blog.url}/wp-login.php")
        page = session.post(f"{blog.url}/wp-login.php", {"log": "admin", "pwd": "admin", "testcookie": "1"})
        assert (page.status_code, page.url) == (200, f"{blog.url}/wp-admin/")
        yield session


def rest_nonce(blog: Blog, admin: requests.Session) -> dict[str, str]:
    return {"X-WP-Nonce": admin.get(f"{blog.url}/wp-admin/admin-ajax.php?action=rest-nonce").text}


@pytest.mark.parametrize("path", POST_FEEDS + COMMENT_FEEDS)
def test_a_whole_feed_is_the_origins_bytes(blog: Blog, path: str) -> None:
    direct = blog.direct(path)
    assert titles(direct)
    for coding in ["identity", "gzip", "identity"]:
        answer = get(blog.url + path, {"Accept-Encoding": coding})
        assert (answer.status_code, answer.content) == (200, direct.content)
        assert answer.headers["Content-Type"] == direct.headers["Content-Type"]
        assert answer.headers.get("Content-Encoding", "identity") == coding
        assert get(blog.url + path, {"If-None-Match": answer.headers["ETag"]}).status_code == 304


def test_a_new_post_and_an_edit_come_as_deltas(blog: Blog) -> None:
    readers = blog.subscribe(POST_FEEDS)
    post = blog.publish("Spring tide")
    blog.await_feeds(POST_FEEDS)
    for reader in readers:
        assert reader.news() == (226, ["Spring tide"]), reader.url

    blog.update(post, post_content="Low water, after all.")
    blog.await_feeds(POST_FEEDS)
    for reader in readers:
        delta = reader.poll()
        assert (delta.status_code, titles(delta)) == (226, ["Spring tide"]), reader.url
        assert "Low water" in delta.text
        assert reader.poll().status_code == 304


def test_a_comment_comes_as_a_delta(blog: Blog) -> None:
    readers = blog.subscribe(COMMENT_FEEDS)
    # Without an address, the post's page would name a random avatar host each time.
    author = {"comment_author": "Ada", "comment_author_email": "ada@example.invalid"}
    blog.call("wp_insert_comment", {"comment_post_ID": 1, "comment_content": "Well put.", **author})
    blog.await_feeds(COMMENT_FEEDS)
    for reader in readers:
        delta = reader.poll()
        assert (delta.status_code, len(titles(delta))) == (226, 1), reader.url
        assert "Well put." in delta.text


@pytest.mark.parametrize("status", ["trash", "private"])
@pytest.mark.parametrize("place", ["newest", "middle"])
def test_a_withdrawn_post_leaves_within_verify_and_is_in_no_delta(blog: Blog, status: str, place: str) -> None:
    early = blog.subscribe(POST_FEEDS)
    post = blog.publish("Regretted", post_date="2020-02-01 12:00:00")
    if place == "middle":
        blog.publish("Kept", post_date="2020-03-01 12:00:00")
    blog.await_feeds(POST_FEEDS)
    late = blog.subscribe(POST_FEEDS)
    assert all("Regretted" in reader.seen for reader in late)

    if status == "trash":
        blog.call("wp_trash_post", post)
    else:
        blog.update(post, post_status=status)
    until(lambda: not any("Regretted" in get(blog.url + path).text for path in POST_FEEDS), VERIFY)

    blog.publish("Afterwards")
    blog.await_feeds(POST_FEEDS)
    for reader in early + late:
        delta = reader.poll()
        assert delta.status_code == 226 and "Afterwards" in titles(delta), reader.url
        assert "regretted" not in delta.text.lower()


def assert_only_the_member_reads(blog: Blog, member: requests.Session, secret: str) -> None:
    # The member comes first, so that theirs is the answer from which the proxy learns of each feed.
    readers = []
    for path in POST_FEEDS:
        reader = Subscriber(blog.url + path)
        readers.append(reader)
        for _ in ["met", "known"]:
            private = member.get(reader.url)
            assert secret in private.text
            assert "private" in private.headers["Cache-Control"]
            assert get(reader.url).content == blog.direct(path).content
            assert secret not in reader.poll().text
            assert secret not in get(reader.url, {"A-IM": "feed", "If-None-Match": private.headers["ETag"]}).text

    blog.publish("For everyone")
    blog.await_feeds(POST_FEEDS)
    for reader in readers:
        assert secret in member.get(reader.url).text
        assert reader.news() == (226, ["For everyone"])


def test_a_private_post_never_reaches_an_anonymous_reader(blog: Blog, admin: requests.Session) -> None:
    blog.publish("Diary", post_status="private", post_content="Under the third stone.")
    assert_only_the_member_reads(blog, admin, "third stone")


def test_protected_text_never_reaches_a_reader_without_the_password(blog: Blog) -> None:
    blog.publish("Members", post_password="sesame", post_content="Under the third stone.")
    with browser() as member:
        login = f"{blog.url}/wp-login.php?action=postpass"
        member.post(login, {"post_password": "sesame"}, headers={"Referer": f"{blog.url}/members/"})
        assert "third stone" in member.get(f"{blog.url}/members/").text
        assert "third stone" not in get(f"{blog.url}/members/").text
        assert_only_the_member_reads(blog, member, "third stone")


@pytest.mark.parametrize(
    ("path", "status"),
    [("/", 200), ("/hello-world/", 200), ("/wp-includes/js/wp-embed.js", 200), ("/?p=1", 301), ("/nothing/", 404)],
)
def test_the_site_is_as_the_origin_has_it(blog: Blog, path: str, status: int) -> None:
    answer, direct = get(blog.url + path), blog.direct(path)
    assert (answer.status_code, answer.content) == (status, direct.content)
    assert answer.headers.get("Location") == direct.headers.get("Location")


def test_the_admin_pages_work(blog: Blog, admin: requests.Session) -> None:
    for page, title in [("", "Dashboard"), ("edit.php", "Posts"), ("post-new.php", "Add New Post")]:
        assert f"<title>{title} " in admin.get(f"{blog.url}/wp-admin/{page}").text
        assert get(f"{blog.url}/wp-admin/{page}").status_code == 302

    # The editor saves through the REST API.
    post = {"title": "From the editor", "status": "publish"}
    saved = admin.post(f"{blog.url}/wp-json/wp/v2/posts", json=post, headers=rest_nonce(blog, admin))
    assert saved.status_code == 201
    assert "From the editor" in titles(get(f"{blog.url}/feed/"))


def test_an_uploaded_file_comes_back_whole(blog: Blog, admin: requests.Session) -> None:
    content = random.Random(1).randbytes(700_000).hex().encode()
    form = admin.get(f"{blog.url}/wp-admin/media-new.php").text
    nonce = re.findall(r'name="_wpnonce" value="(\w+)"', form)[0]
    upload = {"async-upload": ("tides.txt", content, "text/plain")}
    saved = admin.post(f"{blog.url}/wp-admin/async-upload.php", {"_wpnonce": nonce}, files=upload)
    link = get(f"{blog.url}/wp-json/wp/v2/media/{int(saved.text)}").json()["source_url"]
    assert link.startswith(blog.url)
    assert get(link).content == content


def test_feeds_outlast_a_stopped_database(blog: Blog) -> None:
    readers = blog.subscribe(POST_FEEDS)
    good = [blog.direct(path).content for path in POST_FEEDS]
    blog.run("db-stop")
    try:
        assert blog.direct("/feed/").status_code == get(f"{blog.url}/").status_code == 500
        for reader, body in zip(readers, good, strict=True):
            answer = get(reader.url)
            assert (answer.status_code, answer.content) == (200, body)
            assert reader.poll().status_code == 304
    finally:
        blog.run("db-start")

    blog.publish("Back again")
    blog.await_feeds(POST_FEEDS)
    for reader in readers:
        assert reader.news() == (226, ["Back again"])

"""The recipes of docs/fronting.md, as printed apart from ports and paths."""

from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from manual import example, replaced
from webservers import NGINX, apache, apache_modules, caddy, haproxy, nginx, traefik, varnish

PROXY_TOML = example("fronting", "Servers in front")
# Debian's Varnish is 7.1. From 7.2 on, this is done to every request before any VCL runs.
ADD_VIA = 'sub vcl_recv { set req.http.Via = "1.1 front.test (Varnish/7.2)"; }'


def recipe(heading: str, whole_site: str, proxy: int, site: int | None) -> str:
    """With the `site`'s own port it is the recipe for feeds only, where a second block replaces `whole_site`."""
    text = example("fronting", heading)
    if site is None:
        return replaced(text, {":8080": f":{proxy}"})
    text = replaced(text, {whole_site: example("fronting", heading, number=1)})
    return replaced(text, {":8080": f":{proxy}", ":9000": f":{site}"})


# Each of the next five serves HTTPS with the `certificate` that its folder must already have.


def nginx_tls(folder: Path, port: int, proxy: int, site: int | None, version: str) -> AbstractContextManager[None]:
    text = recipe("nginx", "    location / { proxy_pass http://127.0.0.1:8080; }\n", proxy, site)
    changes = {"listen 443": f"listen 127.0.0.1:{port}", "/etc/ssl": str(folder)}
    return nginx(folder, port, replaced(text, changes), version)


def caddy_tls(folder: Path, port: int, proxy: int, site: int | None) -> AbstractContextManager[None]:
    text = recipe("Caddy", "    reverse_proxy 127.0.0.1:8080\n", proxy, site)
    # Caddy would otherwise order a certificate.
    address = f"https://blog.example:{port} {{\ntls {folder}/blog.pem {folder}/blog.key"
    return caddy(folder, port, replaced(text, {"blog.example {": address}))


def traefik_tls(folder: Path, port: int, proxy: int, site: int | None) -> AbstractContextManager[None]:
    # Its second block is a whole file.
    ports = {":8080": f":{proxy}"} | ({":9000": f":{site}"} if site else {})
    text = example("fronting", "Traefik", ports, number=1 if site else 0)
    certificates = f"tls: {{certificates: [{{certFile: {folder}/blog.pem, keyFile: {folder}/blog.key}}]}}"
    return traefik(folder, port, text + certificates)


def haproxy_tls(folder: Path, port: int, proxy: int, site: int | None) -> AbstractContextManager[None]:
    text = recipe("HAProxy", "    default_backend deltafeed\n", proxy, site)
    (folder / "blog-with-key.pem").write_text((folder / "blog.pem").read_text() + (folder / "blog.key").read_text())
    return haproxy(folder, port, replaced(text, {"bind :443": f"bind 127.0.0.1:{port}", "/etc/ssl": str(folder)}))


def apache_tls(folder: Path, port: int, proxy: int, site: int | None) -> AbstractContextManager[None]:
    text = recipe("Apache", "    ProxyPass / http://127.0.0.1:8080/ upgrade=websocket\n", proxy, site)
    text = replaced(text, {"*:443": f"*:{port}", "/etc/ssl": str(folder)})
    modules = apache_modules("ssl", "proxy", "proxy_http", "headers")
    return apache(folder, port, f"{modules}Listen 127.0.0.1:{port}\n{text}")


def nginx_cache(folder: Path, port: int, proxy: int, version: str = "debian") -> AbstractContextManager[None]:
    changes = {":8080": f":{proxy}", "listen 80": f"listen 127.0.0.1:{port}", "/var/cache/nginx": str(folder)}
    return nginx(folder, port, example("fronting", "nginx as cache", changes), version)


def varnish_cache(folder: Path, port: int, proxy: int, first: str = "") -> AbstractContextManager[None]:
    changes = {'"8080"': f'"{proxy}"', "vcl 4.1;": f"vcl 4.1; {first}"}
    return varnish(folder, port, example("fronting", "Varnish as cache", changes))


TLS_RECIPES = {f"nginx-{version}": partial(nginx_tls, version=version) for version in NGINX} | {
    "caddy": caddy_tls,
    "traefik": traefik_tls,
    "haproxy": haproxy_tls,
    "apache": apache_tls,
}
CACHE_RECIPES = {f"nginx-{version}": partial(nginx_cache, version=version) for version in NGINX} | {
    "varnish": varnish_cache,
    "varnish-with-via": partial(varnish_cache, first=ADD_VIA),
}

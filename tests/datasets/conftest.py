import http.server
import threading

import pytest

from cl_geometry.datasets import files

CONTENT = bytes(range(256)) * 400


@pytest.fixture
def server(monkeypatch, tmp_path):
    """Serves /good/, /cut/ and /corrupt/ versions of its ``files``, and records each request.

    /busy/ fails twice and is then good, /absent/ has nothing, and /astray/ redirects to no address.
    """

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            httpd.requests.append(self.path)
            _, kind, name = self.path.split("/")
            if kind == "absent":
                return self.send_error(404)
            if kind == "busy" and httpd.requests.count(self.path) < 3:
                return self.send_error(503)
            if kind == "astray":
                self.send_response(302)
                self.send_header("Location", "http://[")
                return self.end_headers()
            body = httpd.files[name]
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return self.wfile.write({"cut": body[:999], "corrupt": body[::-1]}.get(kind, body))

        def log_message(self, *arguments):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.files, httpd.requests = {"a.bin": CONTENT}, []
        httpd.url = f"http://127.0.0.1:{httpd.server_port}"
        monkeypatch.delenv("CL_GEOMETRY_OFFLINE")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(files, "user_cache", lambda: tmp_path / "cache")
        monkeypatch.setattr(files, "_PAUSES_SECONDS", (0, 0, 0))
        thread = threading.Thread(target=httpd.serve_forever, args=[0.01])
        thread.start()
        yield httpd
        httpd.shutdown()
        thread.join()

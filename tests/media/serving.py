"""A web server on loopback."""

import http.server
import threading
from contextlib import contextmanager, suppress


@contextmanager
def server(answer, tls=None):
    """Yields the address of the server. `answer(request, number)` writes each reply."""
    paths = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            with suppress(ConnectionError):
                answer(self, paths.count(self.path) - 1)

        def send(self, body, length=None, status=200, **headers):
            self.send_response(status)
            if length:
                self.send_header("Content-Length", str(length))
            for name, value in headers.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        if tls:
            httpd.socket = tls.wrap_socket(httpd.socket, server_side=True)
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{httpd.server_port}"
        finally:
            httpd.shutdown()

"""A real nginx on loopback, with its files in a stack's folder."""

import os

from tests.support.processes import Process, eventually, free_port

NGINX = """daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http { client_body_temp_path b; proxy_temp_path p; fastcgi_temp_path f; uwsgi_temp_path u;
  scgi_temp_path s; include site.conf; }"""


async def start_nginx(stack, program, site):
    """`site` has `${LISTEN}` in place of its address."""
    listen = f"127.0.0.1:{free_port()}"
    (stack.folder / "site.conf").write_text(site.replace("${LISTEN}", listen))
    (stack.folder / "nginx.conf").write_text(("" if os.getuid() else "user root root;") + NGINX)
    command = [program, "-e", "stderr", "-p", stack.folder, "-c", "nginx.conf"]
    proxy = stack.keep(Process(stack.folder, command))
    proxy.url = f"http://{listen}"
    await eventually(lambda: (stack.folder / "nginx.pid").exists())
    return proxy

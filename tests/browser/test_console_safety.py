"""The console: tokens, markup, and what it loads."""

import subprocess
from pathlib import Path

from playwright.async_api import expect

import runwire_edge
from tests.support.access import SECRET, as_user, token_for
from tests.support.processes import ROOT
from tests.support.script import call, script, task

MARKUP = "<img src=//a.test/x onerror=alert(1)><script>alert(1)</script><b>bold</b>"
PIXEL = "R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw=="


async def test_a_token_and_a_read_only_link(quick, console, tabs):
    quick.env["RUNWIRE_JWT_SECRET"] = SECRET
    await quick.start()
    await as_user(quick, "bob").thread().run("bob's")
    tab = await console(as_user(quick, "ann"))
    field = tab.page.get_by_label("JWT or API key")
    await field.fill(token_for("ann", exp=1))
    await field.press("Enter")
    await expect(tab.page.get_by_role("alert")).to_contain_text("expired")
    await tab.picture("sign-in")
    await field.fill(f" Bearer {token_for('ann')} ")
    await field.press("Enter")
    thread = await tab.send(script(call("send", to="a"), "Sent."))
    await tab.page.reload()
    await expect(tab.threads).to_have_count(1)

    await tabs.grant_permissions(["clipboard-read", "clipboard-write"])
    await tab.button("Share").click()
    await tab.button("Copy link").click()
    await expect(tab.page.get_by_role("dialog")).to_contain_text("Copied.")
    await tab.picture("share")
    link = await tab.page.evaluate("navigator.clipboard.readText()")
    await tab.button("Close").click()
    guest = await console(quick)
    await expect(guest.page.get_by_label("JWT or API key")).to_be_visible()
    await guest.page.goto(link)
    await expect(guest.interrupts).to_contain_text("Allow send?")
    await expect(guest.page.get_by_role("button")).to_have_count(0)
    await tab.button("Approve").click()
    await expect(guest.replies).to_have_text(["Sent."])
    await guest.link("Timeline").click()
    await expect(guest.spans).to_have_count(3)
    await guest.page.goto(link + "x")
    await expect(guest.page.get_by_text("This link no longer works")).to_be_visible()

    await tab.button("Forget my token").click()
    await tab.page.reload()
    await field.fill(token_for("bob"))
    await field.press("Enter")
    await expect(tab.page.get_by_role("heading", name="No such thread")).to_be_visible()
    assert thread.id in tab.page.url


async def test_markup_stays_text_in_every_field(quick, console):
    name = "<b>agent</b>"
    await quick.start(workers=0)
    await quick.add_worker(f"{name}=tests.agents.graphs:deep", "custom=tests.agents.graphs:custom")
    thread = quick.thread(name, MARKUP)
    remote = {"type": "image", "source": {"type": "url", "value": "https://a.test/i.png"}}
    inline = {"type": "image", "source": {"type": "data", "value": PIXEL, "mimeType": "image/gif"}}
    scripted = {"type": "document", "source": {"type": "url", "value": "javascript:alert(1)"}}
    parts = [
        {"type": "text", "text": MARKUP},
        remote,
        inline,
        scripted | {"metadata": {"filename": MARKUP}},
    ]
    await thread.run(parts, runId=MARKUP)
    links = "![i](https://a.test/i.png) [j](javascript:alert(1)) [d](data:text/html,x) [r](/agents)"
    turn = [
        {"think": MARKUP},
        f"{MARKUP}\n\n<pre>{MARKUP}\n\n{links}\n\n```html {MARKUP}\n{MARKUP}\n```\n",
        call("echo", id=MARKUP, text=MARKUP),
        call(MARKUP),
        call("write_file", file_path=f"/{MARKUP.replace('/', '')}.md", content=f"{MARKUP} {links}"),
        call("write_todos", todos=[{"content": MARKUP, "status": "pending"}]),
        task(MARKUP),
        task(agent=MARKUP),
    ]
    await thread.run(script(turn, [task(call("send", to=MARKUP)), call("ask", questions=[MARKUP])]))
    tab = await console(quick, thread=thread)
    tab.page.on("dialog", lambda dialog: tab.page.context.failures.append(dialog.message))

    async def inert(*selectors):
        while await (closed := tab.page.locator("details:not([open]) > summary:visible")).count():
            await closed.first.click()
        for selector in selectors:
            await expect(
                tab.page.locator(selector).filter(has_text="<script>").first
            ).to_be_visible()
        made = "body :is(b, script, iframe, [onerror], img:not([src^='data:'], [src^='console/']))"
        await expect(tab.page.locator(made)).to_have_count(0)
        hrefs = await tab.page.locator("a[href]").evaluate_all(
            "all => all.map(a => a.getAttribute('href'))"
        )
        assert {href for href in hrefs if not href.startswith("#")} <= {"https://a.test/i.png"}

    await expect(tab.interrupts).to_have_count(2)
    await expect(tab.page.get_by_label("Agent", exact=True)).to_contain_text(name)
    await expect(tab.link("Image: i")).to_be_visible()
    await expect(tab.chat.locator("img")).to_have_js_property("naturalWidth", 1)
    await inert(
        *("main h1", ".threads .title", ".user > p", ".attachments", ".reasoning", ".reply p"),
        *(".markdown pre", ".call .name", ".call .hint", ".call pre", ".subagent .name", ".task"),
        *(".subagent .markdown", ".interrupt h3", ".interrupt pre", ".todos", ".files"),
    )
    await tab.picture("markup")
    await tab.page.locator(".files button").click()
    await inert("dialog h2", "dialog .markdown")
    await tab.open(thread, view="timeline", run=MARKUP)
    await tab.page.reload()
    await expect(tab.page.get_by_text("RUN_FINISHED")).to_be_visible()
    await inert(".facts", ".events pre")

    custom = quick.thread("custom")
    await custom.run("hello", state={"topic": MARKUP})
    await tab.open(custom)
    await inert(".workspace pre")


async def test_its_files_are_served_under_a_strict_policy_unless_it_is_off(quick):
    await quick.start(workers=0)
    off = await quick.add_edge("--no-console")
    for path in ("/", "/console/main.js"):
        policy = (await quick.request("GET", quick.edges[0].url + path)).headers[
            "Content-Security-Policy"
        ]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        assert (await quick.request("GET", off.url + path)).status == 404
    for path in ("nothing.js", "views", "..%2Fconsole.py"):
        assert (await quick.request("GET", f"{quick.edges[0].url}/console/{path}")).status == 404


def test_its_libraries_are_what_the_command_makes(tmp_path):
    subprocess.run(["node", ROOT / "deploy/console/bundle.mjs", tmp_path], check=True)
    kept = Path(runwire_edge.__file__).parent / "console/static/vendor"
    stale = [f.name for f in tmp_path.iterdir() if f.read_bytes() != (kept / f.name).read_bytes()]
    assert not stale, "run `make console-libraries`"

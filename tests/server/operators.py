"""An operator without a browser, who reads the dashboard's pages and submits their forms."""

from urllib.parse import urljoin

import aiohttp
import lxml.html


class Page:
    def __init__(self, url, status, html):
        self.url, self.status, self.tree = url, status, lxml.html.fromstring(html)

    def texts(self, xpath):
        return [" ".join(each.text_content().split()) for each in self.tree.xpath(xpath)]

    @property
    def text(self):
        return self.texts("//main")[0]

    @property
    def notices(self):
        return self.texts("//main//*[@role='status' or @role='alert'][not(@hidden)]")

    @property
    def queue_ids(self):
        return self.texts("//tbody/tr/th//a[@class='id']")


class Operator:
    def __init__(self, http, url):
        self.http, self.url = http, url

    async def sign_in(self, key, name):
        await self.press(await self.open("/sign-in"), "Sign in", key=key, name=name)
        return self

    async def open(self, path):
        return await self._load("GET", self.url + path)

    async def follow(self, page, label):
        [address, *_] = page.tree.xpath("//main//a[normalize-space()=$label]/@href", label=label)
        return await self._load("GET", urljoin(page.url, address))

    async def press(self, page, label, tick=(), **typed):
        """Submit the form of the first such button, with the messages in `tick` selected."""
        named = "//button[normalize-space()=$label or @aria-label=$label]"
        [button, *_] = page.tree.xpath(named, label=label)
        form = next(button.iterancestors("form"))
        fields = [(name, value) for name, value in form.form_values() if name not in typed]
        fields += typed.items()
        for queue_id in tick:
            [name] = form.xpath(".//input[@aria-label=$label]/@name", label=f"Select {queue_id}")
            fields.append((name, "on"))
        if button.get("name"):
            fields.append((button.get("name"), button.get("value")))
        place = "data" if form.method == "POST" else "params"
        return await self._load(form.method, urljoin(page.url, form.action), **{place: fields})

    async def _load(self, method, url, **options):
        async with self.http.request(method, url, **options) as reply:
            return Page(str(reply.url), reply.status, await reply.text())


class Dashboard:
    """One that is served in the test's own loop, by a client that has no worker."""

    def __init__(self, client, url, database, config_file, receiver, stack):
        self.client, self.url, self.database = client, url, database
        self.config_file, self._receiver, self._stack = config_file, receiver, stack

    async def operator(self, name=""):
        jar = aiohttp.CookieJar(unsafe=True)  # accept cookies from an IP address
        http = await self._stack.enter_async_context(aiohttp.ClientSession(cookie_jar=jar))
        key = self.client.current_config().unwrap().server.admin_keys[0].get_secret_value()
        return await Operator(http, self.url).sign_in(key, name)

    async def enqueue(self, **fields):
        message = {"provider": "webhook", "to": "mei@example.com", "body": "Hello"} | fields
        return (await self.client.enqueue(**message)).unwrap().queue_id

    async def ended(self, reply, **fields):
        """The id of a message whose first attempt has had this reply."""
        self._receiver.script(reply)
        queue_id = await self.enqueue(**fields)
        (await self.client.worker.drain()).unwrap()
        return queue_id

    async def status(self, queue_id):
        return (await self.client.queue.get(queue_id)).unwrap().status

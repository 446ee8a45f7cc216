"""The configuration that every node of a run shares."""

from chaos.workload import NOTIFICATION, TOPIC

WORKERS = 4
LEASE_SECONDS = 3
TIMEOUT_SECONDS = 6
RATE_PER_SECOND = 20
PAUSE_AFTER = 5
PROBE_SECONDS = 1
CONCURRENCY = {
    "plain": 8,
    "keyed": 8,
    "trusting": 8,
    "reporting": 8,
    "limited": 1,
    "mail": 2,
    "personal": 4,
}
REPORT_SECRET = "whsec_" + "a2V5" * 8

_WEBHOOKS = {
    "plain": {},
    "keyed": {"idempotent": True},
    "trusting": {"trust_refusals": True},
    "reporting": {"signing_secret": REPORT_SECRET},
    "limited": {"rate_limit": f"{RATE_PER_SECOND}/s"},
    "personal": {"trust_refusals": True},
}
_TEMPLATES = [
    {"name": "bell", "provider": "inbox", "body": "{name}"},
    {"name": "reminder", "provider": "personal", "subject": "reminder", "body": "{name}"},
    {
        "name": "summary",
        "provider": "personal",
        "engine": "jinja",
        "subject": "summary",
        "body": "{% for event in events %}{{ event.name }} {% endfor %}",
    },
]
_STEPS = [
    {"template": "bell"},
    {"template": "reminder", "delay": "1s", "unless_seen": True},
    {"template": "summary", "digest": "2s", "unless_seen": True},
]


def node_config(node, *, database, cache, ports):
    """Each request and mail names its node, so that the receiver knows who sent it."""
    providers = [
        {
            "name": name,
            "type": "api",
            "url": f"http://127.0.0.1:{ports[name]}/{name}",
            "headers": {"X-Node": node},
            "timeout": TIMEOUT_SECONDS * 1000,
            "concurrency": CONCURRENCY[name],
            **options,
        }
        for name, options in _WEBHOOKS.items()
    ]
    mail = {
        "name": "mail",
        "type": "smtp",
        "host": "127.0.0.1",
        "port": ports["mail"],
        "secure": False,
        "from": f"{node}@nodes.example",
        "timeout": 60_000,  # a paused worker must still want to send when it wakes
        "concurrency": CONCURRENCY["mail"],
    }
    inbox = {"name": "inbox", "type": "inbox"}
    pausing = {"pause_after": PAUSE_AFTER, "max_probe_delay_ms": PROBE_SECONDS * 1000}
    return {
        "database": database,
        "cache": cache,
        "providers": [provider | pausing for provider in (*providers, mail, inbox)],
        "templates": _TEMPLATES,
        "notifications": [{"name": NOTIFICATION, "steps": _STEPS}],
        "topics": [{"name": TOPIC}],
        "queue": {"max_attempts": 100, "retry_delay_ms": 1000, "max_retry_delay_ms": 3000},
        "worker": {"lease_ms": LEASE_SECONDS * 1000, "scan_interval_ms": 300},
    }

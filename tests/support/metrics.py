"""Reading the metrics of a process."""

from prometheus_client.parser import text_string_to_metric_families


async def scrape(stack, url):
    text = (await stack.request("GET", url + "/metrics")).body.decode()
    return [s for family in text_string_to_metric_families(text) for s in family.samples]


def value(samples, name, **labels):
    found = [s.value for s in samples if s.name == name and labels.items() <= s.labels.items()]
    return sum(found) if found else None

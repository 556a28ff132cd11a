"""What it costs when NATS syncs each write to disk before it acknowledges it."""

import time

from bench.cost import PACED, token_delays
from bench.figures import median, percentile, samples
from bench.reply import Reply
from bench.servers import in_turns, runwire
from tests.support.processes import Nats


def syncing_every(interval):
    def broker(folder):
        (folder / "sync.conf").write_text(f'jetstream {{ sync_interval: "{interval}" }}')
        return Nats(folder, "-c", folder / "sync.conf")

    return runwire(broker=broker)


async def measure(report, options):
    found = samples()
    async with syncing_every("2m") as lazy, syncing_every("always") as eager:
        for one in in_turns([lazy, eager], options.rounds):
            began = time.monotonic()
            firsts = await one.load(Reply(), 50)
            found["A minimal turn (ms)"][one].append((time.monotonic() - began) * 1e3 / 50)
            found["Its first token (ms)"][one].append(median(firsts) * 1e3)
            delays = await token_delays(one)
            found["Token to viewer, 20 paced runs: p99 (ms)"][one].append(percentile(delays, 0.99))
            async with one.metered() as used:
                await one.load(PACED, 1, 50)
            found["CPU of NATS per paced token (µs)"][one].append(
                used["nats-server"] * 1e6 / 12_500
            )
    report.table("`sync_interval`", "`2m`", "`always`")
    for title, by_server in found.items():
        report.row(title, by_server[lazy], by_server[eager])
